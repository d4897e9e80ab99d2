// A pixel's key is when the flood reaches it: the water's level in the high half, and in the low half the steps taken
// since the water rose to that level. It takes the label of the neighbour that is reached first. `levels` is 0 where
// nothing may change: at a marker, or outside the mask, where the key is the highest.
// `diagonals` is 0 for none, 1 for those that are the only link between two pixels, and 2 for all.
#include "relax_tile.cl"
kernel void KERNEL(global uchar *flags, global ulong *keys, global int *labels, global const uint *levels, int items,
                   int height, int width, int side, int colour, int diagonals) {
    KERNEL_Tile tile;
    if (get_global_id(0) >= items || !KERNEL_due(&tile, flags, get_global_id(0), height, width, side, colour)) return;
    int rows = tile.bottom - tile.top, columns = tile.right - tile.left;
    bool changed = true, on_rim = false;
    for (int sweep = 0; sweep < 8 && changed; sweep++) {
        bool upwards = sweep & 1, leftwards = (sweep ^ sweep >> 1) & 1;
        changed = false;
        for (int row = 0; row < rows; row++) {
            for (int column = 0; column < columns; column++) {
                int y = upwards ? tile.bottom - 1 - row : tile.top + row;
                int x = leftwards ? tile.right - 1 - column : tile.left + column, i = y * width + x;
                if (!levels[i]) continue;
                ulong first = ULONG_MAX;
                int from = i;
                UNROLL for (int k = 1; k < 9; k += 2) {
                    int other = i + (k / 3 - 1) * width + k % 3 - 1;
                    if (keys[other] < first) first = keys[other], from = other;
                }
                for (int k = 0; k < 4 && diagonals; k++) {
                    int above = i + (k / 2 * 2 - 1) * width, beside = i + k % 2 * 2 - 1, other = above + beside - i;
                    bool linked = diagonals == 2 || (!(levels[above] | levels[beside])
                                                     && (keys[above] & keys[beside]) == ULONG_MAX);
                    if (linked && keys[other] < first) first = keys[other], from = other;
                }
                if (from == i) continue;
                ulong key = levels[i] > first >> 32 ? (ulong)levels[i] << 32 : first + 1;
                if (key == keys[i] && labels[from] == labels[i]) continue;
                keys[i] = key, labels[i] = labels[from];
                changed = true, on_rim |= KERNEL_on_rim(&tile, y, x);
            }
        }
    }
    flags[tile.flag] = changed ? 2 : on_rim;
}
