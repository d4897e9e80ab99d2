// Count each level in every `parts`-th row of a tile of `tall` × `wide`. Past its edges, the picture is reflected.
INLINE int KERNEL_reflected(int place, int size) {
    if (place < size) return place;
    place %= size > 1 ? 2 * size - 2 : 1;
    return LESSER(place, size > 1 ? 2 * size - 2 - place : 0);
}

kernel void KERNEL(global int *restrict counts, global const $T *restrict plane, int items, int parts, int tiles,
                   int tall, int wide, int height, int width, int bins) {
    int item = get_global_id(0);
    if (item >= items) return;
    int top = item / parts / tiles * tall, left = item / parts % tiles * wide, inside = LESSER(left + wide, width);
    counts += item * bins;
    for (int bin = 0; bin < bins; bin++) counts[bin] = 0;
    for (int y = top + item % parts; y < top + tall; y += parts) {
        global const $T *row = plane + KERNEL_reflected(y, height) * width;
        int x = left;
        for (; x + 4 <= inside; x += 4) counts[row[x]]++, counts[row[x + 1]]++, counts[row[x + 2]]++, counts[row[x + 3]]++;
        for (; x < left + wide; x++) counts[row[KERNEL_reflected(x, width)]]++;
    }
}
