// For each pixel, the row of the nearest background pixel in its column; with none, far below 0.
// A work-item takes `span` columns, down and then up.
kernel void KERNEL(global int *restrict rows, global const uchar *restrict mask, int items, int span, int width,
                   int height) {
    int item = get_global_id(0);
    if (item >= items) return;
    int left = item * span, right = left + LESSER(span, width - left);
    for (int x = left; x < right; x++) rows[x] = mask[x] ? -(1 << 24) : 0;
    for (int y = 1; y < height; y++)
        for (int x = left; x < right; x++) {
            int above = rows[(y - 1) * width + x];
            rows[y * width + x] = mask[y * width + x] ? above : y;
        }
    for (int y = height - 2; y >= 0; y--)
        for (int x = left; x < right; x++) {
            int own = rows[y * width + x], below = rows[(y + 1) * width + x];
            rows[y * width + x] = below > y && below - y < y - own ? below : own;
        }
}
