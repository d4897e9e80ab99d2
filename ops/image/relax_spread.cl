// Flood a tile, depth first. A pixel's state is 0 if it is shut, 1 if it is open, and 2 or more once it is reached.
// Past 2, it tells from which side the flood came, which is the way back: so there is no stack.
#include "relax_tile.cl"
#define KERNEL_alike(from, to) (a = (from), b = (to), $alike)

kernel void KERNEL(global uchar *flags, global uchar *state, $values int items, int height, int width, int side,
                   int colour) {
    KERNEL_Tile tile;
    if (get_global_id(0) >= items || !KERNEL_due(&tile, flags, get_global_id(0), height, width, side, colour)) return;
    int a, b;
    for (int row = tile.top; row < tile.bottom; row++) {
        for (int column = tile.left; column < tile.right; column++) {
            int i = row * width + column;
#ifdef LANES
            typedef ulong Eight __attribute__((aligned(1)));
            while (tile.right - column > 8 && !(*(global const Eight *)(state + i) & 0x0101010101010101UL))
                column += 8, i += 8;
#endif
            if (state[i] != 1) continue;
            bool touched = false;
            UNROLL for (int k = 0; k < 9; k++) {
                int other = i + (k / 3 - 1) * width + k % 3 - 1;
                touched |= state[other] >= 2 && KERNEL_alike(other, i);
            }
            if (!touched) continue;
            state[i] = 2;
            for (int y = row, x = column, k = 0;; k++) {
                if (k == 9) {
                    if (KERNEL_on_rim(&tile, y, x)) flags[tile.flag] = 1;
                    if (state[i] == 2) break;
                    k = state[i] / 2 - 2;
                    y -= k / 3 - 1, x -= k % 3 - 1, i = y * width + x;
                    continue;
                }
                int down = y + k / 3 - 1, along = x + k % 3 - 1, other = down * width + along;
                bool inside = down >= tile.top && down < tile.bottom && along >= tile.left && along < tile.right;
                if (state[other] != 1 || !inside || !KERNEL_alike(i, other)) continue;
                state[other] = 4 + 2 * k;
                y = down, x = along, i = other, k = -1;
            }
        }
    }
}
