// Makes a block's samples of its pixels.

INLINE Color halfway(Color a, Color b) {
    return (Color){(a.r + b.r) * 0.5f, (a.g + b.g) * 0.5f, (a.b + b.b) * 0.5f};
}

// The colour at the site of each chroma sample.
INLINE Color subsampled(const Color c[VECTORS]) {
#define DOWN(top, bottom) (OUT_TOP_SITED ? top : halfway(top, bottom))
    const Color even = DOWN(c[TOP_EVEN], c[BOTTOM_EVEN]), odd = DOWN(c[TOP_ODD], c[BOTTOM_ODD]);
#if FILTERS_CHROMA
#define FIRST(both) (OUT_TOP_SITED ? both.s0 : (both.s0 + both.s1) * 0.5f)
#define LEFT(k) (floats)(FIRST(c[BEFORE].k), BUT_LAST(odd.k))
    return halfway(even, halfway((Color){LEFT(r), LEFT(g), LEFT(b)}, odd));
#else
    // Chroma that was subsampled before needs no filter, and would only lose sharpness by one.
    return OUT_LEFT_SITED ? even : halfway(even, odd);
#endif
}

INLINE void take_samples(Block *block, Affine to_codes) {
    const Color chroma = subsampled(block->pixels);
    EACH_SAMPLE(i) {
        const Weights weights = CHANNEL(to_codes, component_of(i));
        block->samples[i] = shifted(weights, is_subsampled(i) ? chroma : block->pixels[i % 4]);
    }
}
