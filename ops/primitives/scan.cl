// Inclusive sums or products within each run of a row. One work-item per run.
kernel void KERNEL(global $T *totals, global const $T *values, int items, int length, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int runs = (length + run - 1) / run;
    int row = item / runs * length, start = item % runs * run;
    int count = length - start < run ? length - start : run;
    $T total = totals[row + start] = values[row + start];
    for (int i = row + start + 1; i < row + start + count; i++) {
        $T value = values[i];
        totals[i] = total = $combined;
    }
}
