// Thin out peaks as a pass in reading order would: one that stays, 2, removes the later ones within `reach`. One that is
// undecided, 1, waits for those before it. A tile's side is at least twice the reach, so no two work-items meet.
#include "relax_tile.cl"
kernel void KERNEL(global uchar *flags, global uchar *state, int items, int height, int width, int side, int colour,
                   int reach) {
    KERNEL_Tile tile;
    if (get_global_id(0) >= items || !KERNEL_due(&tile, flags, get_global_id(0), height, width, side, colour)) return;
    for (int y = tile.top; y < tile.bottom; y++) {
        for (int x = tile.left; x < tile.right; x++) {
            if (state[y * width + x] != 1) continue;
            int left = x - LESSER(reach, x), right = LESSER(x + reach, width - 1);
            bool waits = false;
            for (int above = y; above >= y - LESSER(reach, y) && !waits; above--)
                for (int beside = above < y ? right : x - 1; beside >= left && !waits; beside--)
                    waits = state[above * width + beside] == 1;
            if (waits) continue;
            for (int below = y; below <= LESSER(y + reach, height - 1); below++)
                for (int beside = below > y ? left : x; beside <= right; beside++) state[below * width + beside] = 0;
            state[y * width + x] = 2;
            flags[tile.flag] = 1;
        }
    }
}
