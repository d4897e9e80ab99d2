// Choose the pivot of the column that is `step` past the `first`, a work-item for each matrix.
#include "determinant_steps.cl"
kernel void KERNEL(global $T *determinants, global $T *work, global const int *first, int items, int size, int step) {
    int item = get_global_id(0), k = *first + step;
    if (item < items && k < size) determinants[item] *= KERNEL_pivot(work + item * size * size, size, k);
}
