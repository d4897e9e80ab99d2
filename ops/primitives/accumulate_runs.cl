// Combine each `run` of sorted updates that all have one target, a work-item for each column. See accumulate.cl.
kernel void KERNEL(global $T *runs, global const $T *updates, global const int *targets, global const int *order,
                   int items, int columns, int run) {
    int item = get_global_id(0), column = item % columns, start = item / columns * run;
    if (item >= items || targets[start] != targets[start + run - 1]) return;
    $T total = updates[order[start] * columns + column];
    for (int i = start + 1; i < start + run; i++) {
        $T value = updates[order[i] * columns + column];
        total = $combined;
    }
    runs[item] = total;
}
