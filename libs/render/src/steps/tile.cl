// A CPU gathers samples slowly. So it copies a turned picture to its stack, upright and one tile at a
// time, and the blocks of a strip read that as they would any picture.

// The tile's first pixel lies here in its planes, which leaves room for the chroma around it.
enum { TILE_LEFT = RUN, TILE_TOP = 2 };
typedef struct { ushort planes[3][TILE_TOP + STRIP + LANES][TILE_LEFT + RUN]; } __attribute__((aligned(64))) Tile;

INLINE void transpose(uints rows[LANES]) {
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        uints dealt[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            const uints a = rows[2 * i], b = rows[2 * i + 1];
            dealt[i] = (uints)(a.even, b.even), dealt[LANES / 2 + i] = (uints)(a.odd, b.odd);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = dealt[i];
    }
}

// The samples of component `n` in column x, from row y on.
INLINE uints along_column(global const uchar *frame, Image image, int n, int x, int y, bool inside) {
    const Component own = NTH(image, n), as_stored = {own.offset, own.stride, own.height, own.width};
    Format format = PICTURE;
    format.turned = false;
    const Row row = row_of(frame, as_stored, format, n, x);
    will_read(row.start + y * row.step + (RUN >> row.packing.half_x) * (long)own.stride);
    return as_uints(CONVERT(load(row, y, 0, 1, inside), int));
}

// Copies the samples of component `n` for the tile whose first pixel is at x and y of the picture.
INLINE void turn_component(Tile *tile, global const uchar *frame, Image image, int n, int x, int y) {
    const int half_x = NTH(PICTURE, n).half_x, half_y = NTH(PICTURE, n).half_y;
    const int columns = (RUN >> half_x) + 2 * half_x, rows = (STRIP >> half_y) + 2 * half_y;
    const int left = (x >> half_x) - half_x, top = (y >> half_y) - half_y;

    for (int row = 0; row < rows; row += LANES) {
        const bool inside = top + row >= 0 && top + row + LANES <= NTH(image, n).height;
        uints pairs[LANES] = {0};
#define PAIR(inside) (along_column(frame, image, n, left + 2 * i, top + row, inside) | along_column(frame, image, n, left + 2 * i + 1, top + row, inside) << 16)
        if (inside) for (int i = 0; i < columns / 2; i++) pairs[i] = PAIR(true);
        else for (int i = 0; i < columns / 2; i++) pairs[i] = PAIR(false);
        transpose(pairs);
        UNROLLED for (int i = 0; i < LANES; i++)
            *(stored_uints *)&tile->planes[n][(TILE_TOP >> half_y) - half_y + row + i][(TILE_LEFT >> half_x) - half_x] = pairs[i];
    }
}

INLINE void turn_tile(Block *block, Tile *tile, global const uchar *frame, Image image, Area place) {
    UNROLLED for (int n = 0; n < 3; n++) turn_component(tile, frame, image, n, block->x - place.left, block->y - place.top);
    block->tile = tile;
}

INLINE void load_from_tile(const Block *block, int lower, Color *even, Color *odd) {
    const Tile *tile = block->tile;
#define PACKING(n) {n, 2, 2, 0, NTH(PICTURE, n).half_x, NTH(PICTURE, n).half_y}
#define PLANE(n) {n * sizeof tile->planes[0], sizeof tile->planes[0][0], INT_MAX, INT_MAX}
    const Format format = {PACKING(0), PACKING(1), PACKING(2), false, 8, PICTURE.chroma_x, PICTURE.chroma_y, PICTURE.chroma_step};
    // A CPU has only one kind of memory.
    load_pixels((global const uchar *)(size_t)tile, (Image){PLANE(0), PLANE(1), PLANE(2)}, format, TILE_LEFT,
                TILE_TOP + block->y % STRIP, lower, true, even, odd);
}
