// Measures a frame and chooses its tone curve, so that the host never waits for either.
//
// The frame is measured before it is mapped, because the first frame after a cut needs its own
// curve. Sampling a few rows keeps that to a small part of the cost.

#if TONE_MAP

// Brightness is the eighth root of the level, which is nearly as even to the eye as PQ is.
// The scene's average leaves out what is darker than this level: black bars, mostly.
#define BLACK 1.5e-5f
// A tile's change of brightness counts up to this much, so that no small thing makes a cut.
#define LARGEST_CHANGE 0.1f
// A cut changes the tiles by this much on average, and by several times what motion has lately.
#define CUT 0.02f
#define CUT_OVER_MOTION 2.5f
// A change of the whole picture's brightness by this much is a cut, whatever moved before.
#define SURE_CUT 0.08f
// The part of the way to the measured value that one frame goes. The peak comes down slowly, so
// that a light that comes and goes does not pump the picture.
#define RATE 0.06f
#define FALLING_PEAK_RATE 0.025f
// While most tiles brighten, the curve must keep up or the highlights burn out.
#define FADE_RATE 0.3f
// At any other time, no level's signal moves by more than this from one frame to the next.
#define LARGEST_STEP (3.0f / 876.0f)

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

#define SHARED_OUT(i, count) for (int i = get_local_id(0); i < (count); i += GROUP)

// One tile: the sum of brightness, how many samples are not black, how many there are, and the
// highest level. The samples are the same whatever LANES is.
INLINE float4 measure(int tile, global const uchar *restrict source, Planes in, Colors colors,
                      constant ReshapingCurve *curves, ON_CHIP Shared *shared) {
    const int width = in.of[0].width, height = in.of[0].height;
    const int spacing = 2 * (height / 512 + 1), rows = (height + spacing - 1) / spacing;
    const int spans = (width + 31) / 32, column = tile % TILES, band = tile / TILES;
    const int left = column * spans / TILES * 32, right = (column + 1) * spans / TILES * 32;
    const int first = band * rows / TILES, runs = (right - left) / RUN;
    const int count = runs * ((band + 1) * rows / TILES - first);

    floats sum = 0.0f, lit = 0.0f, peak = 0.0f;
    SHARED_OUT(i, count) {
        const int x = left + i % runs * RUN, y = (first + i / runs) * spacing;
        const Color codes = x + RUN <= width ? load_pixels(source, &in, x, y, 0, true).even
                                             : load_pixels(source, &in, x, y, 0, false).even;
        const Color light = light_of(signals_of(codes, &colors, curves), &colors);
        const floats level = greater(MODE_RGB ? largest(light) : level_of(light, &colors), 0.0f);
        const floats counts = level > BLACK ? (floats)1.0f : (floats)0.0f;
        sum += counts * root(fourth_root(level));
        lit += counts;
        peak = greater(peak, level);
    }
    float4 own = 0.0f;
#pragma unroll
    for (int n = 0; n < LANES; n++)
        own = combine(own, (float4)(LANE(sum, n), LANE(lit, n), 0.0f, LANE(peak, n)));
    own = over_group(own, shared);
    own.z = count * LANES;
    return own;
}

// Where the work groups leave their tiles for the last of them. It is all zero between frames.
// OpenCL 1.2 orders no writes between groups, so each word shows by its sign that it has arrived.
typedef struct {
    uint words[4][TILES * TILES];
    uint count;
} Tiles;
#define ARRIVED 0x80000000u

// Returns whether the tile was the last.
INLINE bool post(volatile global Tiles *tiles, int i, float4 tile) {
    const uint4 words = as_uint4(tile) | ARRIVED;
#define POST(n, word) atomic_xchg(&tiles->words[n][i], word)
    POST(0, words.x), POST(1, words.y), POST(2, words.z), POST(3, words.w);
    return atomic_inc(&tiles->count) == TILES * TILES - 1;
}

// Every tile has been posted, so this waits only for writes that are on their way.
INLINE float4 collect(volatile global Tiles *tiles, int i) {
    uint4 words = 0;
#define TAKE(n) atomic_xchg(&tiles->words[n][i], 0)
    while (!(words.x & words.y & words.z & words.w & ARRIVED)) words |= (uint4)(FOUR(TAKE, 0));
    return as_float4(words & ~ARRIVED);
}

// The host's table has a curve for each of these evenly spaced values, in stops from white.
typedef struct { float first, step; int count; } Axis;
typedef struct { Axis peak, average; } Axes;

// Where a scene's peak and average lie in the table.
INLINE float2 place(float2 stops, Axes axes) {
    const float2 first = (float2)(axes.peak.first, axes.average.first);
    const float2 step = (float2)(axes.peak.step, axes.average.step);
    const float2 last = (float2)(axes.peak.count - 1, axes.average.count - 1);
    return fmin(fmax((stops - first) / step, 0.0f), last);
}

INLINE float curve_at(global const float *family, Axes axes, float2 place, int node) {
    const int peak = place.x, average = place.y;
    const float x = place.x - peak, y = place.y - average;
    global const float *at = family + (peak * axes.average.count + average) * NODES + node;
    const int next_peak = x > 0.0f ? axes.average.count * NODES : 0, next = y > 0.0f ? NODES : 0;
    const float low = at[0] + (at[next] - at[0]) * y;
    const float high = at[next_peak] + (at[next_peak + next] - at[next_peak]) * y;
    return low + (high - low) * x;
}

INLINE void write_segments(global const float *restrict family, Axes axes, float2 place,
                           global float2 *restrict segments) {
    SHARED_OUT(i, NODES - 1) {
        // The first segment runs down to black.
        const float from = i ? as_float((FIRST_NODE + i) << NODE_SHIFT) : 0.0f;
        const float to = as_float((FIRST_NODE + i + 1) << NODE_SHIFT);
        const float low = i ? curve_at(family, axes, place, i) : 0.0f;
        const float slope = (curve_at(family, axes, place, i + 1) - low) / (to - from);
        segments[i] = (float2)(low - slope * from, slope);
    }
}

typedef struct {
    float2 stops;
    float motion;
    float brightness[TILES * TILES];
} History;

// One buffer, as each that a kernel takes makes its launch slower. `map` reads the segments.
typedef struct {
    float2 segments[NODES];
    History history;
    Tiles tiles;
} Tone;
typedef char the_host_leaves_room[sizeof(Tone) == 4 * STATE_WORDS ? 1 : -1];

// The host's table follows in that buffer.
INLINE global const float *family_of(global Tone *tone) {
    return (global const float *)(tone + 1);
}

// Makes the frame's curve from its tiles and the frames before it.
INLINE void follow_scene(global Tone *tone, Axes axes, int fresh, ON_CHIP Shared *shared) {
    global const float *family = family_of(tone);
    global History *history = &tone->history;
    const float2 before = fresh ? (float2)0.0f : history->stops;
    const float motion = fresh ? 0.0f : history->motion;
    float4 frame = 0.0f, change = 0.0f;
    SHARED_OUT(i, TILES * TILES) {
        const float4 tile = collect(&tone->tiles, i);
        const float brightness = tile.z > 0.0f ? tile.x / tile.z : 0.0f;
        const float rise = fresh ? 0.0f : brightness - history->brightness[i];
        history->brightness[i] = brightness;
        frame = combine(frame, tile);
        const float direction = (rise > 0.001f) - (rise < -0.001f);
        change.xyz += (float3)(fmin(fabs(rise), LARGEST_CHANGE), rise, direction) * tile.z;
    }
    frame = over_group(frame, shared);
    change = over_group(change, shared) / frame.z;

    const float average = 8.0f * log2(fmax(frame.x / fmax(frame.y, 1.0f), 0.5f));
    const float2 measured = (float2)(log2(fmax(frame.w, 1.0f)), average);
    const bool cut = fresh || fabs(change.y) > SURE_CUT
                     || change.x > fmax(CUT, CUT_OVER_MOTION * motion);
    const bool fading_in = change.z > 0.6f;

    const float peak_rate = measured.x < before.x ? FALLING_PEAK_RATE : RATE;
    float2 step = (measured - before) * (fading_in ? (float2)FADE_RATE : (float2)(peak_rate, RATE));
    const float2 from = place(before, axes), to = place(before + step, axes);
    float4 moved = 0.0f;
    SHARED_OUT(i, NODES / 8) {
        const float old = curve_at(family, axes, from, 8 * i);
        const float new = curve_at(family, axes, to, 8 * i);
        moved.w = fmax(moved.w, fabs(native_powr(new, 1 / 2.4f) - native_powr(old, 1 / 2.4f)));
    }
    moved = over_group(moved, shared);
    if (!fading_in && moved.w > LARGEST_STEP) step *= LARGEST_STEP / moved.w;

    const float2 stops = cut ? measured : before + step;
    write_segments(family, axes, place(stops, axes), tone->segments);
    if (get_local_id(0) == 0) {
        tone->tiles.count = 0;
        history->stops = stops;
        // A cut is no motion, but one in every frame is.
        history->motion = cut ? fmin(change.x, motion + CUT / 4) : fmax(change.x, 0.8f * motion);
    }
}

// A work group's part in adapting to a frame: it measures one tile, and the last to finish makes
// the curve. A launch for that would cost the host as much as a 720p frame costs a large GPU.
INLINE void adapt_tile(int tile, global const uchar *restrict source, Planes in, Colors colors,
                       constant ReshapingCurve *curves, global Tone *tone, Axes axes, int fresh,
                       ON_CHIP Shared *shared) {
    const float4 own = measure(tile, source, in, colors, curves, shared);
    if (get_local_id(0) == 0) shared->is_last = post(&tone->tiles, tile, own);
    SYNC();
    if (shared->is_last) follow_scene(tone, axes, fresh, shared);
}

// A frame that is scaled is measured by `scale`.
#if !SCALES
kernel void adapt(global const uchar *restrict source, Planes in, Colors colors,
                  constant ReshapingCurve *curves, global Tone *tone, Axes axes, int fresh) {
    ON_CHIP Shared shared;
    adapt_tile(get_group_id(1), source, in, colors, curves, tone, axes, fresh, &shared);
}

// The curve for a scene that the host knows. One work group.
kernel void choose(global Tone *tone, Axes axes, float2 stops) {
    write_segments(family_of(tone), axes, place(stops, axes), tone->segments);
}
#endif

#endif
