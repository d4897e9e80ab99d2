// Four neighbouring weights of a panel of codes. `place` counts such fours, as if the panel held floats.
INLINE float4 KERNEL_decoded(global const int4 *panel, int place) {
    enum { BITS = $BITS, WIDTH = $WIDTH };
    int k = place / WIDTH, bit = k % $BLOCK * BITS;
    panel += k / $BLOCK * $BLOCK_ROWS * WIDTH + place % WIDTH;
    int4 codes = panel[(1 + $has_zeros + bit / 32) * WIDTH] >> (bit % 32) & ((1 << BITS) - 1);
    float4 zeros = $has_zeros ? as_float4(panel[WIDTH]) : (float4)(1 << (BITS - 1));
    return ((float4)((float)codes.x, (float)codes.y, (float)codes.z, (float)codes.w) - zeros) * as_float4(panel[0]);
}
