// Resamples each component of the source into a plane of 16 bits. A work group makes one row: first
// down the columns, into a line of the source's width that never leaves the chip, and then along that.

// One component's filter: for each output sample, the first input sample and `taps` weights.
// Both lie in one buffer of tables, from these words on.
typedef struct { int starts, weights, taps; } Filter;
typedef struct { Filter first, second, third; } Filters;

// Every device rounds its samples alike: at the edge of the gamut, the least difference in one can
// move the output by several codes.
typedef union {
    LINE_SAMPLE samples[LINE_LENGTH + TAPS_ARE_NEAR * RUN];
    WIDE(LINE_SAMPLE) vectors[LINE_LENGTH / LANES];
} Line;

// RUN samples of `line`. `row` is the first of the filter's input rows.
INLINE void down_run(Row row, int stride, int x, global const float *weights, int taps, bool inside,
                     ON_CHIP Line *line) {
    floats left = 0.0f, right = 0.0f;
    for (int i = 0; i < taps; i++, row.start += stride) {
        left += weights[i] * load(row, x, 0, 1, inside);
        right += weights[i] * load(row, x + LANES, 0, 1, inside);
    }
    will_read(row.start + x * row.step);
    will_read(row.start + stride + x * row.step);
    line->vectors[x / LANES] = CONVERT(nearest_code(left, 65535.0f), LINE_SAMPLE);
    line->vectors[x / LANES + 1] = CONVERT(nearest_code(right, 65535.0f), LINE_SAMPLE);
}

INLINE void down_columns(global const uchar *source, Component component, int n, int first_row,
                         global const float *weights, int taps, ON_CHIP Line *line) {
    const Row row = row_of(source, component, SOURCE, n, first_row);
    for (int x = RUN * get_local_id(0); x < row.width; x += RUN * GROUP) {
        if (x + RUN <= row.width) down_run(row, component.stride, x, weights, taps, true, line);
        else down_run(row, component.stride, x, weights, taps, false, line);
    }
}

INLINE void resample(int share, ON_CHIP Line *line, global const uchar *restrict source, Image in,
                     global uchar *restrict scaled, Image out, Filters vertical, Filters horizontal,
                     global const int *restrict tables) {
    global const float *weights = (global const float *)tables;
    FOR_ROWS(row, share, out.first.height + 2 * out.second.height) {
        // The other two components take turns, as they often share their source's rows.
        const int later = row - out.first.height;
        const int n = later < 0 ? 0 : 1 + later % 2, y = later < 0 ? row : later / 2;
        const Component from = NTH(in, n), to = NTH(out, n);
        const Filter down = NTH(vertical, n), along = NTH(horizontal, n);

        const int first = tables[down.starts + y];
        global const float *own = weights + down.weights + y * down.taps;
        if (n == 0) down_columns(source, from, 0, first, own, down.taps, line);
        else if (n == 1) down_columns(source, from, 1, first, own, down.taps, line);
        else down_columns(source, from, 2, first, own, down.taps, line);
        SYNC();

        for (int x = LANES * get_local_id(0); x < to.width; x += LANES * GROUP) {
            const floats sums = weighted_sums(line->samples, tables + along.starts + x,
                                              weights + along.weights, along.taps, x, to.width);
            global uchar *start = scaled + to.offset + (long)y * to.stride + 2 * x;
            will_write(start + 2 * to.stride);
            store(start, 2, nearest_code(sums, 65535.0f));
        }
    }
}
