// How far a region's pixel centres reach along its direction (cosine, sine) and across it: the two lowest, negated,
// and then the two highest.
#include "region_share.cl"
kernel void KERNEL(global float *extents, global const float *directions, global const int *labels,
                   global const int *bounds, global const int *ends, int items, int regions, int height, int width) {
    int item = get_global_id(0), first, step, region = KERNEL_share(ends, regions, item, &first, &step);
    if (region < 0) return;
    global const int *own = bounds + region * 4;
    float cosine = directions[region * 2], sine = directions[region * 2 + 1];
    float most[4] = {-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX};
    for (int down = first; down < own[3] - own[1]; down += step) {
        for (int x = own[0], y = own[1] + down; x < own[2]; x++) {
            if (labels[y * width + x] != region + 1) continue;
            float along = (x + 0.5f) * cosine + (y + 0.5f) * sine, across = (y + 0.5f) * cosine - (x + 0.5f) * sine;
            float reach[4] = {-along, -across, along, across};
            for (int k = 0; k < 4; k++) most[k] = reach[k] > most[k] ? reach[k] : most[k];
        }
    }
    for (int k = 0; k < 4; k++) extents[item * 4 + k] = most[k];
}
