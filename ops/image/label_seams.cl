// Join the regions of label_tiles.cl across each tile's top and left edge. The later root is hung under the earlier
// one; if another work-item moved it first, what it now hangs under is joined too.
// Whoever walks a path halves it, or tiles that are joined all at once would leave chains as long as their region.
// The loop has one way out, since Mesa's llvmpipe gave wrong regions with a return inside it.
INLINE int KERNEL_root(volatile global int *parents, int i) {
    for (int parent; (parent = atomic_add(parents + i, 0)) != i; i = parent)
        atomic_min(parents + i, atomic_add(parents + parent, 0));
    return i;
}

INLINE void KERNEL_join(volatile global int *parents, int a, int b) {
    while ((a = KERNEL_root(parents, a)) != (b = KERNEL_root(parents, b))) {
        int earlier = LESSER(a, b), later = a ^ b ^ earlier;
        a = earlier, b = atomic_min(parents + later, earlier);
    }
}

kernel void KERNEL(volatile global int *parents, global const uchar *mask, int items, int height, int width,
                   int tile_height, int tile_width, int diagonal) {
    int item = get_global_id(0);
    if (item >= items) return;
    int across = (width - 1) / tile_width + 1, top = item / across * tile_height, left = item % across * tile_width;
    for (int x = left; top && x < LESSER(left + tile_width, width); x++) {
        int i = top * width + x;
        bool as_before = x > left && mask[i - 1] && mask[i - width - 1] && mask[i - width];
        for (int side = -diagonal; mask[i] && !as_before && side <= diagonal; side++)
            if (x + side >= 0 && x + side < width && mask[i - width + side]) KERNEL_join(parents, i, i - width + side);
    }
    for (int y = top; left && y < LESSER(top + tile_height, height); y++) {
        int i = y * width + left;
        for (int side = -diagonal; mask[i] && side <= diagonal; side++)
            if (y + side >= 0 && y + side < height && mask[i - 1 + side * width])
                KERNEL_join(parents, i, i - 1 + side * width);
    }
}
