// Follows the scene from frame to frame and chooses its curve, so that the host never waits for a
// measurement.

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

#define ARRIVED 0x80000000u

// Returns whether the tile was the last.
INLINE bool post(volatile global Tiles *tiles, int i, float4 tile) {
    const uint4 words = as_uint4(tile) | ARRIVED;
#define POST(n, word) atomic_xchg(&tiles->words[(n) * TILES * TILES + i], word)
    POST(0, words.x), POST(1, words.y), POST(2, words.z), POST(3, words.w);
    return atomic_inc(&tiles->count) == TILES * TILES - 1;
}

// Every tile has been posted, so this waits only for writes that are on their way.
INLINE float4 collect(volatile global Tiles *tiles, int i) {
    uint4 words = 0;
#define TAKE(n) atomic_xchg(&tiles->words[(n) * TILES * TILES + i], 0)
    while (!(words.x & words.y & words.z & words.w & ARRIVED)) words |= (uint4)(FOUR(TAKE, 0));
    return as_float4(words & ~ARRIVED);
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
    // Every item has read the history before one overwrites it.
    SYNC_GLOBAL();
    if (get_local_id(0) == 0) {
        atomic_xchg(&tone->tiles.count, 0);
        history->stops = stops;
        // A cut is no motion, but one in every frame is.
        history->motion = cut ? fmin(change.x, motion + CUT / 4) : fmax(change.x, 0.8f * motion);
    }
}

// A work group's part in adapting to a frame: it measures one tile, and the last to finish makes
// the curve. A launch for that would cost the host as much as a 720p frame costs a large GPU.
INLINE void adapt(int tile, ON_CHIP Shared *shared, global const uchar *restrict source, Image in,
                  Colors colors, constant ReshapingCurve *curves, global Tone *tone, Axes axes,
                  int fresh) {
    const float4 own = measure(tile, source, in, colors, curves, shared);
    if (get_local_id(0) == 0) shared->is_last = post(&tone->tiles, tile, own);
    SYNC();
    if (shared->is_last) follow_scene(tone, axes, fresh, shared);
}
