// Fit up to three unknowns to points, whatever the outliers do. A point is its three terms, the value that they should
// add up to, and whether it exists. Trios of points each propose a fit, and the one with the least truncated error is
// refined with Tukey's weights. The result is the unknowns, the inliers' root mean square error, and their count.
#include "solve.cl"
INLINE float KERNEL_error(global const float *point, const float *fit) {
    return point[0] * fit[0] + point[1] * fit[1] + point[2] * fit[2] - point[3];
}

INLINE void KERNEL_add(float *matrix, float *right, global const float *point, float weight) {
    for (int k = 0; k < 9; k++) matrix[k] += weight * point[k / 3] * point[k % 3];
    for (int k = 0; k < 3; k++) right[k] += weight * point[k] * point[3];
}

kernel void KERNEL(global float *result, global const float *points, global const float *tolerance, int items) {
    if (get_global_id(0) >= items) return;
    uchar found[$POINTS];
    int count = 0, inliers = 0;
    for (int i = 0; i < $POINTS; i++)
        if (points[i * 5 + 4]) found[count++] = i;
    float best[3] = {0}, least = INFINITY, limit = tolerance[0] * tolerance[0], squares = 0;
    for (int trial = 0; trial < 3 * count; trial++) {
        float matrix[9] = {0}, fit[3] = {0}, loss = 0;
        int gap = count / (3 + 4 * (trial / count));
        for (int k = 0; k < 3; k++) KERNEL_add(matrix, fit, points + 5 * found[(trial + k * (gap ? gap : 1)) % count], 1);
        KERNEL_solve(matrix, fit, 3);
        for (int i = 0; i < count; i++) {
            float error = KERNEL_error(points + 5 * found[i], fit);
            loss += LESSER(error * error, limit);
        }
        if (loss < least) least = loss, best[0] = fit[0], best[1] = fit[1], best[2] = fit[2];
    }
    for (int round = 0; round < 6; round++) {
        float matrix[9] = {0}, fit[3] = {0};
        inliers = 0, squares = 0;
        for (int i = 0; i < count; i++) {
            float error = KERNEL_error(points + 5 * found[i], best), room = 1 - error * error / (2.25f * limit);
            if (room > 0) KERNEL_add(matrix, fit, points + 5 * found[i], room * room);
            if (error * error <= limit) inliers++, squares += error * error;
        }
        KERNEL_solve(matrix, fit, 3);
        for (int k = 0; k < 3 && round < 5; k++) best[k] = fit[k];
    }
    for (int k = 0; k < 3; k++) result[k] = best[k];
    result[3] = sqrt_float(squares / inliers), result[4] = inliers;
}
