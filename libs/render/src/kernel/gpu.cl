// The shape of the kernels for any device but a known CPU: many work items with short vectors, in
// standard OpenCL C 1.2. cpu.cl defines the same names.

// The runs of a row, and the rows of a share, that this work item takes: one of each. Saying so
// frees the registers that a loop would tie up.
#define FOR_RUNS(x, width) \
    for (int x = RUN * get_global_id(0), is_first = 1; is_first && x < (width); is_first = 0)
#define FOR_ROWS(n, share, count) const int n = (share);
#define ROWS_FUNCTION INLINE

// Memory that a work group shares, and the wait for what its other items wrote.
#define ON_CHIP local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define SYNC_GLOBAL() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define CONVERT(v, type) JOIN(convert_, WIDE(type))(v)
#define LANE(v, n) (n == 0 ? v.s0 : n == 1 ? v.s1 : n == 2 ? v.s2 : v.s3)
#define GATHERED(type, each) (type)(EACH_LANE(each))
// Vectors are loaded only from addresses that are aligned for them.
#define ANYWHERE
#define will_read(address)
#define will_write(address)

// Any instruction can clamp its result between 0 and 1.
#define CLAMPS_TO_ONE_FREELY 1
INLINE floats lesser(floats a, floats b) { return fmin(a, b); }
INLINE floats greater(floats a, floats b) { return fmax(a, b); }

#if NVIDIA
// NVIDIA's `native_` functions take three more instructions each to handle subnormal numbers.
INLINE float root_of(float x) { asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
INLINE float reciprocal_of(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#define ROOT(n) root_of(LANE(x, n))
#define RECIPROCAL(n) reciprocal_of(LANE(x, n))
INLINE floats root(floats x) { return (floats)(EACH_LANE(ROOT)); }
INLINE floats reciprocal(floats x) { return (floats)(EACH_LANE(RECIPROCAL)); }
#else
// The standard promises nothing of how exact the `native_` functions are.
INLINE floats root(floats x) { return sqrt(x); }
INLINE floats reciprocal(floats x) { return 1.0f / x; }
#endif

INLINE floats fourth_root(floats x) { return root(root(x)); }
INLINE floats binary_log(floats x) { return log2(x); }
INLINE floats two_to_the(floats x) { return exp2(x); }

// The entries of `table` at each vector's indices.
INLINE void look_up(global const float2 *restrict table, const uints index[VECTORS],
                    floats first[VECTORS], floats second[VECTORS]) {
#define ENTRY(n) table[LANE(index[i], n)]
    EACH_VECTOR(i) {
        const float8 entries = (float8)(EACH_LANE(ENTRY));
        first[i] = entries.even, second[i] = entries.odd;
    }
}

// As floats, the widest rows would not fit into local memory.
#define LINE_SAMPLE ushort

// For each output at x + lane, the sum of `taps` samples of `line` from its `start` on, each by its
// weight. The weights lie tap by tap, so that neighbouring work items read neighbouring ones.
INLINE floats weighted_sums(local const ushort *line, global const int *start,
                            global const float *weights, int taps, int x, int outputs) {
    const ints first = *(global const ints *)start;
    global const floats *tap = (global const floats *)(weights + x);
    floats sum = 0.0f;
    for (int i = 0; i < taps; i++, tap += (outputs + LANES - 1) / LANES) {
#define TAP(n) line[LANE(first, n) + i]
        sum += *tap * (floats)(EACH_LANE(TAP));
    }
    return sum;
}
