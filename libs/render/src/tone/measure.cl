// Measures one tile of the source.
//
// A frame is measured before it is drawn, because the first one after a cut needs its own curve.
// Sampling a few rows keeps that to a small part of the cost.

// Brightness is the eighth root of the level, which is nearly as even to the eye as PQ is.
// The scene's average leaves out what is darker than this level: black bars, mostly.
#define BLACK 1.5e-5f

// Adds up x, y and z, and takes the largest w, over the work group.
INLINE float4 combine(float4 a, float4 b) { return (float4)(a.xyz + b.xyz, a.w > b.w ? a.w : b.w); }

typedef struct { float4 of[GROUP]; int is_last; } Shared;

INLINE float4 over_group(float4 own, ON_CHIP Shared *shared) {
    const int id = get_local_id(0);
    SYNC();
    shared->of[id] = own;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        SYNC();
        if (id < reach) shared->of[id] = combine(shared->of[id], shared->of[id + reach]);
    }
    SYNC();
    return shared->of[0];
}

// One tile: the sum of brightness, how many samples are not black, how many there are, and the
// highest level. The samples are the same whatever LANES is.
INLINE float4 measure(int tile, global const uchar *restrict source, Image in, Colors colors,
                      constant ReshapingCurve *curves, ON_CHIP Shared *shared) {
    const int width = in.first.width, height = in.first.height;
    const int spacing = 2 * (height / 512 + 1), rows = (height + spacing - 1) / spacing;
    const int spans = (width + 31) / 32, column = tile % TILES, band = tile / TILES;
    const int left = column * spans / TILES * 32, right = (column + 1) * spans / TILES * 32;
    const int first = band * rows / TILES, runs = (right - left) / RUN;
    const int count = runs * ((band + 1) * rows / TILES - first);

    floats sum = 0.0f, lit = 0.0f, peak = 0.0f;
    SHARED_OUT(i, count) {
        const int x = left + i % runs * RUN, y = (first + i / runs) * spacing;
        Color even, odd;
        if (x + RUN <= width) load_pixels(source, in, SOURCE, x, y, 0, true, &even, &odd);
        else load_pixels(source, in, SOURCE, x, y, 0, false, &even, &odd);
        const Color light = light_of(signals_of(even, colors, curves), colors);
        const floats level = greater(MODE_RGB ? largest(light) : level_of(light, colors), 0.0f);
        const floats counts = level > BLACK ? (floats)1.0f : (floats)0.0f;
        sum += counts * root(fourth_root(level));
        lit += counts;
        peak = greater(peak, level);
    }
    float4 own = 0.0f;
    UNROLLED for (int n = 0; n < LANES; n++)
        own = combine(own, (float4)(LANE(sum, n), LANE(lit, n), 0.0f, LANE(peak, n)));
    own = over_group(own, shared);
    own.z = count * LANES;
    return own;
}
