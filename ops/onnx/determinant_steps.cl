// The two halves of a step of Gaussian elimination with row exchanges.

// Bring the row with the largest value in column `k` up. Returns the determinant's factor.
INLINE $T KERNEL_pivot(global $T *a, int size, int k) {
    int best = k;
    for (int row = k + 1; row < size; row++)
        if (fabs(a[row * size + k]) > fabs(a[best * size + k]) || isnan(a[row * size + k])) best = row;
    for (int column = k; column < size; column++) {
        $T held = a[best * size + column];
        a[best * size + column] = a[k * size + column];
        a[k * size + column] = held;
    }
    return best == k ? a[k * size + k] : -a[k * size + k];
}

INLINE void KERNEL_eliminate(global $T *a, int size, int k, int row) {
    if (a[k * size + k] == 0) return;
    $T factor = a[row * size + k] / a[k * size + k];
    for (int column = k + 1; column < size; column++) a[row * size + column] -= factor * a[k * size + column];
}
