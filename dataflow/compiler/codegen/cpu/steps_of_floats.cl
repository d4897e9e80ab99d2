// A tile's way along the depth; see tile.cl.
$depth_loops {
    Vector across[$VECTORS];
    UNROLL for (int c = 0; c < $VECTORS; c++) across[c] = $load;
    if ($ROWS > 1) __builtin_prefetch((const void *)ahead, 0, 2);
    else UNROLL for (int c = 0; c < $VECTORS; c++)
        __builtin_prefetch((const void *)((size_t)panel + 4096 + 64 * c), 0, 2);
    UNROLL for (int r = 0; r < $ROWS; r++) {
        float value = $value;
        UNROLL for (int c = 0; c < $VECTORS; c++) sums[r][c] += value * across[c];
    }
    panel += $VECTORS * $WIDTH, ahead += ahead_step;
}
