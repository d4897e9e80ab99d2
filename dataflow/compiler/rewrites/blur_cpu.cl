// A separable filter with reflected borders. A work-item takes `strip` rows of `span` pixels.
#include "line_cpu.cl"
INLINE int KERNEL_reflected(int place, int size) {
    if ((uint)place < size) return place;
    place = (place < 0 ? -place : place) % (size > 1 ? 2 * size - 2 : 1);
    return LESSER(place, 2 * size - 2 - place);
}

kernel void KERNEL(global $T *target, global const $T *source, global const float *weights, int items, int strip,
                   int span, int height, int width, int channels, int taps) {
    float line[$LINE + 4 * LANES] __attribute__((aligned(64))), sums[$LINE] __attribute__((aligned(64)));
    int starts[$TAPS], radius = taps / 2, across = (width - 1) / span + 1;
    int top = get_global_id(0) / across * strip, left = get_global_id(0) % across * span;
    int right = LESSER(left + span, width), count = (right - left) * channels;
    int origin = left - radius, first = origin < 0 ? 0 : origin, end = LESSER(right + radius, width);
    for (int y = top; y < LESSER(top + strip, height); y++) {
        for (int t = 0; t < taps; t++) starts[t] = (KERNEL_reflected(y + t - radius, height) * width + first) * channels;
        KERNEL_down(line + (first - origin) * channels, (end - first) * channels, source, starts, weights, taps);
        for (int x = origin; x < right + radius; x++) {
            if (x == first) x = end - 1;
            else for (int c = 0; c < channels; c++)
                line[(x - origin) * channels + c] = line[(KERNEL_reflected(x, width) - origin) * channels + c];
        }
        for (int i = 0; i < count; i += 4 * LANES) {
            Floats totals[4] = {0, 0, 0, 0};
            for (int t = 0; t < taps; t++)
                UNROLL for (int v = 0; v < 4; v++) totals[v] += weights[t] * ((Floats *)(line + i + t * channels))[v];
            UNROLL for (int v = 0; v < 4; v++) ((Floats *)(sums + i))[v] = totals[v];
        }
        KERNEL_store(target + (y * width + left) * channels, count, sums);
    }
}
