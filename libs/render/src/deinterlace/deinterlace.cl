// Makes a whole frame of a field, by filling in the rows that it lacks. The tests have the same in
// plain Rust.
//
// The method is motion-adaptive, with Weston's idea that the neighbouring fields may lend a missing
// row its fine vertical detail, but not its brightness. The constants are fitted for the least error
// on progressive clips that were interlaced.

// The samples around a missing one. Rows are counted from it, and fields from its own.
typedef struct {
    floats above, below;                  // rows -1 and 1
    floats outer;                         // the sum of rows -3 and 3
    floats earlier_above, earlier_below;  // field -2
    floats later_above, later_below;      // field 2
    floats before, after;                 // row 0 of fields -1 and 1
    floats two_above, two_below;          // the means of rows -2 and 2 over those two fields
    floats four_away;                     // the same for rows -4 and 4, added up
} Neighbours;

// What is known at the ends of a stream, where some fields stand in for others.
typedef struct {
    int is_bottom;
    float trust;        // in the other fields' detail: 0 if they lie on one side only
    float least_reach;  // infinite if motion cannot be told
} Moment;

INLINE floats distance_of(floats a, floats b) { return as_floats(as_uints(a - b) & 0x7fffffffu); }

INLINE floats missing(Neighbours n, Moment moment) {
    const floats woven = 0.5f * (n.before + n.after), between = 0.5f * (n.above + n.below);
    const floats since = distance_of(n.earlier_above, n.above) + distance_of(n.earlier_below, n.below);
    const floats until = distance_of(n.later_above, n.above) + distance_of(n.later_below, n.below);
    const floats motion = greater(distance_of(n.before, n.after), 0.5f * greater(since, until));

    // The other fields count for more, the more detail there is for the motion.
    const floats fine = 2.0f * woven - n.two_above - n.two_below, coarse = 2.0f * woven - n.four_away;
    const floats detail = distance_of(n.above, n.below) + DETAIL_IN_FINE * distance_of(fine, 0.0f);
    const floats share = detail * reciprocal(detail + DETAIL_FOR_MOTION * motion + 1e-3f);

    // Weaving makes a comb if its row lies beyond both of its neighbours, and so does the next one.
    const floats over_above = woven - n.above, over_below = woven - n.below;
    const floats next_above = n.two_above - n.above, next_below = n.two_below - n.below;
    const floats bright = lesser(lesser(over_above, over_below), greater(next_above, next_below));
    const floats dark = greater(greater(over_above, over_below), lesser(next_above, next_below));
    const floats comb = lesser(greater(COMB_REACH * greater(bright, -dark), 0.0f), COMB_LIMIT * motion);
    const floats reach = MOTION_REACH * motion + comb + moment.least_reach;

    const floats lent = FINE * fine + COARSE * coarse + WOVEN * (woven - between);
    const floats estimate = between + CUBIC * (2.0f * between - n.outer)
                            + moment.trust * (FINE_AT_LEAST * fine + share * lent);

    // Where nothing moves, this is the other fields' own sample.
    return lesser(greater(estimate, woven - reach), woven + reach);
}

// Where the rows of each plane lie.
typedef struct { int4 offset, stride; } Planes;
// The samples in a row of each plane of the frame, its rows, and its pairs of rows with those of the
// planes before it.
typedef struct { int4 width, height, pairs; } Sizes;

typedef struct {
    global const uchar *start;
    int stride;
} Field;

#define IN_PLANE(four) (plane == 0 ? four.s0 : plane == 1 ? four.s1 : plane == 2 ? four.s2 : four.s3)

// The rows around a missing one: for each of the five fields, those that it has of rows -4 to 4.
typedef struct { global const uchar *starts[5][9]; } Around;

// Beyond the edge, the field's nearest.
INLINE Around rows_around(const Field fields[5], int y, int height) {
    Around around;
    UNROLLED for (int n = 0; n < 5; n++) UNROLLED for (int row = 0; row < 9; row++) {
        const int wanted = y + row - 4, nearest = nearest_within(wanted >> 1, (height + 1 - (wanted & 1)) / 2);
        around.starts[n][row] = fields[n].start + (long)nearest * fields[n].stride;
    }
    return around;
}

// Those of the samples at x + phase + 2 * lane.
INLINE Neighbours neighbours_of(const Around *around, int x, int phase, int width, bool inside) {
    const Packing packing = {0, BYTES, BYTES};
#define ROW(field, row) (Row){around->starts[2 + field][4 + row], BYTES, width, packing, 0, WIDEST_WORD}
#define AT(field, row) load(ROW(field, row), x, phase, 2, inside)
#define MEAN(row) 0.5f * (AT(-1, row) + AT(1, row))
    return (Neighbours){AT(0, -1), AT(0, 1), AT(0, -3) + AT(0, 3), AT(-2, -1), AT(-2, 1), AT(2, -1),
                        AT(2, 1), AT(-1, 0), AT(1, 0), MEAN(-2), MEAN(2), MEAN(-4) + MEAN(4)};
}

INLINE void store_run(global uchar *row, int x, floats even, floats odd) {
#define STORED(number) nearest_code(number * (1.0f / (1 << SHIFT)), MAX_CODE) << SHIFT
    store(row + x * BYTES, 2 * BYTES, STORED(even) | STORED(odd) << 8 * BYTES);
}

ROWS_FUNCTION void fill_rows(const Field fields[5], Moment moment, global uchar *target, int stride,
                             int pair, int width, int height) {
    const int kept = 2 * pair + moment.is_bottom, lacking = kept ^ 1;
    const Around around = rows_around(fields, lacking, height);
    FOR_RUNS(x, width) {
        UNROLLED for (int n = 0; n < 5; n++)
            will_read(around.starts[n][n % 2 ? 8 : n == 2 ? 7 : 5] + fields[n].stride + x * BYTES);
        will_write(target + (long)(2 * pair + 2) * stride + x * BYTES);
        will_write(target + (long)(2 * pair + 3) * stride + x * BYTES);
        Neighbours even, odd;
        // A GPU's rows are padded to whole vectors.
        if (PADDED || x + RUN <= width)
            even = neighbours_of(&around, x, 0, width, true), odd = neighbours_of(&around, x, 1, width, true);
        else
            even = neighbours_of(&around, x, 0, width, false), odd = neighbours_of(&around, x, 1, width, false);
        if (lacking < height)
            store_run(target + (long)lacking * stride, x, missing(even, moment), missing(odd, moment));
        if (kept < height)
            store_run(target + (long)kept * stride, x, moment.is_bottom ? even.below : even.above,
                      moment.is_bottom ? odd.below : odd.above);
    }
}

#define SOURCE(n) global const uchar *restrict source##n, Planes planes##n

// Launches bound the rate, so one makes the frames of two fields that follow each other: the first
// of sources 0 to 4, and the second of sources 1 to 5.
kernel void deinterlace(Sizes sizes, int count, SOURCE(0), SOURCE(1), SOURCE(2), SOURCE(3), SOURCE(4),
                        SOURCE(5), global uchar *first, Moment first_moment, global uchar *second,
                        Moment second_moment, Planes out) {
    FOR_ROWS(n, (int)get_global_id(1), count * sizes.pairs.s3) {
        // The two frames take turns, as they read nearly the same rows.
        const int is_second = count == 2 && n % 2, row = count == 2 ? n / 2 : n;
        if (row >= sizes.pairs.s3) return;
        const int plane = (row >= sizes.pairs.s0) + (row >= sizes.pairs.s1) + (row >= sizes.pairs.s2);
        const int4 pairs_before = (int4)(0, sizes.pairs.s012);
#define OWN(n) (Field){source##n + (uint)IN_PLANE(planes##n.offset), IN_PLANE(planes##n.stride)}
#define FIELD(n, next) is_second ? OWN(next) : OWN(n)
        const Field fields[5] = {FIELD(0, 1), FIELD(1, 2), FIELD(2, 3), FIELD(3, 4), FIELD(4, 5)};
        fill_rows(fields, is_second ? second_moment : first_moment,
                  (is_second ? second : first) + (uint)IN_PLANE(out.offset), IN_PLANE(out.stride),
                  row - IN_PLANE(pairs_before), IN_PLANE(sizes.width), IN_PLANE(sizes.height));
    }
}
