// Union-find within a tile, a work-item for each. A pixel's parent is an earlier pixel of its region, a root's is
// itself, and the background's is -1. So a region's root ends as its first pixel.
INLINE int KERNEL_root(global int *parents, int i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
}

kernel void KERNEL(global int *parents, global const uchar *mask, int items, int height, int width,
                   int tile_height, int tile_width, int diagonal) {
    int item = get_global_id(0);
    if (item >= items) return;
    int across = (width - 1) / tile_width + 1, top = item / across * tile_height, left = item % across * tile_width;
    int bottom = LESSER(top + tile_height, height), right = LESSER(left + tile_width, width);
    for (int y = top; y < bottom; y++) {
        for (int x = left, i = y * width + left; x < right; x++, i++) {
            if (!mask[i]) {
                parents[i] = -1;
                continue;
            }
            bool west = x > left && mask[i - 1], north = y > top && mask[i - width];
            bool corner = y > top && x > left && mask[i - width - 1];
            // Two neighbours at most are not joined already.
            int first = north ? i - width : -1, second = west && !(north && (corner || diagonal)) ? i - 1 : -1;
            if (diagonal && !north) {
                first = y > top && x + 1 < right && mask[i - width + 1] ? i - width + 1 : -1;
                second = west ? i - 1 : corner ? i - width - 1 : -1;
            }
            if (first >= 0 && second >= 0) {
                first = KERNEL_root(parents, first), second = KERNEL_root(parents, second);
                parents[i] = parents[first] = parents[second] = LESSER(first, second);
            } else {
                parents[i] = first >= 0 ? parents[first] : second >= 0 ? parents[second] : i;
            }
        }
    }
    for (int y = top; y < bottom; y++)
        for (int i = y * width + left; i < y * width + right; i++)
            if (mask[i]) parents[i] = parents[parents[i]];
}
