// The region of a work-item, or -1 for one to spare. It takes every `step`-th row of it from `first`.
INLINE int KERNEL_share(global const int *ends, int regions, int item, int *first, int *step) {
    int low = 0, high = regions;
    while (low < high) {
        int middle = (low + high) / 2;
        if (ends[middle] <= item) low = middle + 1;
        else high = middle;
    }
    if (low == regions) return -1;
    int start = low ? ends[low - 1] : 0;
    *first = item - start, *step = ends[low] - start;
    return low;
}
