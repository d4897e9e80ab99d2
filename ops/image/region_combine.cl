// Combine one column of the results of a region's work-items, in their order.
kernel void KERNEL(global $T *totals, global const $T *shares, global const int *ends, int items, int columns) {
    int item = get_global_id(0);
    if (item >= items) return;
    int region = item / columns, share = region ? ends[region - 1] : 0;
    $T total = shares[share * columns + item % columns];
    while (++share < ends[region]) {
        $T value = shares[share * columns + item % columns];
        total = $combined;
    }
    totals[item] = total;
}
