// Evaluate one tile's patch at Winograd's points, for a vector of channels at a time. Outside the picture is 0.
INLINE void KERNEL_combine(Floats *to, int step, const Floats *from) {
    $combine
}

kernel void KERNEL(global float *patches, global const float *pixels, int items, int down, int across,
                   int channels, int height, int width, int top, int left) {
    enum { REACH = $SIDE + 2 };
    int tile = get_global_id(0), row = tile / across;
    int x = (tile - row * across) * $SIDE - left, y = row % down * $SIDE - top;
    pixels += row / down * height * width * channels, patches += tile * REACH * REACH * channels;
    for (int done = 0; done < channels; done += LANES) {
        int channel = LESSER(done, channels - LANES);  // the last vector overlaps, and so stays inside
        Floats line[REACH], columns[REACH][REACH];
        for (int i = 0; i < REACH; i++) {
            UNROLL for (int j = 0; j < REACH; j++) {
                bool inside = (uint)(y + i) < height && (uint)(x + j) < width;
                line[j] = inside ? *(global const Floats *)(pixels + ((y + i) * width + x + j) * channels + channel) : 0;
            }
            KERNEL_combine(&columns[0][i], REACH, line);
        }
        for (int j = 0; j < REACH; j++) {
            KERNEL_combine(line, 1, columns[j]);
            UNROLL for (int i = 0; i < REACH; i++)
                *(global Floats *)(patches + (i * REACH + j) * channels + channel) = line[i];
        }
    }
}
