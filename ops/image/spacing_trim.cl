// Narrow a row of a cell down to its first and last peak that no staying one has removed. See spacing.py.
INLINE bool KERNEL_is_removed(global const int *staying, int down, int across, int reach, int y, int x) {
    bool removed = false;
    UNROLL for (int k = 0; k < 6; k++) {  // one in the cells below would have waited for this peak
        int row = y / (reach + 1) + k / 3 - 1, column = x / (reach + 1) + k % 3 - 1;
        global const int *peak = staying + 2 * (CLAMP(row, down - 1) * across + CLAMP(column, across - 1));
        removed |= peak[0] >= 0 && peak[0] >= y - reach && peak[1] >= x - reach && peak[1] <= x + reach;
    }
    return removed;
}

kernel void KERNEL(global int *ends, global const int *staying, global const uchar *found, int items, int width,
                   int down, int across, int reach) {
    int item = get_global_id(0), y = item / across;
    if (item >= items) return;
    int first = ends[2 * item], last = ends[2 * item + 1];
    found += y * width;
    while (first <= last && (!found[first] || KERNEL_is_removed(staying, down, across, reach, y, first))) first++;
    while (first < last && (!found[last] || KERNEL_is_removed(staying, down, across, reach, y, last))) last--;
    ends[2 * item] = first, ends[2 * item + 1] = last;
}
