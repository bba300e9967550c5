// The kernel that takes each block of the target through the steps. The host lists those in STEPS,
// with what they need in PARAMETERS and ARGUMENTS.

// A strip is the STRIP rows that are drawn together, column by column of blocks.
ROWS_FUNCTION void draw_strip(int top, int2 size, PARAMETERS) {
    if (top >= size.y) return;
    FOR_RUNS(x, size.x) {
        Block block;
        block.x = x, block.y = top;
        BEFORE_COLUMN
        do {
            STEPS
            block.y += 2;
        } while (block.y - top < STRIP && block.y < size.y);
    }
}

kernel void draw(int2 size, PARAMETERS) {
    FOR_ROWS(strip, (int)get_global_id(1), (size.y + STRIP - 1) / STRIP) {
        draw_strip(STRIP * strip, size, ARGUMENTS);
    }
}
