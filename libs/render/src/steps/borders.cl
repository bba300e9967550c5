// Blackens what lies outside the picture.

INLINE void fill_borders(Block *block, Area place, Weights black) {
    const bool is_shown = touches(block, place);
    EACH_SAMPLE(i) {
        const floats code = CHANNEL(black, component_of(i));
        const ints x = block->x + column_of(i) + 2 * LANE_NUMBERS - place.left;
        const int y = block->y + line_of(i) - place.top;
        if (!is_shown || y < 0 || y >= place.height) block->samples[i] = code;
        else block->samples[i] = (x >= 0) & (x < place.width) ? block->samples[i] : code;
    }
}
