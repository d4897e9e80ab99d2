// Sum over a share of a region, within its bounds: with no atomics, floats add up the same in every run.
// `sums` are of 1, x, y, xx, xy and yy, from the bounds' corner, and then the outline's pixels by the step that they
// stand for: straight, diagonal or half of each, as scikit-image counts them. `totals` are of each channel's finite
// values, and `counts` say how many those are.
#include "region_share.cl"
#define KERNEL_inside(y, x) ((y) >= 0 && (y) < height && (x) >= 0 && (x) < width && labels[(y) * width + (x)] == label)

INLINE int KERNEL_outline(global const int *labels, int height, int width, int label, int y, int x) {
    return KERNEL_inside(y, x) && !(KERNEL_inside(y - 1, x) && KERNEL_inside(y + 1, x) && KERNEL_inside(y, x - 1)
                                    && KERNEL_inside(y, x + 1));
}

kernel void KERNEL(global long *sums, global float *totals, global int *counts, global const $T *image,
                   global const int *labels, global const int *bounds, global const int *ends, int items, int regions,
                   int height, int width, int channels) {
    int item = get_global_id(0), start, step, label = KERNEL_share(ends, regions, item, &start, &step) + 1;
    if (!label) return;
    global const int *own = bounds + (label - 1) * 4;
    long sum[9] = {0};
    float total[4] = {0};
    int finite[4] = {0};
    for (int down = start; down < own[3] - own[1]; down += step) {
        long count = 0, first = 0, second = 0;
        float row[4] = {0};
        for (int x = own[0], y = own[1] + down; x < own[2]; x++) {
            if (labels[y * width + x] != label) continue;
            long along = x - own[0];
            count++, first += along, second += along * along;
            for (int c = 0; c < channels; c++) {
                float value = image[(y * width + x) * channels + c];
                if (fabs_float(value) < INFINITY) row[c] += value, finite[c]++;
            }
            if (!KERNEL_outline(labels, height, width, label, y, x)) continue;
            int sides = 0, corners = 0;
            for (int k = 0; k < 9; k++) {
                int on = k != 4 && KERNEL_outline(labels, height, width, label, y + k / 3 - 1, x + k % 3 - 1);
                sides += k & on, corners += ~k & on;
            }
            sum[6] += (sides == 2 || sides == 3) && corners <= 2;
            sum[7] += (sides == 0 && corners == 2) || (sides == 1 && corners == 3);
            sum[8] += sides == 1 && (corners == 1 || corners == 2);
        }
        sum[0] += count, sum[1] += first, sum[2] += count * down;
        sum[3] += second, sum[4] += first * down, sum[5] += count * down * down;
        for (int c = 0; c < channels; c++) total[c] += row[c];
    }
    for (int k = 0; k < 9; k++) sums[item * 9 + k] = sum[k];
    for (int c = 0; c < channels; c++) totals[item * channels + c] = total[c], counts[item * channels + c] = finite[c];
}
