// Inclusive sums within each run of a row. One work-item per run.
kernel void KERNEL(global $T *sums, global const $T *values, int items, int length, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int runs = (length + run - 1) / run;
    int row = item / runs * length, start = item % runs * run;
    int count = length - start < run ? length - start : run;
    $T sum = 0;
    for (int i = row + start; i < row + start + count; i++) sums[i] = sum += values[i];
}
