// Vectors of LANES values. The kernels are written on these, so that a CPU gets whole SIMD
// registers and a GPU gets wide loads, without relying on a compiler to find either.
// What differs between the two is in cpu.cl and gpu.cl, one of which follows.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define WIDE(name) JOIN(name, LANES)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")

typedef WIDE(float) floats;
typedef WIDE(int) ints;
typedef WIDE(uint) uints;
typedef WIDE(ushort) ushorts;
typedef WIDE(uchar) uchars;
typedef WIDE(ulong) ulongs;

#define as_floats JOIN(as_, WIDE(float))
#define as_ints JOIN(as_, WIDE(int))
#define as_uints JOIN(as_, WIDE(uint))

// The pixels of a row that two vectors hold.
#define RUN (2 * LANES)

#define FOUR(each, n) each(n), each(n + 1), each(n + 2), each(n + 3)
#if LANES == 4
#define EACH_LANE(each) FOUR(each, 0)
#define BUT_FIRST(v) v.s123
#define BUT_LAST(v) v.s012
#define REVERSED(v) v.s3210
#else
#define EACH_LANE(each) FOUR(each, 0), FOUR(each, 4), FOUR(each, 8), FOUR(each, 12)
#define BUT_FIRST(v) v.s12345678, v.s9abc, v.sdef
#define BUT_LAST(v) v.s01234567, v.s89ab, v.scde
#define REVERSED(v) v.sfedcba9876543210
#endif

#define ITSELF(n) (n)
#define LANE_NUMBERS ((ints)(EACH_LANE(ITSELF)))

// A work item draws a block of two rows of RUN pixels, held in these vectors. BEFORE has the two
// pixels to their left, where chroma is filtered.
#ifndef FILTERS_CHROMA
#define FILTERS_CHROMA 0
#endif
enum { TOP_EVEN, TOP_ODD, BOTTOM_EVEN, BOTTOM_ODD, BEFORE, VECTORS = BEFORE + FILTERS_CHROMA };

// Each stage is done for all vectors before the next, so that a CPU has independent work in reach
// while it waits for a result. That nearly halves its time.
#define EACH_VECTOR(i) UNROLLED for (int i = 0; i < VECTORS; i++)
