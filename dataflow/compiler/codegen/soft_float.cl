// float64 in integers, for a device that lacks it; see rewrites/soft_floats.py. A value is its bits. The four operations
// and the conversions round as IEEE 754 does. They are long, so the compiler decides what to inline.
#define SOFT_SIGN 0x8000000000000000UL
#define SOFT_INFINITY 0x7ff0000000000000UL
#define SOFT_NAN 0x7ff8000000000000UL
#define SOFT_ONE 0x3ff0000000000000UL

INLINE ulong soft_absolute(ulong x) { return x & ~SOFT_SIGN; }
INLINE ulong soft_negative(ulong x) { return x ^ SOFT_SIGN; }
INLINE bool soft_either_nan(ulong a, ulong b) { return max(soft_absolute(a), soft_absolute(b)) > SOFT_INFINITY; }
INLINE long soft_key(ulong x) { return x & SOFT_SIGN ? -(long)soft_absolute(x) : (long)x; }
INLINE bool soft_less(ulong a, ulong b) { return !soft_either_nan(a, b) && soft_key(a) < soft_key(b); }
INLINE bool soft_less_equal(ulong a, ulong b) { return !soft_either_nan(a, b) && soft_key(a) <= soft_key(b); }
INLINE bool soft_equal(ulong a, ulong b) { return !soft_either_nan(a, b) && soft_key(a) == soft_key(b); }
INLINE ulong soft_maximum(ulong a, ulong b) { return soft_less(b, a) || soft_either_nan(a, a) ? a : b; }
INLINE ulong soft_minimum(ulong a, ulong b) { return soft_less(a, b) || soft_either_nan(a, a) ? a : b; }

// A finite magnitude is its digits times two to its scale. Unless it is 0, the highest digit is bit 52.
INLINE int soft_scale(ulong x) {
    int field = soft_absolute(x) >> 52;
    return field ? field - 1075 : -1063 - (int)clz(soft_absolute(x));
}

INLINE ulong soft_digits(ulong x) {
    return x & SOFT_INFINITY ? (x & (1UL << 52) - 1) | 1UL << 52 : soft_absolute(x) << (clz(soft_absolute(x)) - 11);
}

// Shift right. The lowest bit remembers whether anything was lost, which is all that rounding needs of it.
INLINE ulong soft_shifted(ulong digits, int by) {
    return by > 63 ? digits != 0 : digits >> by | (digits >> by << by != digits);
}

// The nearest magnitude in a format with a fraction of `width` bits and this exponent `bias`.
static inline ulong soft_nearest(ulong digits, int scale, int width, int bias) {
    if (!digits) return 0;
    int field = scale + 63 - (int)clz(digits) + bias;
    if (field > 2 * bias) return (2UL * bias + 1) << width;
    digits = soft_shifted(digits << clz(digits), field < 1 ? 1 - field : 0);
    ulong kept = digits >> (63 - width), rest = digits << (width + 1);
    return ((ulong)max(field - 1, 0) << width) + kept + ((rest | (kept & 1)) > SOFT_SIGN);
}

INLINE ulong soft_rounded(ulong digits, int scale) { return soft_nearest(digits, scale, 52, 1023); }
INLINE ulong soft_of_ulong(ulong x) { return soft_rounded(x, 0); }
INLINE ulong soft_of_long(long x) { return x < 0 ? SOFT_SIGN | soft_of_ulong(-(ulong)x) : soft_of_ulong(x); }

static inline ulong soft_of_float(float x) {
    uint bits = as_uint(x), field = bits >> 23 & 255, fraction = bits & 0x7fffff;
    ulong sign = (ulong)(bits >> 31) << 63;
    if (field == 255) return sign | SOFT_INFINITY | (ulong)fraction << 29;
    return sign | (field ? soft_rounded(fraction | 0x800000, (int)field - 150) : soft_rounded(fraction, -149));
}

INLINE float soft_to_float(ulong x) {
    uint size = soft_either_nan(x, x) ? 0x7fc00000 : soft_nearest(soft_digits(x), soft_scale(x), 23, 127);
    return as_float((uint)(x >> 63) << 31 | size);
}

// Truncated. As with TO_INT and its kin, what has more than `bits` bits gives the lowest value.
INLINE ulong soft_truncated(ulong x, int bits) {
    int scale = soft_scale(x);
    if (scale + 53 > bits) return -(1UL << LESSER(bits, 63));
    ulong size = scale >= 0 ? soft_digits(x) << scale : scale > -64 ? soft_digits(x) >> -scale : 0;
    return x & SOFT_SIGN ? -size : size;
}

INLINE int soft_to_int(ulong x) { return soft_truncated(x, 31); }
INLINE long soft_to_long(ulong x) { return soft_truncated(x, 63); }
INLINE ulong soft_to_ulong(ulong x) { return soft_truncated(x, x & SOFT_SIGN ? 63 : 64); }

static inline ulong soft_add(ulong a, ulong b) {
    ulong large = soft_absolute(a) < soft_absolute(b) ? b : a, small = a ^ b ^ large;
    if (soft_absolute(large) >= SOFT_INFINITY) return (a ^ b) == SOFT_SIGN ? SOFT_NAN : large;
    ulong upper = soft_digits(large) << 10;
    ulong lower = soft_shifted(soft_digits(small) << 10, soft_scale(large) - soft_scale(small));
    ulong sum = (a ^ b) & SOFT_SIGN ? upper - lower : upper + lower;
    return sum ? (large & SOFT_SIGN) | soft_rounded(sum, soft_scale(large) - 10) : a & b & SOFT_SIGN;
}

INLINE ulong soft_subtract(ulong a, ulong b) { return soft_add(a, soft_negative(b)); }

static inline ulong soft_multiply(ulong a, ulong b) {
    ulong sign = (a ^ b) & SOFT_SIGN, left = soft_digits(a) << 11, right = soft_digits(b) << 11;
    if (soft_either_nan(a, b)) return SOFT_NAN;
    if (max(soft_absolute(a), soft_absolute(b)) == SOFT_INFINITY) return left && right ? sign | SOFT_INFINITY : SOFT_NAN;
    return sign | soft_rounded(mul_hi(left, right) | (left * right != 0), soft_scale(a) + soft_scale(b) + 42);
}

static inline ulong soft_divide(ulong a, ulong b) {
    ulong sign = (a ^ b) & SOFT_SIGN, rest = soft_digits(a), divisor = soft_digits(b), quotient = 0;
    bool is_infinite = soft_absolute(a) == SOFT_INFINITY, by_infinity = soft_absolute(b) == SOFT_INFINITY;
    if (soft_either_nan(a, b) || (is_infinite && by_infinity) || !(rest | divisor)) return SOFT_NAN;
    if (is_infinite || !divisor) return sign | SOFT_INFINITY;
    if (by_infinity) return sign;
    for (int step = 0; step < 6; step++) quotient = (quotient << 10) + (rest << 10) / divisor, rest = (rest << 10) % divisor;
    return sign | soft_rounded(quotient | (rest != 0), soft_scale(a) - soft_scale(b) - 60);
}

static inline ulong soft_fmod(ulong a, ulong b) {
    if (soft_either_nan(a, b) || soft_absolute(a) == SOFT_INFINITY || !soft_absolute(b)) return SOFT_NAN;
    if (soft_absolute(a) < soft_absolute(b)) return a;
    ulong rest = soft_digits(a) % soft_digits(b);
    for (int gap = soft_scale(a) - soft_scale(b); gap > 0; gap -= 10) rest = (rest << LESSER(gap, 10)) % soft_digits(b);
    return (a & SOFT_SIGN) | soft_rounded(rest, soft_scale(b));
}

// A sum with 2^52 has no room for a fraction.
static inline ulong soft_rint(ulong x) {
    ulong whole = 1075UL << 52;
    return soft_absolute(x) >= whole ? x : (x & SOFT_SIGN) | soft_subtract(soft_add(soft_absolute(x), whole), whole);
}

static inline ulong soft_floor(ulong x) {
    ulong nearest = soft_rint(x);
    return soft_less(x, nearest) ? soft_subtract(nearest, SOFT_ONE) : nearest;
}

// Two to the power y × (whole + fraction / 2^64), as a magnitude. It is worked out with 64 bits after the point.
// Here and below, mul_hi shifts between two words: plain shifts would become an instruction that Oclgrind lacks.
static inline ulong soft_two_to(ulong y, long whole, ulong fraction) {
    bool shrinks = (whole < 0) != (y >> 63);
    if (whole < 0) whole = -whole - (fraction != 0), fraction = -fraction;
    ulong low = fraction * soft_digits(y), high = mul_hi(fraction, soft_digits(y)) + whole * soft_digits(y);
    int scale = soft_scale(y);
    for (; scale < 0 && high | low; scale++) low = mul_hi(low, SOFT_SIGN) | high << 63, high >>= 1;
    for (; scale > 0 && high < 4096; scale--) high = high << 1 | mul_hi(low, 2UL), low <<= 1;
    int power = LESSER(high, 4096);
    if (shrinks) power = -power - (low != 0), low = -low;
    ulong natural = mul_hi(low, 0xb17217f7d1cf79acUL), sum = 1UL << 62;  // times ln 2, for Taylor's series
    for (int term = 19; term; term--) sum = (1UL << 62) + mul_hi(sum, natural) / term;
    return soft_rounded(sum, power - 62);
}

// Good to a unit in the last place while |y| is under 100, and exact where an integer's power is one of up to 53 bits.
static inline ulong soft_power(ulong x, ulong y) {
    if (x == SOFT_ONE || !soft_absolute(y)) return SOFT_ONE;
    if (soft_either_nan(x, y)) return SOFT_NAN;
    ulong rest = soft_absolute(soft_fmod(y, 1024UL << 52)), sign = rest == SOFT_ONE ? x & SOFT_SIGN : 0;
    if (!soft_absolute(x) || soft_absolute(x) == SOFT_INFINITY)
        return sign | ((soft_absolute(x) == 0) == y >> 63 ? SOFT_INFINITY : 0);
    if (x & SOFT_SIGN && soft_rint(y) != y) return SOFT_NAN;
    ulong fraction = 0, square = soft_digits(x) << 11;
    for (int bit = 0; bit < 64; bit++) {  // each squaring shows a bit of the logarithm
        ulong high = mul_hi(square, square);
        fraction |= (high & SOFT_SIGN) >> bit;
        square = high >> 63 ? high : high << 1 | mul_hi(square * square, 2UL);
    }
    return sign | soft_two_to(y, soft_scale(x) + 52, fraction);
}

INLINE ulong soft_cbrt(ulong x) { return (x & SOFT_SIGN) | soft_power(soft_absolute(x), 0x3fd5555555555555UL); }
INLINE ulong soft_exp(ulong x) { return soft_either_nan(x, x) ? x : soft_two_to(x, 1, 0x71547652b82fe177UL); }
