// The piece of the target that a work item draws: two rows of RUN pixels.

// Its samples are the target's codes, not yet rounded. Each vector of pixels has one for each
// component, or just for luma, and then the two of chroma follow.
enum { SAMPLES = OUT_SUBSAMPLED ? 6 : 12 };
#define EACH_SAMPLE(i) UNROLLED for (int i = 0; i < SAMPLES; i++)

INLINE bool is_subsampled(int sample) { return OUT_SUBSAMPLED && sample >= 4; }
INLINE int component_of(int sample) { return is_subsampled(sample) ? sample - 3 : sample / 4; }
// The place in the block of the first pixel that a sample's first lane covers.
INLINE int column_of(int sample) { return is_subsampled(sample) ? 0 : sample % 2; }
INLINE int line_of(int sample) { return is_subsampled(sample) ? 0 : sample / 2 % 2; }

INLINE int sample_for(int component, int column, int line) {
    return OUT_SUBSAMPLED && component > 0 ? 3 + component : 4 * component + 2 * line + column;
}

typedef struct {
    int x, y;
    const void *tile;  // of tile.cl
    Color pixels[VECTORS];
    floats samples[SAMPLES];
} Block;

// A part of the target.
typedef struct { int left, top, width, height; } Area;

INLINE bool touches(const Block *block, Area area) {
    return block->x + RUN > area.left && block->x < area.left + area.width
           && block->y + 2 > area.top && block->y < area.top + area.height;
}
