// A tile's way along the depth, for packed weights. A code is moved to the top of the fraction of the float LEVELS,
// which makes that LEVELS + code with no conversion. One multiply-add then gives the weight.
typedef int Words __attribute__((ext_vector_type($WIDTH), aligned(4)));
enum { BITS = $BITS, LEVELS = 1 << BITS, TOP = 23 - BITS, ROW = $VECTORS * $WIDTH };
for (long blocks = $length / $BLOCK, place = 0; blocks > 0; blocks--) {
    Vector scales[$VECTORS], offsets[$VECTORS];
    UNROLL for (int c = 0; c < $VECTORS; c++) {
        scales[c] = ((global const Vector *)panel)[c];
        Vector zeros = $has_zeros ? ((global const Vector *)(panel + ROW))[c] : LEVELS / 2;
        offsets[c] = -(LEVELS + zeros) * scales[c];
    }
    panel += (1 + $has_zeros) * ROW;
    #pragma nounroll
    for (int done = 0; done < $BLOCK; done += 32 / BITS, panel += ROW) {
        UNROLL for (int c = 0; c < $VECTORS; c++)
            __builtin_prefetch((const void *)((size_t)panel + 2048 + 64 * c), 0, 3);
        UNROLL for (int bit = 0; bit < 32; bit += BITS, place += $stride) {
            Vector across[$VECTORS];
            UNROLL for (int c = 0; c < $VECTORS; c++) {
                Words words = ((global const Words *)panel)[c];
                words = bit < TOP ? words << (TOP - bit) : words >> (bit - TOP);
                words = (words & (LEVELS - 1) << TOP) | (127 + BITS) << 23;
                across[c] = __builtin_astype(words, Vector) * scales[c] + offsets[c];
            }
            UNROLL for (int r = 0; r < $ROWS; r++) {
                float value = $value;
                UNROLL for (int c = 0; c < $VECTORS; c++) sums[r][c] += value * across[c];
            }
        }
    }
}
