// Reads the components of an image of any format, in any orientation. The format is known when the
// program is built, so each function here folds to the few instructions that it needs.

// How one component is stored.
typedef struct {
    int plane;
    int bytes;           // in a sample
    int pitch;           // bytes from one sample to the next in memory; negative if that is backwards
    int at;              // where the sample starts among those
    int half_x, half_y;  // whether it is subsampled
} Packing;

typedef struct {
    Packing first, second, third;
    int turned;       // whether the image's rows are columns in memory
    int widest_word;  // the most bytes a lane that the rows' alignment lets one load take
    // Where the first pixel lies among the chroma samples, and how far on the next one does.
    float chroma_x, chroma_y, chroma_step;
} Format;

// Where the samples of one component are.
typedef struct {
    uint offset;
    int stride, width, height;
} Component;

typedef struct { Component first, second, third; } Image;

// Indexing by a variable would make a GPU copy the kernel's argument to slow memory.
#define NTH(three, n) ((n) == 0 ? (three).first : (n) == 1 ? (three).second : (three).third)

typedef uchars ANYWHERE stored_uchars;
typedef ushorts ANYWHERE stored_ushorts;
typedef uints ANYWHERE stored_uints;
typedef ulongs ANYWHERE stored_ulongs;

// One row of one component.
typedef struct {
    global const uchar *start;
    long step;  // from one sample to the next
    int width;
    Packing packing;
    int turned, widest_word;
} Row;

INLINE int nearest_within(int at, int count) { return at < 0 ? 0 : at < count ? at : count - 1; }

// Beyond the edge, the edge's.
INLINE Row row_of(global const uchar *frame, Component component, Format format, int n, int y) {
    const Packing packing = NTH(format, n);
    const long across = format.turned ? component.stride : packing.pitch;
    const long down = format.turned ? packing.pitch : component.stride;
    global const uchar *start = frame + component.offset + nearest_within(y, component.height) * down;
    return (Row){start, across, component.width, packing, format.turned, format.widest_word};
}

// The sample at x, which must be in the row. Components that share a word share its load.
INLINE uint sample_at(Row row, int x) {
    global const uchar *pixel = row.start + x * row.step;
    const int word = row.packing.pitch < 0 ? -row.packing.pitch : row.packing.pitch;
    const uint mask = row.packing.bytes == 1 ? 0xffu : 0xffffu;
    if (row.turned && row.widest_word > 0 && (word == 2 || word == 4)) {
        typedef uint ANYWHERE stored_uint;
        const uint both = word == 2 ? *(global const ushort *)pixel : *(global const stored_uint *)pixel;
        return both >> 8 * row.packing.at & mask;
    }
    pixel += row.packing.at;
    return row.packing.bytes == 1 ? *pixel : *(global const ushort *)pixel;
}

// Beyond the edge, the edge's.
INLINE float load_one(Row row, int x) { return sample_at(row, nearest_within(x, row.width)); }

// The samples at x + phase + every * lane. `inside` promises that none is beyond the edge.
INLINE floats load(Row row, int x, int phase, int every, bool inside) {
    const bool backwards = row.packing.pitch < 0;
    const int pitch = backwards ? -row.packing.pitch : row.packing.pitch, word = pitch * every;
    if (!inside) {
#define NEAREST(n) load_one(row, x + phase + every * (n))
        return GATHERED(floats, NEAREST);
    }
    if (row.turned || word > row.widest_word || (word & (word - 1))) {
#define SAMPLE(n) (int)sample_at(row, x + phase + every * (n))
        return CONVERT(GATHERED(ints, SAMPLE), float);
    }
    global const uchar *lowest = row.start + (backwards ? x + every * LANES - 1 : x) * row.step;
    const int shift = 8 * ((backwards ? every - 1 - phase : phase) * pitch + row.packing.at);
    uints words;
    if (word == 1) words = CONVERT(*(global const stored_uchars *)lowest, uint);
    else if (word == 2) words = CONVERT(*(global const stored_ushorts *)lowest, uint) >> shift;
    else if (word == 4) words = *(global const stored_uints *)lowest >> shift;
    else words = CONVERT(*(global const stored_ulongs *)lowest >> shift, uint);
    if (backwards) words = REVERSED(words);
    return CONVERT(as_ints(words & (row.packing.bytes == 1 ? 0xffu : 0xffffu)), float);
}

// Writes the low `word` bytes of each lane, at an address that is aligned for them all.
INLINE void store(global uchar *start, int word, uints words) {
    if (word == 1) *(global stored_uchars *)start = CONVERT(words, uchar);
    else if (word == 2) *(global stored_ushorts *)start = CONVERT(words, ushort);
    else *(global stored_uints *)start = words;
}

// The value `position` samples from `here`, towards its neighbour on that side. Give it only names:
// Mesa's compiler takes minutes over the copies of a load that it would make.
#define BETWEEN(here, neighbour, position) \
    (position == 0.0f ? here : here + (neighbour - here) * (position < 0.0f ? -position : position))

// The same between two rows, for what `load` and `load_one` give.
INLINE floats load_between(Row here, Row next, float down, int x, int phase, int every, bool inside) {
    const floats own = load(here, x, phase, every, inside), other = load(next, x, phase, every, inside);
    return BETWEEN(own, other, down);
}

INLINE float load_one_between(Row here, Row next, float down, int x) {
    const float own = load_one(here, x), other = load_one(next, x);
    return BETWEEN(own, other, down);
}

// Component `n` of the pixels from x on, in row y + `lower`: the even and the odd columns. Both x
// and y are even. Chroma is interpolated.
INLINE void load_component(global const uchar *frame, Image image, Format format, int n, int x,
                           int y, int lower, bool inside, floats *even, floats *odd) {
    const Packing packing = NTH(format, n);
    const float down = packing.half_y ? format.chroma_y + format.chroma_step * lower : 0.0f;
    const int own_y = packing.half_y ? y >> 1 : y + lower;
    const Row here = row_of(frame, NTH(image, n), format, n, own_y);
    const Row next = row_of(frame, NTH(image, n), format, n, own_y + (down < 0.0f ? -1 : 1));
    if (packing.half_x) {
        const floats own = load_between(here, next, down, x >> 1, 0, 1, inside);
        const floats left = (floats)(load_one_between(here, next, down, (x >> 1) - 1), BUT_LAST(own));
        const floats right = (floats)(BUT_FIRST(own), load_one_between(here, next, down, (x >> 1) + LANES));
        const float first = format.chroma_x, second = first + format.chroma_step;
        *even = BETWEEN(own, (first < 0.0f ? left : right), first);
        *odd = BETWEEN(own, (second < 0.0f ? left : right), second);
    } else {
        *even = load_between(here, next, down, x, 0, 2, inside);
        *odd = load_between(here, next, down, x, 1, 2, inside);
    }
}

// The stored numbers of RUN pixels.
INLINE void load_pixels(global const uchar *frame, Image image, Format format, int x, int y,
                        int lower, bool inside, Color *even, Color *odd) {
    load_component(frame, image, format, 0, x, y, lower, inside, &even->r, &odd->r);
    load_component(frame, image, format, 1, x, y, lower, inside, &even->g, &odd->g);
    load_component(frame, image, format, 2, x, y, lower, inside, &even->b, &odd->b);
}
