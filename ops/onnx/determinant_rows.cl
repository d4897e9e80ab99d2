// Eliminate the column that is `step` past the `first`, a work-item for each row.
#include "determinant_steps.cl"
kernel void KERNEL(global $T *work, global const int *first, int items, int size, int step) {
    int item = get_global_id(0), k = *first + step, row = item % size;
    if (item < items && row > k) KERNEL_eliminate(work + (item - row) * size, size, k, row);
}
