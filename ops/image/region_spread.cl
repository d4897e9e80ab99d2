// The lowest and the highest of each channel's finite values in a share of a region, and their squared distances from
// its mean.
#include "region_share.cl"
kernel void KERNEL(global float *lows, global float *highs, global float *squares, global const $T *image,
                   global const float *means, global const int *labels, global const int *bounds,
                   global const int *ends, int items, int regions, int height, int width) {
    int item = get_global_id(0), first, step, region = KERNEL_share(ends, regions, item, &first, &step);
    if (region < 0) return;
    global const int *own = bounds + region * 4;
    for (int c = 0; c < $CHANNELS; c++) {
        float low = INFINITY, high = -INFINITY, total = 0, mean = means[region * $CHANNELS + c];
        for (int down = first; down < own[3] - own[1]; down += step) {
            float row = 0;
            for (int i = (own[1] + down) * width + own[0], end = i + own[2] - own[0]; i < end; i++) {
                float value = image[i * $CHANNELS + c];
                if (labels[i] != region + 1 || !(fabs_float(value) < INFINITY)) continue;
                low = LESSER(low, value), high = value > high ? value : high;
                row += (value - mean) * (value - mean);
            }
            total += row;
        }
        lows[item * $CHANNELS + c] = low, highs[item * $CHANNELS + c] = high, squares[item * $CHANNELS + c] = total;
    }
}
