// Lays the overlays over a block's samples.

INLINE void blend_overlays(Block *block, global const uints *restrict canvas, Strips strips) {
    const int n = block->y < strips.second.area.top ? 0 : block->y < strips.third.area.top ? 1 : 2;
    const Strip strip = NTH(strips, n);
    if (!touches(block, strip.area)) return;
    EACH_SAMPLE(i) {
        const uints word = canvas[canvas_index(block, strip, i)];
        block->samples[i] = block->samples[i] * (1.0f - opacity_in(word)) + code_in(word);
    }
}
