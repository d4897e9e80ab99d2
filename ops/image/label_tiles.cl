// Union-find within a tile, a work-item for each, on the runs of its rows. A pixel's parent is an earlier pixel of its
// region, a root's is itself, and the background's is -1. So a region's root ends as its first pixel.
INLINE int KERNEL_root(global int *parents, int i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
}

// The first place from `i` where the mask is not `value`, or else `end`.
INLINE int KERNEL_skip(global const uchar *mask, int i, int end, bool value) {
#ifdef LANES
    typedef ulong Eight __attribute__((aligned(1)));
    while (end - i >= 8 && *(global const Eight *)(mask + i) == value * 0x0101010101010101UL) i += 8;
#endif
    while (i < end && (mask[i] != 0) == value) i++;
    return i;
}

kernel void KERNEL(global int *parents, global const uchar *mask, int items, int height, int width,
                   int tile_height, int tile_width, int diagonal) {
    int item = get_global_id(0);
    if (item >= items) return;
    int across = (width - 1) / tile_width + 1, top = item / across * tile_height, left = item % across * tile_width;
    int bottom = LESSER(top + tile_height, height), length = LESSER(tile_width, width - left);
    for (int y = top; y < bottom; y++) {
        int row = y * width + left, end = row + length;
        for (int i = row; i < end; i++) parents[i] = -1;
        for (int start = row, stop; (start = KERNEL_skip(mask, start, end, false)) < end; start = stop) {
            stop = KERNEL_skip(mask, start, end, true);
            int root = start, above = start - (diagonal && start > row) - width;
            int last = y > top ? stop + (diagonal && stop < end) - width : above;
            for (; (above = KERNEL_skip(mask, above, last, false)) < last; above = KERNEL_skip(mask, above, last, true)) {
                int other = KERNEL_root(parents, above);
                root = parents[root] = parents[other] = LESSER(root, other);
            }
            for (int i = start; i < stop; i++) parents[i] = root;
        }
    }
}
