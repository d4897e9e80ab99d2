// Gaussian elimination with row exchanges, a work-item for each matrix. It works in its output, whose first
// element ends as the determinant.
kernel void KERNEL(global $T *work, global const $T *matrices, int items, int size) {
    int item = get_global_id(0);
    if (item >= items) return;
    global $T *a = work + item * size * size;
    for (int i = 0; i < size * size; i++) a[i] = matrices[item * size * size + i];
    $T determinant = 1;
    for (int k = 0; k < size; k++) {
        int best = k;
        for (int row = k + 1; row < size; row++)
            if (fabs(a[row * size + k]) > fabs(a[best * size + k]) || isnan(a[row * size + k])) best = row;
        for (int column = k; column < size; column++) {
            $T held = a[best * size + column];
            a[best * size + column] = a[k * size + column];
            a[k * size + column] = held;
        }
        $T pivot = a[k * size + k];
        determinant *= best == k ? pivot : -pivot;
        for (int row = k + 1; row < size && pivot != 0; row++) {
            $T factor = a[row * size + k] / pivot;
            for (int column = k + 1; column < size; column++) a[row * size + column] -= factor * a[k * size + column];
        }
    }
    a[0] = determinant;
}
