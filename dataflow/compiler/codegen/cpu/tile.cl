// The inner loop of matmul and convolution on a CPU: a few rows of A × one panel of B, a few vectors wide. The sums,
// a row of B and a value of A fill the vector registers. Inlined, it would share them with the constants of the map
// that follows, spill a sum, and run at half the speed.
// Write a * b + c, never fma(), which PoCL 3.0 compiles as a call.
#if $WIDTH == 16 && defined(__x86_64__)
__attribute__((target("$target"), min_vector_width(512)))  // the compiler may know only an older CPU
#endif
static __attribute__((noinline)) void KERNEL_multiply_$ROWS(
    $Sum *tile, int pitch, global const $Left **rows, global const $Right *panel, size_t ahead, int ahead_step,
    $bounds
) {
    typedef $Sum Vector __attribute__((ext_vector_type($WIDTH), aligned(4)));
    global const $Left *left[$ROWS];
    Vector sums[$ROWS][$VECTORS];
    UNROLL for (int r = 0; r < $ROWS; r++) {
        left[r] = rows[r];
        UNROLL for (int c = 0; c < $VECTORS; c++) sums[r][c] = 0;
    }
    $steps
    UNROLL for (int r = 0; r < $ROWS; r++)
        UNROLL for (int c = 0; c < $VECTORS; c++) ((Vector *)(tile + r * pitch))[c] = sums[r][c];
}
