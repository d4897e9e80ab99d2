// Count each bin in `span` values of a plane. Work-items share the plane's `tables` of counts, which start as zeros.
kernel void KERNEL(volatile global int *counts, global const $T *planes, int items, int parts, int span, int length,
                   int tables, int bins) {
    int item = get_global_id(0);
    if (item >= items) return;
    int plane = item / parts, part = item % parts, start = part * span, end = start + LESSER(span, length - start);
    counts += (plane * tables + part % tables) * bins, planes += plane * length;
    for (int i = start; i < end; i++) atomic_add(counts + planes[i], 1);
}
