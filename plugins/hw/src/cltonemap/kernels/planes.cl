// Reads and writes the components of frames of any layout. A layout is known when the program is
// built, so each function here folds to the few instructions that it needs.

typedef struct {
    int bytes;  // in a sample
    int pitch;  // bytes from one sample to the next
    int at;     // where the sample starts among those
    int half_x, half_y;  // whether it is subsampled
} Layout;

// The visible samples of one component.
typedef struct {
    uint offset, stride;
    int width, height;
} Plane;

typedef struct { Plane of[3]; } Planes;

typedef uchars ANYWHERE stored_uchars;
typedef ushorts ANYWHERE stored_ushorts;
typedef uints ANYWHERE stored_uints;
typedef ulongs ANYWHERE stored_ulongs;

INLINE global const uchar *row_of(global const uchar *frame, Plane plane, int y) {
    y = y < 0 ? 0 : y < plane.height ? y : plane.height - 1;
    return frame + plane.offset + (size_t)y * plane.stride;
}

// One sample. Beyond the edge, the edge's.
INLINE float load_one(global const uchar *row, Plane plane, Layout layout, int x) {
    x = x < 0 ? 0 : x < plane.width ? x : plane.width - 1;
    global const uchar *sample = row + x * layout.pitch + layout.at;
    return layout.bytes == 1 ? *sample : *(global const ushort *)sample;
}

// The samples at x + phase + every * lane. `inside` promises that none is beyond the edge.
// WIDEST_WORD is the most bytes a lane that the rows' alignment lets one load take.
INLINE floats load(global const uchar *row, Plane plane, Layout layout, int x, int phase, int every,
                   bool inside) {
    const int word = layout.pitch * every;
    if (!inside || word > WIDEST_WORD || (word & (word - 1))) {
#define SAMPLE(n) load_one(row, plane, layout, x + phase + every * (n))
        return (floats)(EACH_LANE(SAMPLE));
    }
    global const uchar *start = row + x * layout.pitch;
    const int shift = 8 * (phase * layout.pitch + layout.at);
    uints words;
    if (word == 1) words = CONVERT(*(global const stored_uchars *)start, uint);
    else if (word == 2) words = CONVERT(*(global const stored_ushorts *)start, uint) >> shift;
    else if (word == 4) words = *(global const stored_uints *)start >> shift;
    else words = CONVERT(*(global const stored_ulongs *)start >> shift, uint);
    return CONVERT(JOIN(as_, WIDE(int))(words & (layout.bytes == 1 ? 0xffu : 0xffffu)), float);
}

// Writes the low `word` bytes of each lane at byte `at` of a row. Strides are multiples of 64
// bytes, so what starts within a row ends within it.
INLINE void store(global uchar *frame, Plane plane, int y, uint at, int word, uints words) {
    if (y >= plane.height || at >= plane.stride) return;
    global uchar *start = frame + plane.offset + (size_t)y * plane.stride + at;
#if CPU
    // Rows are too short for the processor to foresee the next ones by itself.
    __builtin_prefetch((void *)(size_t)(start + 2 * plane.stride), 1);
#endif
    if (word == 1) *(global stored_uchars *)start = CONVERT(words, uchar);
    else if (word == 2) *(global stored_ushorts *)start = CONVERT(words, ushort);
    else *(global stored_uints *)start = words;
}
