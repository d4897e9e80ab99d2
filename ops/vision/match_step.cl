// Score each pose by the sums of match_sums.cl, in its fourth number, and if it `moves`, take a Gauss-Newton step.
// The picture is fitted with the template, its changes by a shift and by a turn, and a slope of light. `products` are
// those of the terms with each other. `limits` are the longest shift, the widest turn, and the widest angle.
#include "solve.cl"
kernel void KERNEL(global float *moved, global const float *sums, global const float *products,
                   global const float *poses, global const float *limits, int items, int rows, int moves) {
    int item = get_global_id(0);
    if (item >= items) return;
    float fit[8] = {0}, matrix[36];
    for (int row = 0; row < rows; row++)
        for (int k = 0; k < 8; k++) fit[k] += sums[(item * rows + row) * 8 + k];
    for (int k = 0; k < 36; k++) matrix[k] = products[k / 6 * 8 + k % 6];
    float spread = fit[7] - fit[6] * fit[6] / products[6 * 8 + 6];
    float score = spread > 1e-5f * fit[7] && matrix[0] > 0 ? fit[0] / sqrt_float(spread) / sqrt_float(matrix[0]) : 0;
    KERNEL_solve(matrix, fit, 6);
    float step[3];
    for (int k = 0; k < 3; k++) {
        float limit = limits[k / 2], wanted = moves && fit[0] > 0 ? -fit[1 + k] / fit[0] : 0;
        step[k] = wanted < -limit ? -limit : wanted > limit ? limit : wanted == wanted ? wanted : 0;
    }
    global const float *pose = poses + item * 4;
    float cosine = cos(pose[2]), sine = sin(pose[2]), angle = pose[2] + step[2];
    moved[item * 4] = pose[0] + step[0] * cosine - step[1] * sine;
    moved[item * 4 + 1] = pose[1] + step[0] * sine + step[1] * cosine;
    moved[item * 4 + 2] = angle < -limits[2] ? -limits[2] : LESSER(angle, limits[2]);
    moved[item * 4 + 3] = score == score ? LESSER(score, 1) : 0;
}
