// The same in half, which many GPUs do at twice the rate. Only one slab's products are summed in it. If a column's sums
// come near either end of its range, that slab is done again in float.
half4 partial[SUMS];
UNROLL for (int n = 0; n < SUMS; n++) partial[n] = 0;
#include "slab.cl"
bool in_range = true;
UNROLL for (int c = 0; c < VECTORS; c++) {
    half4 size = 0;
    UNROLL for (int r = 0; r < ROWS; r++) size += fabs(partial[r * VECTORS + c]);
    in_range &= all(size > (half)0x1p-8f & size < (half)INFINITY);
}
if (in_range) {
    UNROLL for (int n = 0; n < SUMS; n++) sums[n] += convert_float4(partial[n]);
} else {
    $in_float
}
