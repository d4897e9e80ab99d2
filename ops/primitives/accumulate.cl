// Combine each row of `data` with the rows of `updates` that name it. `targets` is sorted, and `order` says which
// update each was, so an element finds its own by bisection and takes them in order: no atomics, and one result.
// A whole `run` of them has been combined already, by accumulate_runs.cl.
kernel void KERNEL(global $T *result, global const $T *runs, global const $T *data, global const $T *updates,
                   global const int *targets, global const int *order, int items, int count, int columns, int run) {
    int item = get_global_id(0);
    if (item >= items) return;
    int row = item / columns, column = item % columns;
    int low = 0, high = count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (targets[middle] < row) low = middle + 1;
        else high = middle;
    }
    $T total = data[item];
    while (low < count && targets[low] == row) {
        bool whole = low <= count - run && targets[low + run - 1] == row && low % run == 0;
        $T value = whole ? runs[low / run * columns + column] : updates[order[low] * columns + column];
        total = $combined;
        low += whole ? run : 1;
    }
    result[item] = total;
}
