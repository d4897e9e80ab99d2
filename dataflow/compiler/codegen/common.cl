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

// A float, truncated. NaN and what does not fit give the lowest value, which a narrower type then wraps to 0.
#define TO_INT(x) ((int)((x) > -0x1p31f && (x) < 0x1p31f ? (x) : -0x1p31f))
#define TO_LONG(x) ((long)((x) > -0x1p63f && (x) < 0x1p63f ? (x) : -0x1p63f))
#define TO_ULONG(x) ((x) >= 0x1p63f && (x) < 0x1p64f ? (ulong)(x) : (ulong)TO_LONG(x))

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

// The square root of high × 2^64 + low, rounded down, found from its highest bit.
INLINE ulong integer_root(ulong high, ulong low) {
    ulong root = 0;
    for (ulong bit = 1UL << 63; bit; bit >>= 1) {
        ulong tried = root | bit, above = mul_hi(tried, tried);
        if (above < high || (above == high && tried * tried <= low)) root = tried;
    }
    return root;
}
