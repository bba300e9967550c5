// Resamples each component into a plane of 16 bits. A work group makes one row: first down the
// columns, into a row of the source's width that never leaves the chip, and then along that.

// One component's filter: for each output sample, the first input sample and `taps` weights.
// Both lie in one buffer of tables, from these words on.
typedef struct { int starts, weights, taps; } Filter;
typedef struct { Filter of[3]; } Filters;

// As floats, the widest rows would not fit into a GPU's local memory. A CPU rounds them too: at the
// edge of the gamut, the least difference in a sample can move the output by several codes.
#if CPU
#define SAMPLE_TYPE float
#else
#define SAMPLE_TYPE ushort
#endif
typedef union { SAMPLE_TYPE samples[ROW]; WIDE(SAMPLE_TYPE) vectors[ROW / LANES]; } Line;

// RUN samples of `row`. `source` is the first of the filter's input rows.
INLINE void down_run(global const uchar *source, Plane plane, Layout layout, int x,
                     global const float *weights, int taps, bool inside, ON_CHIP Line *row) {
    floats left = 0.0f, right = 0.0f;
    for (int i = 0; i < taps; i++, source += plane.stride) {
        left += weights[i] * load(source, plane, layout, x, 0, 1, inside);
        right += weights[i] * load(source, plane, layout, x + LANES, 0, 1, inside);
    }
    row->vectors[x / LANES] = CONVERT(nearest_code(left, 65535.0f), SAMPLE_TYPE);
    row->vectors[x / LANES + 1] = CONVERT(nearest_code(right, 65535.0f), SAMPLE_TYPE);
}

INLINE void down_columns(global const uchar *source, Plane plane, Layout layout,
                         global const float *weights, int taps, ON_CHIP Line *row) {
    for (int x = RUN * get_local_id(0); x < plane.width; x += RUN * GROUP) {
        if (x + RUN <= plane.width) down_run(source, plane, layout, x, weights, taps, true, row);
        else down_run(source, plane, layout, x, weights, taps, false, row);
    }
}

#if CPU
// Sums each vector's neighbouring lanes, and joins the results.
INLINE float16 fold(float16 a, float16 b) {
    return (float16)(a.even, b.even) + (float16)(a.odd, b.odd);
}

// A CPU is slow to gather, so it loads eight neighbouring taps at once. The weights lie vector by
// vector, then eight taps by eight, then lane by lane.
INLINE floats along_row(const Line *row, global const int *start, global const float *weights,
                        int taps, int x, int width) {
    typedef float8 ANYWHERE eight;
    global const float16 *group = (global const float16 *)(weights + x * taps);
    floats sum = 0.0f;
    for (int i = 0; i < taps; i += 8, group += 8) {
#define TAPS(n) *(const eight *)(row->samples + start[n] + i)
#define TWO(n) ((float16)(TAPS(n), TAPS(n + 1)) * group[(n) / 2])
#define EIGHT(n) fold(fold(TWO(n), TWO(n + 2)), fold(TWO(n + 4), TWO(n + 6)))
        sum += fold(EIGHT(0), EIGHT(8));
    }
    return sum;
}
#else
// The weights lie tap by tap, so that neighbouring work items read neighbouring ones.
INLINE floats along_row(local const Line *row, global const int *start, global const float *weights,
                        int taps, int x, int width) {
    const ints first = *(global const ints *)start;
    global const floats *tap = (global const floats *)(weights + x);
    floats sum = 0.0f;
    for (int i = 0; i < taps; i++, tap += (width + LANES - 1) / LANES) {
#define TAP(n) row->samples[LANE(first, n) + i]
        sum += *tap * (floats)(EACH_LANE(TAP));
    }
    return sum;
}
#endif

// Indexing by a variable would make a GPU copy the kernel's argument to slow memory.
#define OWN(three) (component == 0 ? three.of[0] : component == 1 ? three.of[1] : three.of[2])

INLINE void scale_rows(int share, global const uchar *restrict source, Planes in,
                       global uchar *restrict target, Planes out, Filters vertical,
                       Filters horizontal, global const int *restrict tables, ON_CHIP Line *row) {
    global const float *weights = (global const float *)tables;
    FOR_ROWS(n, share, out.of[0].height + 2 * out.of[1].height) {
        // The other two components take turns, as they often share their source's rows.
        const int later = n - out.of[0].height;
        const int component = later < 0 ? 0 : 1 + later % 2;
        const int y = later < 0 ? n : later / 2;
        const Plane from = OWN(in), to = OWN(out);
        const Filter down = OWN(vertical), along = OWN(horizontal);

        global const uchar *first = row_of(source, from, tables[down.starts + y]);
        global const float *own = weights + down.weights + y * down.taps;
        if (component == 0) down_columns(first, from, IN_0, own, down.taps, row);
        else if (component == 1) down_columns(first, from, IN_1, own, down.taps, row);
        else down_columns(first, from, IN_2, own, down.taps, row);
        SYNC();

        for (int x = LANES * get_local_id(0); x < to.width; x += LANES * GROUP) {
            global const int *start = tables + along.starts + x;
            const floats sum =
                along_row(row, start, weights + along.weights, along.taps, x, to.width);
            store(target, to, y, 2 * x, 2, nearest_code(sum, 65535.0f));
        }
    }
}

#if TONE_MAP
// The first work groups measure the source, and the others scale it meanwhile. That saves a launch,
// and a GPU does not idle while one group makes the curve.
kernel void scale(global const uchar *restrict source, Planes in, global uchar *restrict target,
                  Planes out, Filters vertical, Filters horizontal,
                  global const int *restrict tables, Colors colors, constant ReshapingCurve *curves,
                  global Tone *tone, Axes axes, int fresh) {
    ON_CHIP union { Shared shared; Line row; } own;
    const int group = get_group_id(1), share = group - TILES * TILES;
    if (share < 0) adapt_tile(group, source, in, colors, curves, tone, axes, fresh, &own.shared);
    else scale_rows(share, source, in, target, out, vertical, horizontal, tables, &own.row);
}
#else
kernel void scale(global const uchar *restrict source, Planes in, global uchar *restrict target,
                  Planes out, Filters vertical, Filters horizontal,
                  global const int *restrict tables) {
    ON_CHIP Line row;
    scale_rows(get_group_id(1), source, in, target, out, vertical, horizontal, tables, &row);
}
#endif
