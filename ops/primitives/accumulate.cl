// Combine each row of `data` with the rows of `updates` that name it. `targets` is sorted, and `order` says which
// update each was, so an element finds its own by bisection and takes them in order: no atomics, and one result.
kernel void KERNEL(global $T *result, global const $T *data, global const $T *updates, global const int *targets,
                   global const int *order, int items, int count, int columns) {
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
    for (; low < count && targets[low] == row; low++) {
        $T value = updates[order[low] * columns + column];
        total = $combined;
    }
    result[item] = total;
}
