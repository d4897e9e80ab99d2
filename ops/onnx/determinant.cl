// The determinants of small matrices, a work-item for each.
#include "determinant_steps.cl"
kernel void KERNEL(global $T *determinants, global $T *work, global const $T *matrices, int items, int size) {
    int item = get_global_id(0);
    if (item >= items) return;
    global $T *a = work + item * size * size;
    for (int i = 0; i < size * size; i++) a[i] = matrices[item * size * size + i];
    $T determinant = 1;
    for (int k = 0; k < size; k++) {
        determinant *= KERNEL_pivot(a, size, k);
        for (int row = k + 1; row < size; row++) KERNEL_eliminate(a, size, k, row);
    }
    determinants[item] = determinant;
}
