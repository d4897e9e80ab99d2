// Let a cell's first undecided peak stay, unless an earlier one within reach is undecided too. See spacing.py.
#define KERNEL_first(y, column) ends[2 * ((y) * across + (column))]
#define KERNEL_last(y, column) ends[2 * ((y) * across + (column)) + 1]
#define KERNEL_has_any(y, column) (KERNEL_first(y, column) <= KERNEL_last(y, column))

kernel void KERNEL(global const int *ends, global int *staying, int items, int height, int across, int reach) {
    int item = get_global_id(0), column = item % across, y = item / across * (reach + 1);
    if (item >= items) return;
    int bottom = LESSER(y + reach + 1, height);
    while (y < bottom && !KERNEL_has_any(y, column)) y++;
    if (y >= bottom) return;
    int x = KERNEL_first(y, column);
    for (int above = y; above >= y - LESSER(reach, y); above--) {
        if (column > 0 && KERNEL_has_any(above, column - 1) && KERNEL_last(above, column - 1) >= x - reach) return;
        if (above == y) continue;
        if (KERNEL_has_any(above, column)) return;
        if (column + 1 < across && KERNEL_has_any(above, column + 1) && KERNEL_first(above, column + 1) <= x + reach) return;
    }
    staying[2 * item] = y, staying[2 * item + 1] = x;
}
