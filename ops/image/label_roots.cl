// Number the roots of a row, going on from those of the rows before. `ends` counts the roots up to each row's end.
kernel void KERNEL(global int *labels, global const int *parents, global const int *ends, int items, int width) {
    int row = get_global_id(0);
    if (row >= items) return;
    for (int i = row * width, count = row ? ends[row - 1] : 0; count < ends[row]; i++)
        if (parents[i] == i) labels[i] = ++count;
}
