// Number the roots of a row, going on from those of the rows before. `ends` counts the roots up to each row's end.
// A root starts a run of equal parents, since no pixel before it can have it for one.
#include "label_runs.cl"
kernel void KERNEL(global int *labels, global const int *parents, global const int *ends, int items, int width) {
    int row = get_global_id(0);
    if (row >= items) return;
    int count = row ? ends[row - 1] : 0;
    for (int i = row * width; count < ends[row]; i = KERNEL_past(parents, i + 1, (row + 1) * width, parents[i]))
        if (parents[i] == i) labels[i] = ++count;
}
