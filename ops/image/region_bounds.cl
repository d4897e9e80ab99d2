// Widen the regions' bounds by each run of a row. The right and bottom are one past the last pixel.
#include "label_runs.cl"
kernel void KERNEL(volatile global int *bounds, global const int *labels, int items, int width, int regions) {
    int y = get_global_id(0);
    if (y >= items) return;
    labels += y * width;
    for (int x = 0; x < width;) {
        int start = x, label = labels[x];
        x = KERNEL_past(labels, x + 1, width, label);
        if (label < 1 || label > regions) continue;
        volatile global int *own = bounds + (label - 1) * 4;
        atomic_min(own, start), atomic_min(own + 1, y), atomic_max(own + 2, x), atomic_max(own + 3, y + 1);
    }
}
