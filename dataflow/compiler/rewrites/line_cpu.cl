// What blur_cpu.cl and resize_cpu.cl share. Each sums rows of the picture into a line that stays in cache, and then
// sums along that line.
typedef $T KERNEL_Pixels __attribute__((ext_vector_type(LANES), aligned(1)));

// line[i] = the sum of weights[t] × source[starts[t] + i]
INLINE void KERNEL_down(float *line, int count, global const $T *source, const int *starts, global const float *weights,
                        int taps) {
    for (int done = 0; done < count && count >= 4 * LANES; done += 4 * LANES) {
        int i = LESSER(done, count - 4 * LANES);  // the last vectors overlap, and so stay inside
        Floats sums[4] = {0, 0, 0, 0};
        for (int t = 0; t < taps; t++) {
            global const KERNEL_Pixels *row = (global const KERNEL_Pixels *)(source + starts[t] + i);
            UNROLL for (int v = 0; v < 4; v++) sums[v] += weights[t] * __builtin_convertvector(row[v], Floats);
        }
        UNROLL for (int v = 0; v < 4; v++) ((Floats *)(line + i))[v] = sums[v];
    }
    for (int i = 0; i < count && count < 4 * LANES; i++) {
        line[i] = 0;
        for (int t = 0; t < taps; t++) line[i] += weights[t] * source[starts[t] + i];
    }
}

INLINE void KERNEL_store(global $T *target, int count, const float *sums) {
    WORDS for (int i = 0; i < count; i++) target[i] = $saturated;
}
