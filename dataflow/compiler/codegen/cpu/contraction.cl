// The body of matmul and convolution on a CPU. A work-item takes some tiles of rows through a band of B's panels (see
// tile.cl), and applies the following map to each while it is in cache. Work-items run in this order: a band goes
// through a block of rows, and then the next band does. Weights come from main memory, so meanwhile each tile fetches
// its share of that next band.
int first_lane = get_global_id(1) * $band, lanes = LESSER($band, $columns - first_lane);
int first_tile = get_global_id(0) * $item_tiles, end_tile = LESSER(first_tile + $item_tiles, $block_tiles);
global const $Right *right = $packed + ($right);
uint mode = flush_subnormals();
for (int turn = first_tile; turn < end_tile; turn++) {
    int first_row = (block * $block_tiles + turn) * $ROWS, count = LESSER($ROWS, $rows - first_row);
    if (count <= 0) break;
    global const $Left *left[$ROWS];
    $Sum tile[$ROWS * $WIDEST_BAND] __attribute__((aligned(64)));
    for (int r = 0; r < $ROWS; r++) {
        int row = first_row + LESSER(r, count - 1);  // past the end, repeat the last row and drop it later
        $start_of_row
    }
    for (int start = 0; start < lanes; start += $PANEL) {
        global const $Right *panel = right + (long)start * $depth;
        size_t ahead = (size_t)(panel + (long)$band * $depth) + (long)turn * $ahead_step * $depth;
        if (count > $FEW_ROWS) KERNEL_multiply_$ROWS(tile + start, $band, left, panel, ahead, $ahead_step, $bounds);
        else KERNEL_multiply_$FEW_ROWS(tile + start, $band, left, panel, ahead, $ahead_step, $bounds);
    }
    for (int r = 0, row = first_row; r < count; r++, row++) {
        $store_row
    }
}
restore_mode(mode);
