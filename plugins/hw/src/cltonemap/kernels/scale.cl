// Resamples each component, down the columns and then along the rows, into planes of 16 bits.
// The third dimension of both kernels is the component.

// One component's filter: for each output sample, the first input sample and `taps` weights.
typedef struct { int starts, weights, taps; } Filter;
typedef struct { Filter of[3]; } Filters;

// Indexing by a variable would make a GPU copy the kernel's argument to slow memory.
#define OWN(three) \
    (get_global_id(2) == 0 ? three.of[0] : get_global_id(2) == 1 ? three.of[1] : three.of[2])

// RUN samples of one output row. `row` is the first of the filter's input rows.
INLINE void down_columns(global const uchar *row, Plane plane, Layout layout, int x,
                         global const float *weights, int taps, bool inside, floats sums[2]) {
    sums[0] = sums[1] = 0.0f;
    for (int i = 0; i < taps; i++, row += plane.stride) {
        sums[0] += weights[i] * load(row, plane, layout, x, 0, 1, inside);
        sums[1] += weights[i] * load(row, plane, layout, x + LANES, 0, 1, inside);
    }
}

INLINE void scale_row(global const uchar *row, Plane from, Layout layout, global uchar *target,
                      Plane to, int y, global const float *weights, int taps) {
    for (int x = RUN * get_global_id(0); x < to.width; x += RUN * get_global_size(0)) {
        floats sums[2];
        if (x + RUN <= from.width) down_columns(row, from, layout, x, weights, taps, true, sums);
        else down_columns(row, from, layout, x, weights, taps, false, sums);
        store(target, to, y, 2 * x, 2, nearest_code(sums[0], 65535.0f));
        store(target, to, y, 2 * (x + LANES), 2, nearest_code(sums[1], 65535.0f));
    }
}

kernel void scale_columns(global const uchar *restrict source, Planes in,
                          global uchar *restrict target, Planes out, Filters filters,
                          global const int *restrict starts, global const float *restrict weights) {
    const Plane from = OWN(in), to = OWN(out);
    const Filter filter = OWN(filters);
    const int y = get_global_id(1), component = get_global_id(2);
    if (y >= to.height) return;
    global const uchar *row = row_of(source, from, starts[filter.starts + y]);
    weights += filter.weights + y * filter.taps;
    if (component == 0) scale_row(row, from, IN_0, target, to, y, weights, filter.taps);
    else if (component == 1) scale_row(row, from, IN_1, target, to, y, weights, filter.taps);
    else scale_row(row, from, IN_2, target, to, y, weights, filter.taps);
}

#if CPU
// Sums each vector's neighbouring lanes, and joins the results.
INLINE float16 fold(float16 a, float16 b) {
    return (float16)(a.even, b.even) + (float16)(a.odd, b.odd);
}
#endif

// Filters are padded with zeros to whole groups of eight taps and whole vectors of outputs, and
// the rows to what those reach. Their weights lie vector by vector, group by group, lane by lane.
kernel void scale_rows(global const uchar *restrict source, Planes in,
                       global uchar *restrict target, Planes out, Filters filters,
                       global const int *restrict starts, global const float *restrict weights) {
    const Plane from = OWN(in), to = OWN(out);
    const Filter filter = OWN(filters);
    const int y = get_global_id(1);
    if (y >= to.height) return;
    global const ushort *row = (global const ushort *)row_of(source, from, y);
    for (int x = LANES * get_global_id(0); x < to.width; x += LANES * get_global_size(0)) {
        global const int *start = starts + filter.starts + x;
        global const float *group = weights + filter.weights + x * filter.taps;
        floats sum = 0.0f;
        for (int i = 0; i < filter.taps; i += 8, group += 8 * LANES) {
#if CPU
            typedef ushort8 ANYWHERE eight;
#define TAPS(n) *(global const eight *)(row + start[n] + i)
#define TWO(n) \
    (CONVERT((ushort16)(TAPS(n), TAPS(n + 1)), float) * ((global const float16 *)group)[(n) / 2])
#define EIGHT(n) fold(fold(TWO(n), TWO(n + 2)), fold(TWO(n + 4), TWO(n + 6)))
            sum += fold(EIGHT(0), EIGHT(8));
#else
#define HALF(n, h) \
    dot(convert_float4(vload4(h, row + start[n] + i)), ((global const float4 *)group)[2 * (n) + h])
#define ONE(n) (HALF(n, 0) + HALF(n, 1))
            sum += (floats)(EACH_LANE(ONE));
#endif
        }
        store(target, to, y, 2 * x, 2, nearest_code(sum, 65535.0f));
    }
}
