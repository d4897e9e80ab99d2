// Sum over a share of a region, within its bounds: with no atomics, floats add up the same in every run.
// `sums` are of 1, x, y, xx, xy and yy, from the bounds' corner, and then the outline's pixels by the step that they
// stand for: straight, diagonal or half of each, as scikit-image counts them. `totals` are of each channel's finite
// values, and `counts` say how many those are.
#include "region_share.cl"
#include "label_runs.cl"

// Five bits for the pixels from x - 2 to x + 2 of a row: whether each has the label.
INLINE int KERNEL_bits(global const int *labels, int height, int width, int label, int y, int x) {
    int bits = 0;
    if (y < 0 || y >= height) return 0;
    UNROLL for (int k = 0; k < 5; k++) {
        int column = x + k - 2;
        bits |= (labels[y * width + CLAMP(column, width - 1)] == label & (uint)column < width) << k;
    }
    return bits;
}

// Count a pixel of the outline, by which of its neighbours are on it too.
INLINE void KERNEL_step(long *sum, global const int *labels, int height, int width, int label, int y, int x) {
    int rows[5], sides = 0, corners = 0;
    UNROLL for (int k = 0; k < 5; k++) rows[k] = KERNEL_bits(labels, height, width, label, y + k - 2, x);
    UNROLL for (int k = 1; k < 4; k++) {
        int outline = rows[k] & ~(rows[k - 1] & rows[k + 1] & rows[k] << 1 & rows[k] >> 1);
        int beside = (outline >> 1 & 1) + (outline >> 3 & 1);
        sides += k == 2 ? beside : outline >> 2 & 1, corners += k == 2 ? 0 : beside;
    }
    sum[6] += (sides == 2 || sides == 3) && corners <= 2;
    sum[7] += (sides == 0 && corners == 2) || (sides == 1 && corners == 3);
    sum[8] += sides == 1 && (corners == 1 || corners == 2);
}

kernel void KERNEL(global long *sums, global float *totals, global int *counts, global const $T *image,
                   global const int *labels, global const int *bounds, global const int *ends, int items, int regions,
                   int height, int width) {
    int item = get_global_id(0), first, step, label = KERNEL_share(ends, regions, item, &first, &step) + 1;
    if (!label) return;
    global const int *own = bounds + (label - 1) * 4;
    long sum[9] = {0};
    float total[$CHANNELS] = {0};
    int finite[$CHANNELS] = {0};
    for (int down = first; down < own[3] - own[1]; down += step) {
        int y = own[1] + down;
        global const int *row = labels + y * width;
        for (int x = own[0], stop; x < own[2]; x = stop) {
            stop = KERNEL_past(row, x + 1, own[2], row[x]);
            if (row[x] != label) continue;
            long count = stop - x, from = x - own[0], steps = count * (count - 1) / 2, along = count * from + steps;
            sum[0] += count, sum[1] += along, sum[2] += count * down;
            sum[3] += from * (along + steps) + steps * (2 * count - 1) / 3;
            sum[4] += along * down, sum[5] += count * down * down;
            for (int c = 0; c < $CHANNELS; c++) {
                float run = 0;
                int known = 0;
                ALONG_ROW for (int i = y * width + x; i < y * width + stop; i++) {
                    float value = image[i * $CHANNELS + c];
                    run += fabs_float(value) < INFINITY ? value : 0, known += fabs_float(value) < INFINITY;
                }
                total[c] += run, finite[c] += known;
            }
            // `above` and `below` are the next places at which those rows leave the region.
            for (int at = x, above = x, below = x; at < stop;) {
                KERNEL_step(sum, labels, height, width, label, y, at++);
                if (at >= stop || y == 0 || y == height - 1) continue;
                if (above < at) above = KERNEL_past(row - width, at, stop - 1, label);
                if (below < at) below = KERNEL_past(row + width, at, stop - 1, label);
                at = LESSER(above, below);
            }
        }
    }
    for (int k = 0; k < 9; k++) sums[item * 9 + k] = sum[k];
    for (int c = 0; c < $CHANNELS; c++) totals[item * $CHANNELS + c] = total[c], counts[item * $CHANNELS + c] = finite[c];
}
