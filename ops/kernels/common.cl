// What the kernels of both families start with.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#ifdef __clang__
#pragma clang diagnostic ignored "-Wtautological-compare"  // x == x looks for NaN, whatever the type
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define CLAMP(index, last) ((int)((index) < 0 ? 0 : LESSER(index, last)))

INLINE ushort bits_of_half(float x) {
    ushort bits;
    vstore_half(x, 0, (private half *)&bits);
    return bits;
}

INLINE float half_of_bits(ushort bits) { return vload_half(0, (private half *)&bits); }

// Wraps on overflow. A negative exponent gives 0, unless the base is 1 or -1.
INLINE long integer_power(long base, long exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    ulong result = 1;
    for (ulong square = base; exponent; exponent >>= 1, square *= square)
        if (exponent & 1) result *= square;
    return result;
}
