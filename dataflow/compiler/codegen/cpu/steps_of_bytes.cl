// A tile's way along the depth, for words of four bytes. With VNNI a word takes one instruction. Other x86 processors
// multiply pairs of 16 bits; their instruction for bytes would saturate.
typedef int Ints __attribute__((vector_size(4 * $WIDTH)));
typedef short Shorts __attribute__((vector_size(4 * $WIDTH)));
#if $WIDTH == 16 && defined(__x86_64__)
#define PAIRS __builtin_ia32_pmaddwd512
#elif $WIDTH == 8 && defined(__AVX2__)
#define PAIRS __builtin_ia32_pmaddwd256
#endif
$depth_loops {
    Vector across[$VECTORS];
    UNROLL for (int c = 0; c < $VECTORS; c++) across[c] = ((global const Vector *)panel)[c];
    __builtin_prefetch((const void *)ahead, 0, 2);
    UNROLL for (int r = 0; r < $ROWS; r++) {
        Vector word = $value;
        UNROLL for (int c = 0; c < $VECTORS; c++) {
#if $has_vnni
            Ints sum = __builtin_astype(sums[r][c], Ints);
            sum = __builtin_ia32_vpdpbusd512(sum, __builtin_astype(word, Ints), __builtin_astype(across[c], Ints));
            sums[r][c] = __builtin_astype(sum, Vector);
#elif defined(PAIRS)
            Shorts odd = __builtin_astype(across[c], Shorts), even = __builtin_astype(across[c] << 8, Shorts);
            Ints sum = PAIRS(__builtin_astype(word & 0xff00ff, Shorts), even >> (short)8);
            sum += PAIRS(__builtin_astype(word >> 8 & 0xff00ff, Shorts), odd >> (short)8);
            sums[r][c] += __builtin_astype(sum, Vector);
#else
            UNROLL for (int bit = 0; bit < 32; bit += 8)
                sums[r][c] += (word >> bit & 255) * (across[c] << (24 - bit) >> 24);
#endif
        }
    }
    panel += $VECTORS * $WIDTH, ahead += ahead_step;
}
#undef PAIRS
