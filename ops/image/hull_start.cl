// Start each row's span as empty.
kernel void KERNEL(global int *spans, int items) {
    int item = get_global_id(0);
    if (item < items) spans[item] = 1 << 29;
}
