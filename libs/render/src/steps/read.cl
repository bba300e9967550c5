// Fills a block's pixels from the picture, which lies at `place` in the target.

// The two pixels before a block take the first two lanes. The picture's chroma is not subsampled
// across, or it would need no filter.
INLINE floats column_before(global const uchar *frame, Image image, int n, int x, int y) {
    floats even[2], odd[2];
    UNROLLED for (int lower = 0; lower < 2; lower++)
        load_component(frame, image, PICTURE, n, x - 2, y, lower, false, &even[lower], &odd[lower]);
    return (floats)(odd[0].s0, BUT_LAST(((floats)odd[1].s0)));
}

INLINE void read_picture(Block *block, global const uchar *restrict frame, Image image, Area place) {
    const int x = block->x - (IS_MOVED ? place.left : 0), y = block->y - (IS_MOVED ? place.top : 0);
    Color *c = block->pixels;
#if IS_TILED
    load_from_tile(block, 0, &c[TOP_EVEN], &c[TOP_ODD]);
    load_from_tile(block, 1, &c[BOTTOM_EVEN], &c[BOTTOM_ODD]);
#else
    if (!PICTURE.turned) UNROLLED for (int ahead = 2; ahead < 4; ahead++)
        will_read(row_of(frame, image.first, PICTURE, 0, y + ahead).start + x * PICTURE.first.pitch);
    if ((!IS_MOVED || x >= 0) && x + RUN <= image.first.width) {
        load_pixels(frame, image, PICTURE, x, y, 0, true, &c[TOP_EVEN], &c[TOP_ODD]);
        load_pixels(frame, image, PICTURE, x, y, 1, true, &c[BOTTOM_EVEN], &c[BOTTOM_ODD]);
    } else {
        load_pixels(frame, image, PICTURE, x, y, 0, false, &c[TOP_EVEN], &c[TOP_ODD]);
        load_pixels(frame, image, PICTURE, x, y, 1, false, &c[BOTTOM_EVEN], &c[BOTTOM_ODD]);
    }
#endif
#if FILTERS_CHROMA
#define COLUMN_BEFORE(n) column_before(frame, image, n, x, y)
    c[BEFORE] = (Color){COLUMN_BEFORE(0), COLUMN_BEFORE(1), COLUMN_BEFORE(2)};
#endif
}
