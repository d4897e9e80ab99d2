// A member multiplies its slice's part of the slab that is in local memory.
ROLLED for (int step = 0; step < DEEP / SLICES; step++) {
    int i = step * SLICES + slice;
    ${Factor}4 across[4][VECTORS];
    UNROLL for (int j = 0; j < 4; j++)
        UNROLL for (int c = 0; c < VECTORS; c++) across[j][c] = shared.slab.right[4 * i + j][c * ACROSS + x];
    UNROLL for (int r = 0; r < ROWS; r++) {
        ${Factor}4 down = shared.slab.left[r * DOWN + y][i];
        UNROLL for (int c = 0; c < VECTORS; c++)
            UNROLL for (int j = 0; j < 4; j++) $into[r * VECTORS + c] += $times(LANE(down, j), across[j][c]);
    }
}
