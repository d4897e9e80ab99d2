// Start each region's bounds (left, top, right, bottom) as empty.
kernel void KERNEL(global int *bounds, global const int *labels, int items, int width, int regions) {
    int item = get_global_id(0);
    if (item < items) bounds[item] = item % 4 < 2 ? INT_MAX : 0;
}
