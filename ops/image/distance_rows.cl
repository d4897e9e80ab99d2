// Each column offers its row a parabola of squared distances, and their lower envelope is the exact transform
// (Felzenszwalb and Huttenlocher). `hull` holds the columns on it. All is in integers. A work-item takes a row.
#define KERNEL_squared(column, x) ((long)(rows[column] - y) * (rows[column] - y) + (long)((column) - (x)) * ((column) - (x)))

kernel void KERNEL(global $R *result, global int *hull, global const int *rows, int items, int width) {
    int y = get_global_id(0), count = 0;
    if (y >= items) return;
    result += y * width, hull += y * width, rows += y * width;
    for (int x = 0; x < width; x++) {
        bool deep_in_background = rows[x] == y && x && x < width - 1 && rows[x - 1] == y && rows[x + 1] == y;
        if (rows[x] < 0 || deep_in_background) continue;
        for (; count > 1; count--) {
            int a = hull[count - 2], b = hull[count - 1];
            long middle = KERNEL_squared(b, 0);
            if ((KERNEL_squared(x, 0) - middle) * (b - a) > (middle - KERNEL_squared(a, 0)) * (x - b)) break;
        }
        hull[count++] = x;
    }
    for (int x = 0, at = 0; x < width; x++) {
        int column = x;
        long squared = 0;
        if (rows[x] != y && count) {
            for (squared = KERNEL_squared(hull[at], x); at + 1 < count; at++) {
                long next = KERNEL_squared(hull[at + 1], x);
                if (next >= squared) break;
                squared = next;
            }
            column = hull[at];
        }
        result[x] = $found;
    }
}
