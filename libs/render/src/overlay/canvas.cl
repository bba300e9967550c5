// The overlays of a frame, composed ahead of time in the target's own codes.
//
// The canvas covers only some areas, which share no rows and start on a block. For each sample of
// each of their blocks it has one word a lane: the opacity in its high half, and in its low half
// the code by that opacity.

typedef struct { Area area; int start; } Strip;
typedef struct { Strip first, second, third; } Strips;

INLINE int canvas_index(const Block *block, Strip strip, int sample) {
    const int pair = (block->y - strip.area.top) / 2, lane = (block->x - strip.area.left) / 2;
    return (strip.start + (pair * SAMPLES + sample) * (strip.area.width / 2) + lane) / LANES;
}

INLINE floats opacity_in(uints word) { return CONVERT(as_ints(word >> 16), float) * (1.0f / 65535); }

INLINE floats code_in(uints word) {
    return CONVERT(as_ints(word & 0xffffu), float) * (MAX_CODE / 65535);
}
