// Makes a frame's tone curve from the host's table of curves.

#define SHARED_OUT(i, count) for (int i = get_local_id(0); i < (count); i += GROUP)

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

// What measuring keeps from frame to frame. See adapt.cl.
typedef struct {
    float2 stops;
    float motion;
    float brightness[TILES * TILES];
} History;

// Where the work groups leave their tiles for the last of them. It is all zero between frames.
// OpenCL 1.2 orders no writes between groups, so each word shows by its sign that it has arrived.
typedef struct {
    uint words[4 * TILES * TILES];
    uint count;
} Tiles;

// One buffer, as each that a kernel takes makes its launch slower. `draw` reads the segments.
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

// The curve for a scene that the host knows. One work group.
kernel void choose(global Tone *tone, Axes axes, float2 stops) {
    write_segments(family_of(tone), axes, place(stops, axes), tone->segments);
}
