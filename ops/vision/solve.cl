// Solve normal equations by elimination, in place: `right` becomes the solution. An unknown on which the data says
// nothing, or nothing more than on those before it, comes out as 0.
INLINE void KERNEL_solve(float *matrix, float *right, int size) {
    for (int k = 0; k < size; k++) matrix[k * size + k] = matrix[k * size + k] * 1.000001f + 1e-20f;
    for (int k = 0; k < size; k++) {
        for (int row = 0; row < size; row++) {
            float factor = row != k && matrix[k * size + k] > 0 ? matrix[row * size + k] / matrix[k * size + k] : 0;
            for (int column = k; column < size; column++) matrix[row * size + column] -= factor * matrix[k * size + column];
            right[row] -= factor * right[k];
        }
    }
    for (int k = 0; k < size; k++) right[k] = matrix[k * size + k] > 0 ? right[k] / matrix[k * size + k] : 0;
}
