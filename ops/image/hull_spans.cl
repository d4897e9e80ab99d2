// For each row of each region, its first column and, negated, its last. `ends` counts the regions' rows. A work-item
// takes a row of the picture.
#include "label_runs.cl"
kernel void KERNEL(volatile global int *spans, global const int *labels, global const int *bounds,
                   global const int *ends, int items, int width, int regions) {
    int y = get_global_id(0);
    if (y >= items) return;
    labels += y * width;
    for (int x = 0; x < width;) {
        int start = x, region = labels[x] - 1;
        x = KERNEL_past(labels, x + 1, width, labels[x]);
        if (region < 0 || region >= regions) continue;
        volatile global int *own = spans + 2 * (ends[region] - bounds[region * 4 + 3] + y);
        atomic_min(own, start), atomic_min(own + 1, 1 - x);
    }
}
