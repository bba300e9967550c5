// The main kernel. `Conversion::apply` is the same in plain Rust, with the reasons.

// Chroma of full resolution would alias without a filter, which needs the column before the block.
#define FILTERS_CHROMA (OUT_SUBSAMPLED && OUT_LEFT_SITED && !IN_SUBSAMPLED)

// A block's vectors. Each step is done for all of them before the next, so that a CPU has
// independent work in reach while it waits for a result. That nearly halves its time.
enum { TOP_EVEN, TOP_ODD, BOTTOM_EVEN, BOTTOM_ODD, BEFORE, VECTORS = BEFORE + FILTERS_CHROMA };
#define EACH_VECTOR(i) _Pragma("unroll") for (int i = 0; i < VECTORS; i++)

#if CHANGES_LIGHT

// The tone curve is a table of straight segments, indexed by the leading bits of the level.
// A CPU's gather instruction holds up its vector unit. So there, a look-up has a middle step that
// copies the segments with scalar instructions, beside other vectors' work. `volatile` keeps it so.
#if CPU
#define IN_MEMORY volatile
#else
#define IN_MEMORY
#endif

typedef IN_MEMORY struct {
    union { uints all; uint each[LANES]; } index;
    union { floats halves[2]; ulong each[LANES]; } found;
} LookUp;

INLINE void start_look_up(LookUp *look_up, floats level) {
#if TONE_MAP
    const floats held = within(level, FIRST_LEVEL, LAST_LEVEL);
    look_up->index.all = (JOIN(as_, WIDE(uint))(held) >> NODE_SHIFT) - FIRST_NODE;
#endif
}

INLINE void continue_look_up(LookUp *look_up, global const float2 *restrict segments) {
#if TONE_MAP && CPU
#pragma unroll
    for (int n = 0; n < LANES; n++)
        look_up->found.each[n] = ((global const ulong *)segments)[look_up->index.each[n]];
#endif
}

INLINE floats end_look_up(LookUp *look_up, floats level, global const float2 *restrict segments) {
#if TONE_MAP && CPU
    const floats a = look_up->found.halves[0], b = look_up->found.halves[1];
    level = (floats)(a.even, b.even) + (floats)(a.odd, b.odd) * level;
#elif TONE_MAP
#define SEGMENT(n) segments[LANE(look_up->index.all, n)]
#define ON_SEGMENT(n) SEGMENT(n).x + SEGMENT(n).y * LANE(level, n)
    level = (floats)(EACH_LANE(ON_SEGMENT));
#endif
    return within(level, 0.0f, 1.0f);
}

INLINE void tone_curve(floats level[VECTORS], global const float2 *restrict segments) {
    LookUp look_ups[VECTORS];
    EACH_VECTOR(i) start_look_up(&look_ups[i], level[i]);
    EACH_VECTOR(i) continue_look_up(&look_ups[i], segments);
    EACH_VECTOR(i) level[i] = end_look_up(&look_ups[i], level[i], segments);
}

// From the fourth root of light.
INLINE floats encode(floats r) {
    const floats signal = r * ENCODER(r);
#ifdef ENCODER_TOE_END
    return r <= ENCODER_TOE_END ? r * r * (r * r) * ENCODER_TOE_SLOPE : signal;
#else
    return signal;
#endif
}

// From the source's samples to the output's signals.
INLINE void convert(Color c[VECTORS], const Colors *colors, constant ReshapingCurve *curves,
                    global const float2 *restrict segments) {
    floats level[VECTORS], raised[VECTORS], whitening[VECTORS];
    EACH_VECTOR(i) c[i] = signals_of(c[i], colors, curves);
    LookUp look_ups[VECTORS];
    EACH_VECTOR(i) {
        c[i] = light_of(c[i], colors);
        level[i] = level_of(c[i], colors);
        if (!MODE_RGB) start_look_up(&look_ups[i], level[i]);
        if (!MODE_RGB && i >= 2) continue_look_up(&look_ups[i - 2], segments);
    }
    EACH_VECTOR(i) {
        if (!MODE_RGB && i < 2) continue_look_up(&look_ups[VECTORS - 2 + i], segments);
        const floats r = c[i].r, g = c[i].g, b = c[i].b, lack = lesser(b, 0.0f);
        const floats grey = lesser(lesser(r, g), lack);
        const floats blue = lesser(lesser(r * BLUE_FOR_RED, g * BLUE_FOR_GREEN), lack);
        c[i] = (Color){r - grey, g - grey, b - blue};
        const floats summed = level[i] - grey + colors->level_weights[2] * (grey - blue);
        raised[i] = greater(MODE_MAX ? largest(c[i]) : summed, 1e-20f);
    }
#if MODE_RGB
    floats r[VECTORS], g[VECTORS], b[VECTORS];
    EACH_VECTOR(i) {
        const floats scale = greater(level[i], 0.0f) * reciprocal(raised[i]);
        r[i] = c[i].r * scale, g[i] = c[i].g * scale, b[i] = c[i].b * scale, whitening[i] = 0.0f;
    }
    tone_curve(r, segments), tone_curve(g, segments), tone_curve(b, segments);
    EACH_VECTOR(i) c[i] = (Color){r[i], g[i], b[i]};
#else
    EACH_VECTOR(i) level[i] = end_look_up(&look_ups[i], level[i], segments);
    EACH_VECTOR(i) {
        const floats gain = level[i] * reciprocal(greater(largest(c[i]) * level[i], raised[i]));
        whitening[i] = level[i] - gain * raised[i];
        c[i] = (Color){c[i].r * gain, c[i].g * gain, c[i].b * gain};
    }
#endif
    EACH_VECTOR(i) c[i] = EACH_CHANNEL(fourth_root, c[i]);
    EACH_VECTOR(i) {
        const Color signal = EACH_CHANNEL(encode, c[i]);
        const floats w = whitening[i], blue = w * BLUE_WHITENING;
#define WHITENED(signal, by) (signal * (1.0f - by) + by)
        c[i] = (Color){WHITENED(signal.r, w), WHITENED(signal.g, w), WHITENED(signal.b, blue)};
    }
}

#endif

// The R2 sequence: a fixed pattern whose neighbours differ as much as they can, in integers so
// that it is the same on every device. Gives 1 to 2, for the pixels at x + every * lane.
INLINE floats noise(const Colors *colors, int x, int every, int y) {
    const uint across = 0xc13fa9a9u, down = 0x91e10da5u;
#define STEP(n) (uint)(n) * every * across
    const uints phase = (uints)(EACH_LANE(STEP)) + (x * across + y * down);
    return JOIN(as_, WIDE(float))((phase >> 9 & colors->noise_mask) | colors->noise_bits);
}

// `to_codes` has the noise's mean taken off already.
#define CODE(component, c, noise) \
    (nearest_code(AFFINE_ROW(colors->to_codes.row[component], c) + noise, MAX_CODE) << OUT_SHIFT)

INLINE uints pair(uints first, uints second) { return first | second << 8 * OUT_BYTES; }

// Row y of the components that are not subsampled.
INLINE void store_row(global uchar *frame, const Planes *planes, const Colors *colors, int x, int y,
                      Row row) {
    const floats even = noise(colors, x, 2, y), odd = noise(colors, x + 1, 2, y);
#define EVEN(component) CODE(component, row.even, even)
#define ODD(component) CODE(component, row.odd, odd)
#if OUT_PACKED
    const uint opaque = OUT_PACKED == 4 ? 0xffu << 8 * (6 - OUT_AT_0 - OUT_AT_1 - OUT_AT_2) : 0;
#define PIXEL(of) (of(0) << 8 * OUT_AT_0 | of(1) << 8 * OUT_AT_1 | of(2) << 8 * OUT_AT_2 | opaque)
    const uints first = PIXEL(EVEN), second = PIXEL(ODD);
    // Each lane's two pixels make this many words, which are then dealt out in order.
#if OUT_PACKED == 4
    const int count = 2, word = 4;
    const uints words[] = {first, second};
#else
    const int count = 3, word = 2;
    const uints words[] = {first, first >> 16 | second << 8, second >> 8};
#endif
#pragma unroll
    for (int i = 0; i < count; i++) {
#define WORD(n) LANE(words[(i * LANES + n) % count], (i * LANES + n) / count)
        store(frame, planes->of[0], y, x * OUT_PACKED + i * LANES * word, word,
              (uints)(EACH_LANE(WORD)));
    }
#else
#pragma unroll
    for (int i = 0; i < (OUT_SUBSAMPLED ? 1 : 3); i++)
        store(frame, planes->of[i], y, x * OUT_BYTES, 2 * OUT_BYTES, pair(EVEN(i), ODD(i)));
#endif
}

INLINE void store_chroma(global uchar *frame, const Planes *planes, const Colors *colors, int x,
                         int y, Color c) {
    const floats grain = noise(colors, x, 1, y);
    const uints u = CODE(1, c, grain), v = CODE(2, c, (3.0f - grain));
#if OUT_INTERLEAVED
    const uints both = OUT_AT_1 < OUT_AT_2 ? pair(u, v) : pair(v, u);
    store(frame, planes->of[1], y, 2 * x * OUT_BYTES, 2 * OUT_BYTES, both);
#else
    store(frame, planes->of[1], y, x * OUT_BYTES, OUT_BYTES, u);
    store(frame, planes->of[2], y, x * OUT_BYTES, OUT_BYTES, v);
#endif
}

INLINE Color halfway(Color a, Color b) {
    return (Color){(a.r + b.r) * 0.5f, (a.g + b.g) * 0.5f, (a.b + b.b) * 0.5f};
}

#define DOWN(top, bottom) (OUT_TOP_SITED ? top : halfway(top, bottom))

INLINE Color subsampled(const Color c[VECTORS]) {
    const Color even = DOWN(c[TOP_EVEN], c[BOTTOM_EVEN]), odd = DOWN(c[TOP_ODD], c[BOTTOM_ODD]);
#if FILTERS_CHROMA
#define FIRST(both) (OUT_TOP_SITED ? both.s0 : (both.s0 + both.s1) * 0.5f)
#define LEFT(k) (floats)(FIRST(c[BEFORE].k), BUT_LAST(odd.k))
    return halfway(even, halfway((Color){LEFT(r), LEFT(g), LEFT(b)}, odd));
#else
    // Chroma that was subsampled before needs no filter, and would only lose sharpness by one.
    return OUT_LEFT_SITED ? even : halfway(even, odd);
#endif
}

// This work item's blocks of rows `y` and `y + 1`. Inlined into a CPU's loop over rows, it runs
// short of registers and takes up to half as long again.
#if CPU
static __attribute__((noinline))
#else
INLINE
#endif
void map_rows(global const uchar *restrict source, Planes in, Colors colors,
              constant ReshapingCurve *curves, global const float2 *restrict segments,
              global uchar *restrict target, Planes out, int y) {
    const int width = in.of[0].width;
    if (y >= in.of[0].height) return;
    for (int x = RUN * get_global_id(0); x < width; x += RUN * get_global_size(0)) {
#if CPU
        // Rows are too short for the processor to foresee the next two by itself.
        for (int n = 2; n < 4; n++)
            __builtin_prefetch((void *)(size_t)(row_of(source, in.of[0], y + n) + x * IN_0.pitch));
#endif
        Row top, bottom;
        if (x + RUN <= width) {
            top = load_pixels(source, &in, x, y, 0, true);
            bottom = load_pixels(source, &in, x, y, 1, true);
        } else {
            top = load_pixels(source, &in, x, y, 0, false);
            bottom = load_pixels(source, &in, x, y, 1, false);
        }
        Color c[VECTORS] = {top.even, top.odd, bottom.even, bottom.odd};
#if FILTERS_CHROMA
        // That column's two pixels take the first two lanes.
#define PIXEL_BEFORE(i, n) load_one(row_of(source, in.of[i], y + n), in.of[i], IN_##i, x - 1)
#define COLUMN_BEFORE(i) (floats)(PIXEL_BEFORE(i, 0), BUT_LAST(((floats)PIXEL_BEFORE(i, 1))))
        c[BEFORE] = (Color){COLUMN_BEFORE(0), COLUMN_BEFORE(1), COLUMN_BEFORE(2)};
#endif
#if CHANGES_LIGHT
        convert(c, &colors, curves, segments);
#endif
        store_row(target, &out, &colors, x, y, (Row){c[TOP_EVEN], c[TOP_ODD]});
        store_row(target, &out, &colors, x, y + 1, (Row){c[BOTTOM_EVEN], c[BOTTOM_ODD]});
#if OUT_SUBSAMPLED
        store_chroma(target, &out, &colors, x >> 1, y >> 1, subsampled(c));
#endif
        // A GPU's grid covers the row. Saying so frees the registers that a loop would tie up.
        if (!CPU) break;
    }
}

kernel void map(global const uchar *restrict source, Planes in, Colors colors,
                constant ReshapingCurve *curves, global const float2 *restrict segments,
                global uchar *restrict target, Planes out) {
    FOR_ROWS(pair, (int)get_global_id(1), (in.of[0].height + 1) / 2) {
        map_rows(source, in, colors, curves, segments, target, out, 2 * pair);
    }
}
