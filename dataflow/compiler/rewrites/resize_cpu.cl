// Each output is a weighted sum of `tall` rows and `wide` neighbouring columns, from the first of each, which are all
// inside the picture. A work-item takes `strip` rows of `span` outputs. A pixel's channels are one vector.
#include "line_cpu.cl"
kernel void KERNEL(global $T *target, global const $T *source, global const int *rows, global const float *row_weights,
                   global const int *columns, global const float *column_weights, int items, int strip, int span,
                   int height, int width, int old_width, int channels, int tall, int wide) {
    typedef float Pixel __attribute__((ext_vector_type(4), aligned(4)));
    float line[$LINE + 4] __attribute__((aligned(64))), sums[$LINE + 4] __attribute__((aligned(64)));
    int starts[$TAPS], across = (width - 1) / span + 1;
    int top = get_global_id(0) / across * strip, left = get_global_id(0) % across * span;
    int right = LESSER(left + span, width), first = columns[left], count = (columns[right - 1] + wide - first) * channels;
    *(Pixel *)(line + count) = 0;
    for (int y = top; y < LESSER(top + strip, height); y++) {
        for (int t = 0; t < tall; t++) starts[t] = ((rows[y] + t) * old_width + first) * channels;
        KERNEL_down(line, count, source, starts, row_weights + y * tall, tall);
        global const float *weights = column_weights + left * $wide;
        for (int x = left; x < right; x++, weights += $wide) {
            const float *from = line + (columns[x] - first) * channels;
            Pixel sum = weights[0] * *(Pixel *)from;
            for (int t = 1; t < $wide; t++) sum += weights[t] * *(Pixel *)(from + t * channels);
            *(Pixel *)(sums + (x - left) * channels) = sum;
        }
        KERNEL_store(target + (y * width + left) * channels, (right - left) * channels, sums);
    }
}
