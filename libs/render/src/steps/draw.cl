// The kernel that takes each block of the target through the steps. The host lists those in STEPS,
// with what they need in PARAMETERS and ARGUMENTS.

// A strip is the STRIP rows that are drawn together, column by column of blocks.
INLINE void draw_strip(int top, int2 size, PARAMETERS) {
    if (top >= size.y) return;
    FOR_RUNS(x, size.x) {
        Block block;
        block.x = x, block.y = top;
        BEFORE_COLUMN
        // Counted from zero, a GPU's one round is seen not to be a loop, which would tie up registers.
        for (int line = 0; line < STRIP && top + line < size.y; line += 2) {
            block.y = top + line;
            STEPS
        }
    }
}

kernel void draw(int2 size, PARAMETERS) {
    FOR_ROWS(strip, (int)get_global_id(1), (size.y + STRIP - 1) / STRIP) {
        draw_strip(STRIP * strip, size, ARGUMENTS);
    }
}
