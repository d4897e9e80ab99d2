// Floats of under 16 bits, and bfloat16, to and from their bits. Rounding is to the nearest, and ties go to even.
INLINE float decode_bfloat16(uint bits) { return as_float(bits << 16); }

INLINE uint encode_bfloat16(float x) {
    return x != x ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}

// float8_e8m0fnu is a float's exponent alone. Cast does its rounding.
INLINE float decode_exponent(uint bits) { return as_float(bits << 23 | (bits == 0 || bits == 255) << 22); }

INLINE uint encode_exponent(float x) { return as_uint(x) >> 23 & 255; }

// `sign` is the sign's bit. `largest` is the code of the largest number, `beyond` what infinity becomes, and `nan`
// what NaN becomes. Where `nan` is `sign` there is no negative zero, unless the type has no NaN: then it saturates.
INLINE float decode_small(uint bits, int mantissa, int bias, uint sign, uint largest, uint beyond, uint nan) {
    uint code = bits & (sign - 1);
    float size = code >> mantissa ? as_float((code << (23 - mantissa)) + ((127 - bias) << 23))
                                  : code * as_float((128 - bias - mantissa) << 23);
    if (code > largest) size = code == beyond && beyond != nan ? INFINITY : NAN;
    return beyond == sign && bits == sign ? NAN : bits & sign ? -size : size;
}

INLINE uint encode_small(float x, int mantissa, int bias, uint sign, uint largest, uint beyond, uint nan) {
    uint size = as_uint(x) & 0x7fffffff, dropped = 23 - mantissa;
    uint code = ((size + (1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped) - ((127 - bias) << mantissa);
    if (size < (128 - bias) << 23)  // adding 2^23 rounds to a whole count of the smallest step
        code = as_uint(as_float(size) * as_float((126 + bias + mantissa) << 23) + 8388608.0f) & 255;
    if (code > largest) code = beyond;
    return x != x ? nan : beyond == sign && code == 0 ? 0 : code | (as_uint(x) >> 31) * sign;
}
