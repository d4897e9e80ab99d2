// The body of matmul and convolution on a CPU. A work-item takes one panel of B through a block of A's rows,
// a tile of 6 rows at a time (see tile_cpu.cl), and applies the following map to each tile while it is in cache.
int panel = get_global_id(0), first_column = panel * $PANEL;
int lanes = LESSER($PANEL, $columns - first_column);
int block = get_global_id(1) * $item_rows, block_end = block + LESSER($item_rows, $rows - block);
for (int first_row = block; first_row < block_end; first_row += 6) {
    global const $Right *right = $packed + ($right);
    global const $Left *left[6];
    float tile[6 * $PANEL] __attribute__((aligned(64)));
    for (int i = 0; i < 6 * $PANEL; i++) tile[i] = 0.0f;
    for (int r = 0; r < 6; r++) {
        int row = LESSER(first_row + r, $rows - 1);  // past the end, repeat the last row and drop it later
        $start_of_row
    }
    $multiply
    for (int r = 0, row = first_row; r < 6 && row < $rows; r++, row++) {
        $store_row
    }
}
