// The body of matmul and convolution on a CPU. A work-item takes one panel of B, two vectors wide, through a
// block of A's rows, a register tile at a time: each value of A is broadcast against the panel's two vectors.
// Write a * b + c, never fma(), which PoCL 3.0 compiles as a call.
typedef float Vector __attribute__((ext_vector_type($WIDTH), aligned(4)));
int panel = get_global_id(0), first_column = panel * 2 * $WIDTH;
int lanes = LESSER(2 * $WIDTH, $columns - first_column);
int block = get_global_id(1) * $item_rows, block_end = block + LESSER($item_rows, $rows - block);
for (int first_row = block; first_row < block_end; first_row += $ROWS) {
    global const $Right *right = $packed + ($right);
    global const $Left *left[$ROWS];
    Vector sums[$ROWS][2];
    #pragma unroll
    for (int r = 0; r < $ROWS; r++) {
        int row = LESSER(first_row + r, $rows - 1);  // past the end, repeat the last row and drop it later
        $start_of_row
        sums[r][0] = sums[r][1] = 0.0f;
    }
    $multiply
    float tile[$ROWS][2 * $WIDTH];
    #pragma unroll
    for (int r = 0; r < $ROWS; r++) {
        ((Vector *)tile[r])[0] = sums[r][0];
        ((Vector *)tile[r])[1] = sums[r][1];
    }
    for (int r = 0, row = first_row; r < $ROWS && row < $rows; r++, row++) {
        $store_row
    }
}
