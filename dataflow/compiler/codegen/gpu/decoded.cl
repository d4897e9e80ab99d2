// Four neighbouring weights of a panel of codes. `place` counts such fours, as if the panel held floats.
// It is not INLINE, since Intel's compiler then unrolls the tile's loops past its registers.
float4 KERNEL_decoded(global const int4 *panel, uint place) {
    enum { BITS = $BITS, WIDTH = $WIDTH };
    uint k = place / WIDTH, bit = k % $BLOCK * BITS, block = k / $BLOCK * $BLOCK_ROWS * WIDTH + place % WIDTH;
    int4 codes = panel[block + (1 + $has_zeros + bit / 32) * WIDTH] >> (int)(bit % 32) & ((1 << BITS) - 1);
    float4 zeros = $has_zeros ? as_float4(panel[block + WIDTH]) : (float4)(1 << (BITS - 1));
    return ((float4)((float)codes.x, (float)codes.y, (float)codes.z, (float)codes.w) - zeros) * as_float4(panel[block]);
}
