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
        // On a later visit, the flood can only come in over the rim.
        bool whole_row = tile.is_unsettled || row == tile.top || row == tile.bottom - 1 || tile.right - tile.left < 2;
        for (int column = tile.left; column < tile.right; column += whole_row ? 1 : tile.right - tile.left - 1) {
            int i = row * width + column;
#ifdef LANES
            typedef ulong Eight __attribute__((aligned(1)));
            for (; whole_row && tile.right - column >= 8; column += 8, i += 8) {
                ulong open = *(global const Eight *)(state + i) & 0x0101010101010101UL;
                if (!open) continue;
                column += __builtin_ctzl(open) / 8, i += __builtin_ctzl(open) / 8;
                break;
            }
            if (column == tile.right) break;
#endif
            if (state[i] != 1) continue;
            bool touched = false;
            UNROLL for (int k = 0; k < 9; k++) {
                int other = i + (k / 3 - 1) * width + k % 3 - 1;
                touched |= (state[other] >= 2) & KERNEL_alike(other, i);
            }
            if (!touched) continue;
            state[i] = 2;
            for (int y = row, x = column;;) {
                uint outside = (y == tile.top) * 0x007 | (y == tile.bottom - 1) * 0x700 | (x == tile.left) * 0x111
                               | (x == tile.right - 1) * 0x444, ways = 0;
                if (outside) flags[tile.flag] = 1;
                UNROLL for (int k = 0; k < 9; k++) {
                    int other = i + (k / 3 - 1) * width + k % 3 - 1;
                    ways |= ((state[other] == 1) & KERNEL_alike(i, other)) << (k / 3 * 4 + k % 3);
                }
                ways &= ~outside;
                if (!ways && state[i] == 2) break;
                int way = ways ? 31 - clz(ways) : 10 - (state[i] / 2 - 2);  // 4 × its row + its column
                y += way / 4 - 1, x += way % 4 - 1, i = y * width + x;
                if (ways) state[i] = 4 + 2 * way;
            }
        }
    }
}
