// Widen a region's spans to its convex hull, on the left, or on the right, where they are negated. As in scikit-image,
// the hull is that of the middles of the pixels' sides. So places count half pixels: row r is at 2r + 1.
// `corners` is room for the hull's.
#define KERNEL_span(row) ((row) >= 0 && (row) < rows ? spans[2 * (row)] : 1 << 29)
#define KERNEL_reach(y) ((y) & 1 ? 2L * spans[(y) - 1] - 1 : 2L * LESSER(KERNEL_span((y) / 2 - 1), KERNEL_span((y) / 2)))

kernel void KERNEL(global int *filled, global int *corners, global const int *spans, global const int *ends, int items) {
    int item = get_global_id(0);
    if (item >= items) return;
    int start = item > 1 ? ends[item / 2 - 1] : 0, rows = ends[item / 2] - start, count = 0;
    spans += 2 * start + item % 2, filled += 2 * start + item % 2, corners += 3 * (2 * start + item % 2 * rows);
    for (int y = 0; rows && y <= 2 * rows; y++) {
        long x = KERNEL_reach(y);
        if (x >= (1 << 30) - 1) continue;
        for (; count > 1; count--) {
            int a = corners[count - 2], b = corners[count - 1];
            if ((x - KERNEL_reach(b)) * (b - a) > (KERNEL_reach(b) - KERNEL_reach(a)) * (y - b)) break;
        }
        corners[count++] = y;
    }
    for (int y = 1, at = 0; y < 2 * rows; y += 2) {
        while (corners[at + 1] < y) at++;
        int a = corners[at], b = corners[at + 1];
        long x = KERNEL_reach(a) * (b - y) + KERNEL_reach(b) * (y - a), unit = 2 * (b - a);
        filled[y - 1] = x / unit + (x % unit > 0);
    }
}
