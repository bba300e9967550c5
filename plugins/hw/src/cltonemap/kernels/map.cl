// The main kernel. `Conversion::apply` is the same in plain Rust, with the reasons.

#if CHANGES_LIGHT

// The tone curve is a table of straight segments, indexed by the leading bits of the level.
INLINE floats tone_curve(floats level, global const float2 *restrict segments) {
#if TONE_MAP
    const floats held = within(level, FIRST_LEVEL, LAST_LEVEL);
    const uints index = (JOIN(as_, WIDE(uint))(held) >> NODE_SHIFT) - FIRST_NODE;
#define INTERCEPT(n) segments[LANE(index, n)].x
#define SLOPE(n) segments[LANE(index, n)].y
    return lesser((floats)(EACH_LANE(INTERCEPT)) + (floats)(EACH_LANE(SLOPE)) * level, 1.0f);
#else
    return lesser(level, 1.0f);
#endif
}

INLINE floats encode(floats light) {
    const floats r = root(root(light));
    const floats signal = r * ENCODER(r);
#ifdef ENCODER_TOE_END
    return light <= ENCODER_TOE_END ? light * ENCODER_TOE_SLOPE : signal;
#else
    return signal;
#endif
}

INLINE Color fit(Color c, const Colors *colors, global const float2 *restrict segments) {
    const floats level = level_of(c, colors);
    const floats shortfall = lesser(lesser(c.r, c.g), lesser(c.b, 0.0f));
    c = (Color){c.r - shortfall, c.g - shortfall, c.b - shortfall};
    const floats raised = greater(level - shortfall, 1e-20f);
#if MODE_RGB
    const floats scale = level * reciprocal(raised);
#define FIT(channel) encode(tone_curve(channel * scale, segments))
#else
    const floats mapped = tone_curve(level, segments);
    const floats dimmed = mapped * reciprocal(greater(largest(c) * mapped, raised));
    const floats whitening = mapped - dimmed * raised;
    const floats kept = 1.0f - whitening;
#define FIT(channel) (whitening + kept * encode(channel * dimmed))
#endif
    return EACH_CHANNEL(FIT, c);
}

#define CONVERTED(c) fit(light_of(c, &colors, curves), &colors, segments)
#else
#define CONVERTED(c) (c)
#endif

// The R2 sequence: a fixed pattern whose neighbours differ as much as they can, in integers so
// that it is the same on every device. Gives 1 to 2, for the pixels at x + every * lane.
INLINE floats noise(int x, int every, int y) {
    const uint across = 0xc13fa9a9u, down = 0x91e10da5u;
#define STEP(n) (uint)(n) * every * across
    const uints phase = (uints)(EACH_LANE(STEP)) + (x * across + y * down);
    return JOIN(as_, WIDE(float))(phase >> 9 | 0x3f800000u);
}

// `to_codes` has the noise's mean taken off already.
#define CODE(component, c, noise) \
    (nearest_code(AFFINE_ROW(colors->to_codes.row[component], c) + noise * colors->dither, MAX_CODE) << OUT_SHIFT)

INLINE uints pair(uints first, uints second) { return first | second << 8 * OUT_BYTES; }

// Row y of the components that are not subsampled.
INLINE void store_row(global uchar *frame, const Planes *planes, const Colors *colors, int x, int y,
                      Row row) {
    const floats even = noise(x, 2, y), odd = noise(x + 1, 2, y);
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
    const floats grain = noise(x, 1, y);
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

INLINE Color down_the_block(Color top, Color bottom) {
    return OUT_TOP_SITED ? top : halfway(top, bottom);
}

kernel void map(global const uchar *restrict source, Planes in, Colors colors,
                constant ReshapingCurve *curves, global const float2 *restrict segments,
                global uchar *restrict target, Planes out) {
    const int y = 2 * get_global_id(1), width = in.of[0].width;
    if (y >= in.of[0].height) return;
    for (int x = RUN * get_global_id(0); x < width; x += RUN * get_global_size(0)) {
        Row top, bottom;
        if (x + RUN <= width) {
            top = load_pixels(source, &in, x, y, 0, true);
            bottom = load_pixels(source, &in, x, y, 1, true);
        } else {
            top = load_pixels(source, &in, x, y, 0, false);
            bottom = load_pixels(source, &in, x, y, 1, false);
        }
        top = (Row){CONVERTED(top.even), CONVERTED(top.odd)};
        bottom = (Row){CONVERTED(bottom.even), CONVERTED(bottom.odd)};
        store_row(target, &out, &colors, x, y, top);
        store_row(target, &out, &colors, x, y + 1, bottom);

#if OUT_SUBSAMPLED
        Color chroma = down_the_block(top.even, bottom.even);
        const Color odd = down_the_block(top.odd, bottom.odd);
        if (!OUT_LEFT_SITED) {
            chroma = halfway(chroma, odd);
        } else if (!IN_1.half_x) {
            // Chroma of full resolution would alias without a filter, which needs the column
            // before the block. Its two pixels take the first two lanes of one vector.
#define BEFORE(i, n) load_one(row_of(source, in.of[i], y + n), in.of[i], IN_##i, x - 1)
#define BOTH(i) ((floats)(BEFORE(i, 0), BUT_LAST(((floats)BEFORE(i, 1)))))
            const Color both = CONVERTED(((Color){BOTH(0), BOTH(1), BOTH(2)}));
#define SHIFTED(k) (floats)(OUT_TOP_SITED ? both.k.s0 : (both.k.s0 + both.k.s1) * 0.5f, BUT_LAST(odd.k))
            chroma = halfway(chroma, halfway((Color){SHIFTED(r), SHIFTED(g), SHIFTED(b)}, odd));
        }
        store_chroma(target, &out, &colors, x / 2, y / 2, chroma);
#endif
    }
}
