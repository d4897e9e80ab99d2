// Sample the picture under a row of the template, as a pose lays it there, and sum the samples times each of the six
// terms, the samples, and their squares. A pose is the centre's x and y on the whole picture, and the angle in radians.
// `scales` are the whole picture's pixels for one of this level: the template's across and down, and the picture's.
// Samples are taken from the level at the centre, so that their squares keep their digits.
INLINE float KERNEL_sample(global const $T *image, int height, int width, float x, float y) {
    x = x > 0 ? LESSER(x, width - 1) : 0, y = y > 0 ? LESSER(y, height - 1) : 0;
    int left = x, top = y, right = left < width - 1, below = top < height - 1 ? width : 0;
    global const $T *at = image + top * width + left;
    float upper = at[0] + (x - left) * ((float)at[right] - at[0]);
    float lower = at[below] + (x - left) * ((float)at[below + right] - at[below]);
    return upper + (y - top) * (lower - upper);
}

kernel void KERNEL(global float *sums, global const $T *image, global const float *terms, global const float *poses,
                   global const float *scales, int items, int height, int width, int rows, int columns) {
    int item = get_global_id(0), row = item % rows;
    if (item >= items) return;
    global const float *pose = poses + item / rows * 4;
    float cosine = cos(pose[2]), sine = sin(pose[2]);
    float x = pose[0] / scales[2] - 0.5f, y = pose[1] / scales[3] - 0.5f;
    float middle = KERNEL_sample(image, height, width, x, y);
    float u = (0.5f - columns * 0.5f) * scales[0], v = (row + 0.5f - rows * 0.5f) * scales[1];
    x += (u * cosine - v * sine) / scales[2], y += (u * sine + v * cosine) / scales[3];
    float step_x = scales[0] * cosine / scales[2], step_y = scales[0] * sine / scales[3], squares = 0;
    float4 low = 0, high = 0;
    for (int column = 0; column < columns; column++) {
        float value = KERNEL_sample(image, height, width, x + column * step_x, y + column * step_y) - middle;
        int at = 2 * (row * columns + column);
        low += value * vload4(at, terms), high += value * vload4(at + 1, terms), squares += value * value;
    }
    high.w = squares;
    vstore4(low, 2 * item, sums), vstore4(high, 2 * item + 1, sums);
}
