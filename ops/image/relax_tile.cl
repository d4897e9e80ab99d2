// A tile's flag says what its last visit did: 1 if it changed what a neighbour reads, 2 if it also left work undone.
typedef struct { int flag, top, left, bottom, right; bool is_unsettled; } KERNEL_Tile;

// Find the work-item's tile inside the frame, and whether it is due for a visit.
INLINE bool KERNEL_due(KERNEL_Tile *tile, global uchar *flags, int item, int height, int width, int side, int colour) {
    int down = (height - 3) / side + 1, across = (width - 3) / side + 1, pairs = (across + 1) / 2;
    int row = item / pairs * 2 + colour / 2, column = item % pairs * 2 + colour % 2;
    if (row >= down || column >= across) return false;
    tile->flag = row * across + column;
    tile->top = 1 + row * side, tile->bottom = LESSER(tile->top + side, height - 1);
    tile->left = 1 + column * side, tile->right = LESSER(tile->left + side, width - 1);
    bool due = tile->is_unsettled = flags[tile->flag] == 2;
    flags[tile->flag] = 0;
    for (int y = row - (row > 0); y < LESSER(row + 2, down); y++)
        for (int x = column - (column > 0); x < LESSER(column + 2, across); x++) due |= flags[y * across + x] != 0;
    return due;
}

INLINE bool KERNEL_on_rim(const KERNEL_Tile *tile, int y, int x) {
    return y == tile->top || y == tile->bottom - 1 || x == tile->left || x == tile->right - 1;
}
