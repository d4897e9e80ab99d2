// The body of matmul and convolution (an implicit GEMM) on a GPU. A group of 16 × 16 work-items computes a
// 64 × 64 tile, 4 × 4 sums each, through slabs of A and B, 16 deep, in local memory.
local float left_slab[16][65];  // the odd width spreads a column over the memory banks
local float right_slab[16][64];
int x = get_local_id(0), y = get_local_id(1);
int first_row = get_group_id(0) * 64, panel = get_group_id(1);
int starts[4];
float sums[4][4];
for (int r = 0; r < 4; r++) {
    int row = LESSER(first_row + y + 16 * r, $rows - 1);
    $start_of_row
    for (int c = 0; c < 4; c++) sums[r][c] = 0.0f;
}
for (int slab = 0; slab < $depth; slab += 16) {
    int k = slab + x, step;
    $step_along_row
    for (int r = 0; r < 4; r++) left_slab[x][y + 16 * r] = k < $depth ? $left : 0.0f;
    k = slab + y;
    for (int lane = x; lane < 64; lane += 16) right_slab[y][lane] = k < $depth ? $right : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < 16; i++) {
        float across[4];
        #pragma unroll
        for (int c = 0; c < 4; c++) across[c] = right_slab[i][x + 16 * c];
        #pragma unroll
        for (int r = 0; r < 4; r++) {
            float down = left_slab[i][y + 16 * r];
            #pragma unroll
            for (int c = 0; c < 4; c++) sums[r][c] += down * across[c];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
#pragma unroll
for (int r = 0; r < 4; r++) {
    #pragma unroll
    for (int c = 0; c < 4; c++) {
        int row = first_row + y + 16 * r, column = panel * 64 + x + 16 * c;
        if (row < $rows && column < $columns) {
            $store
        }
    }
}
