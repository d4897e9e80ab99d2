// The body of matmul and convolution on a CPU. A work-item makes one tile, 6 rows of A × one panel of B (see
// tile_cpu.cl), and applies the following map to it while it is in cache. Work-items run in this order: a panel goes
// through the tiles of a block of rows, and then the next panel does. They are this small because PoCL hands a core
// up to half of a launch's work-groups at once unless there are hundreds, and a delayed core then holds all up.
int first_row = (block * $block_tiles + get_global_id(0)) * 6;
if (first_row >= $rows) return;
int panel = get_global_id(1), first_column = panel * $PANEL;
int lanes = LESSER($PANEL, $columns - first_column);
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
