// The inner loop of matmul and convolution on a CPU: add 6 rows of A × one panel of B, two vectors wide, to a tile.
// That is 12 sums, 2 vectors of B and one of A: 15 of AVX2's 16 registers. Inlined, it would share them with the
// constants of the map that follows, spill a sum, and run at half the speed.
// Write a * b + c, never fma(), which PoCL 3.0 compiles as a call.
#if $WIDTH == 16 && defined(__x86_64__)
__attribute__((target("avx512f"), min_vector_width(512)))  // the compiler may know only an older CPU
#endif
static __attribute__((noinline)) void KERNEL_multiply(
    float *tile, global const $Left **rows, int start, global const $Right *panel,
    int runs, int run_stride, int length, int stride
) {
    typedef float Vector __attribute__((ext_vector_type($WIDTH), aligned(4)));
    global const $Left *left[6];
    Vector sums[6][2];
    #pragma unroll
    for (int r = 0; r < 6; r++) {
        left[r] = rows[r] + start;
        sums[r][0] = ((Vector *)tile)[2 * r];
        sums[r][1] = ((Vector *)tile)[2 * r + 1];
    }
    for (int run = 0; run < runs; run++) {
        long place = run * run_stride;
        #pragma unroll 2
        for (int k = 0; k < length; k++, place += stride, panel += 2 * $WIDTH) {
            $load
            __builtin_prefetch((const void *)((size_t)panel + 4096));  // weights come from main memory
            #pragma unroll
            for (int r = 0; r < 6; r++) {
                float value = $value;
                sums[r][0] += value * first;
                sums[r][1] += value * second;
            }
        }
    }
    #pragma unroll
    for (int r = 0; r < 6; r++) {
        ((Vector *)tile)[2 * r] = sums[r][0];
        ((Vector *)tile)[2 * r + 1] = sums[r][1];
    }
}
