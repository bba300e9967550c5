// The kernel that takes each block of the target through the steps. The host lists those in STEPS,
// with what they need in PARAMETERS and ARGUMENTS.

ROWS_FUNCTION void draw_rows(int y, int2 size, PARAMETERS) {
    if (y >= size.y) return;
    FOR_RUNS(x, size.x) {
        Block block;
        block.x = x, block.y = y;
        STEPS
    }
}

kernel void draw(int2 size, PARAMETERS) {
    FOR_ROWS(pair, (int)get_global_id(1), (size.y + 1) / 2) {
        draw_rows(2 * pair, size, ARGUMENTS);
    }
}
