// The shape of the kernels for a CPU whose driver compiles with clang: few work items, which loop
// over whole rows with vectors of 16 lanes, which are the faster on AVX2 too.
// gpu.cl defines the same names.

#define FOR_RUNS(x, width) for (int x = 0; x < (width); x += RUN)
#define FOR_ROWS(n, share, count) \
    for (int n = (share) * (count) / BANDS; n < ((share) + 1) * (count) / BANDS; n++)
// Inlined into the loop over rows, the deinterlacer runs short of registers.
#define ROWS_FUNCTION static __attribute__((noinline))

// A work group is one item.
#define ON_CHIP
#define SYNC()
#define SYNC_GLOBAL()

// The compiler's own operations become single vector instructions, whatever the driver's library.
#define CONVERT(v, type) __builtin_convertvector(v, WIDE(type))
#define LANE(v, n) v[n]
// Written out lane by lane, the loads would take several times as long to compile.
#define GATHERED(type, each) ({ type all; for (int n = 0; n < LANES; n++) all[n] = each(n); all; })
#define ANYWHERE __attribute__((aligned(1)))
// Rows are too short for the processor to foresee the next ones by itself.
#define will_read(address) __builtin_prefetch((void *)(size_t)(address))
#define will_write(address) __builtin_prefetch((void *)(size_t)(address), 1)

#define CLAMPS_TO_ONE_FREELY 0
INLINE floats lesser(floats a, floats b) { return a < b ? a : b; }
INLINE floats greater(floats a, floats b) { return a > b ? a : b; }

#define ROOT(n) __builtin_sqrtf(x[n])
INLINE floats root(floats x) { return (floats)(EACH_LANE(ROOT)); }
INLINE floats reciprocal(floats x) { return 1.0f / x; }

// Good to 13 bits. Exact roots all queue for the one divider.
INLINE floats fourth_root(floats x) {
#ifdef __AVX512F__
    return __builtin_ia32_rsqrt14ps512_mask(__builtin_ia32_rsqrt14ps512_mask(x, x, -1), x, -1);
#else
    return root(root(x));
#endif
}

// The drivers' own functions mind every special case, and take five times as long. These are for
// ordinary positive numbers, and as exact as a float.
INLINE floats binary_log(floats x) {
    const ints exponent = (as_ints(x) - as_int(M_SQRT1_2_F)) >> 23;
    const floats near_one = as_floats(as_ints(x) - (exponent << 23));
    // The series of the inverse hyperbolic tangent.
    const floats t = (near_one - 1.0f) / (near_one + 1.0f), s = t * t;
    const floats series = 1.0f + s * (1.0f / 3 + s * (1.0f / 5 + s * (1.0f / 7)));
    return CONVERT(exponent, float) + 2.0f * M_LOG2E_F * t * series;
}

INLINE floats two_to_the(floats x) {
    x = greater(x, -126.0f);
    // Adding this leaves the nearest integer in the low bits.
    const floats rounded = x + 0x1.8p23f, f = (x - (rounded - 0x1.8p23f)) * M_LN2_F;
    const floats series =
        1.0f + f * (1.0f + f * (1.0f / 2 + f * (1.0f / 6 + f * (1.0f / 24 + f * (1.0f / 120 + f * (1.0f / 720))))));
    return as_floats(as_ints(series) + (as_ints(rounded) << 23));
}

// A gather instruction holds up the vector unit, so scalar ones copy the entries, beside other
// vectors' work. `volatile` keeps it so.
INLINE void look_up(global const float2 *restrict table, const uints index[VECTORS],
                    floats first[VECTORS], floats second[VECTORS]) {
    volatile union { uints all; uint each[LANES]; } wanted[VECTORS];
    volatile union { floats halves[2]; ulong each[LANES]; } found[VECTORS];
    EACH_VECTOR(i) wanted[i].all = index[i];
    EACH_VECTOR(i) UNROLLED for (int n = 0; n < LANES; n++)
        found[i].each[n] = ((global const ulong *)table)[wanted[i].each[n]];
    EACH_VECTOR(i) {
        const floats a = found[i].halves[0], b = found[i].halves[1];
        first[i] = (floats)(a.even, b.even), second[i] = (floats)(a.odd, b.odd);
    }
}

#define LINE_SAMPLE float

#if TAPS_ARE_NEAR
// One tap of all the outputs of a vector lies within two vectors, from which it is picked. The
// weights lie vector by vector, and then tap by tap.
INLINE floats weighted_sums(const float *line, global const int *start, global const float *weights,
                            int taps, int x, int outputs) {
    typedef floats ANYWHERE stored_floats;
    const ints place = *(global const ints *)start - start[0];
    global const floats *tap = (global const floats *)(weights + x * taps);
    floats sum = 0.0f;
    for (int i = 0; i < taps; i++) {
        const stored_floats *near = (const stored_floats *)(line + start[0] + i);
#ifdef __AVX512F__
        sum += tap[i] * __builtin_ia32_vpermi2varps512(near[0], place, near[1]);
#else
        sum += tap[i] * (place < LANES ? __builtin_shufflevector(near[0], place) : __builtin_shufflevector(near[1], place));
#endif
    }
    return sum;
}
#else
// Sums each vector's neighbouring lanes, and joins the results.
INLINE floats fold(floats a, floats b) { return (floats)(a.even, b.even) + (floats)(a.odd, b.odd); }

// In place of gathering, this loads eight neighbouring taps at once. The weights lie vector by
// vector, then eight taps by eight, then lane by lane.
INLINE floats weighted_sums(const float *line, global const int *start, global const float *weights,
                            int taps, int x, int outputs) {
    typedef float8 ANYWHERE eight;
    global const floats *group = (global const floats *)(weights + x * taps);
    floats sum = 0.0f;
    for (int i = 0; i < taps; i += 8, group += 8) {
#define TAPS(n) *(const eight *)(line + start[n] + i)
#define PRODUCTS(k) ((floats)(TAPS(2 * (k)), TAPS(2 * (k) + 1)) * group[k])
#define HALF(k) fold(fold(PRODUCTS(k), PRODUCTS(k + 1)), fold(PRODUCTS(k + 2), PRODUCTS(k + 3)))
        sum += fold(HALF(0), HALF(4));
    }
    return sum;
}
#endif
