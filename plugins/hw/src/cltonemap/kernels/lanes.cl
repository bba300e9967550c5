// Vectors of LANES values. The kernels are written on these, so that a CPU gets whole SIMD
// registers and a GPU gets wide loads, without relying on a compiler to find either.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define WIDE(name) JOIN(name, LANES)
#define INLINE static inline __attribute__((always_inline))

typedef WIDE(float) floats;
typedef WIDE(int) ints;
typedef WIDE(uint) uints;
typedef WIDE(ushort) ushorts;
typedef WIDE(uchar) uchars;
typedef WIDE(ulong) ulongs;

// A work item's block is two rows of RUN pixels: one vector for the even columns, one for the odd.
#define RUN (2 * LANES)

// Runs the block that follows for one share of `count` rows. See `Processor::shares`.
#if CPU
#define FOR_ROWS(n, share, count) \
    for (int n = (share) * (count) / BANDS; n < ((share) + 1) * (count) / BANDS; n++)
#else
#define FOR_ROWS(n, share, count) const int n = (share);
#endif

// Memory that a work group shares, and the wait for what its other items wrote there.
#if GROUP > 1
#define ON_CHIP local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define ON_CHIP
#define SYNC()
#endif

#define FOUR(each, n) each(n), each(n + 1), each(n + 2), each(n + 3)
#if LANES == 4
#define EACH_LANE(each) FOUR(each, 0)
#define BUT_FIRST(v) v.s123
#define BUT_LAST(v) v.s012
#else
#define EACH_LANE(each) FOUR(each, 0), FOUR(each, 4), FOUR(each, 8), FOUR(each, 12)
#define BUT_FIRST(v) v.s12345678, v.s9abc, v.sdef
#define BUT_LAST(v) v.s01234567, v.s89ab, v.scde
#endif

#if CPU
// The compiler's own operations become single vector instructions, whatever the driver's library.
#define CONVERT(v, type) __builtin_convertvector(v, WIDE(type))
#define ANYWHERE __attribute__((aligned(1)))
#define LANE(v, n) v[n]
#define LESSER(a, b) (a < b ? a : b)
#define GREATER(a, b) (a > b ? a : b)
#else
#define CONVERT(v, type) JOIN(convert_, WIDE(type))(v)
#define ANYWHERE
#define LANE(v, n) (n == 0 ? v.s0 : n == 1 ? v.s1 : n == 2 ? v.s2 : v.s3)
#define LESSER min
#define GREATER max
#endif

INLINE floats lesser(floats a, floats b) { return LESSER(a, b); }
INLINE floats greater(floats a, floats b) { return GREATER(a, b); }

#ifdef __NV_CL_C_VERSION
// NVIDIA's `native_` functions take three more instructions each to handle subnormal numbers.
INLINE float root_of(float x) { asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE float reciprocal_of(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#elif CPU
#define root_of __builtin_sqrtf
#define reciprocal_of(x) (1.0f / (x))
#else
#define root_of native_sqrt
#define reciprocal_of native_recip
#endif

#define ROOT(n) root_of(LANE(x, n))
#define RECIPROCAL(n) reciprocal_of(LANE(x, n))
INLINE floats root(floats x) { return (floats)(EACH_LANE(ROOT)); }
INLINE floats reciprocal(floats x) { return (floats)(EACH_LANE(RECIPROCAL)); }

// Good to 13 bits.
INLINE floats fourth_root(floats x) {
#if CPU && defined(__AVX512F__)
    // Exact roots all queue for the one divider.
    return __builtin_ia32_rsqrt14ps512_mask(__builtin_ia32_rsqrt14ps512_mask(x, x, -1), x, -1);
#else
    return root(root(x));
#endif
}

// Not a number becomes `low`.
INLINE floats within(floats x, float low, float high) { return lesser(greater(x, low), high); }

// Rounds to a code of up to 16 bits. Adding 2^23 leaves the nearest integer in the low bits.
INLINE uints nearest_code(floats x, float max_code) {
    return JOIN(as_, WIDE(uint))(within(x, 0.0f, max_code) + 0x1p23f) & 0xffffu;
}
