// Count each bin in a part of each plane. A work-item has its own part and its own counts, so it needs no atomics.
kernel void KERNEL(global int *counts, global const $T *planes, int items, int parts, int length, int bins) {
    int item = get_global_id(0);
    if (item >= items) return;
    int span = (length - 1) / parts + 1, start = item % parts * span, end = start + LESSER(span, length - start);
    counts += item * bins, planes += item / parts * length;
    for (int bin = 0; bin < bins; bin++) counts[bin] = 0;
    for (int i = start; i < end; i++) counts[planes[i]]++;
}
