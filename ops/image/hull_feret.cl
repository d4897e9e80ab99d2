// The greatest squared distance from the left end of a row of a region's hull to any right end, outline included.
#include "region_share.cl"
kernel void KERNEL(global float *squares, global const int *filled, global const int *ends, int items, int regions) {
    int item = get_global_id(0), row, rows;
    if (item >= items) return;
    float most = 0;
    if (KERNEL_share(ends, regions, item, &row, &rows) < 0) rows = 0;
    for (int other = 0; other < rows; other++) {
        float across = fabs_float((float)(filled[2 * item] + filled[2 * (item - row + other) + 1]));
        float down = fabs_float((float)(other - row));
        float square = across * across + down * down + 2 * (across > down ? across : down) + 1;
        most = square > most ? square : most;
    }
    squares[item] = most;
}
