// On a CPU runtime a built-in function can be a real call, which stops its loop from being vectorised and
// costs 7 to 20 times as much. So the common ones are compiler intrinsics or branch-free polynomials
// (minimax fits, good to a few units in the last place).
#define VECTORISE _Pragma("clang loop vectorize(assume_safety)")

#define sqrt_float __builtin_sqrtf
#define fabs_float __builtin_fabsf
#define floor_float __builtin_floorf
#define ceil_float __builtin_ceilf
#define rint_float __builtin_rintf

// exp(x) = 2^n × exp(r), with r = x - n × ln 2. Results below the smallest normal float are 0:
// a subnormal costs a hundred cycles on many CPUs, and a masked softmax would make them by the thousand.
INLINE float exp_float(float x) {
    float bounded = x < -87.33654f ? 0.0f : x > 89.0f ? 89.0f : x;
    float n = rint_float(bounded * 1.44269504f);
    float r = bounded - n * 0.693359375f + n * 2.12194440e-4f;
    float tail = 0.500000009f + r * (0.166665194f + r * (0.0416662075f + r * (0.00836884174f + r * 0.00139504408f)));
    int power = as_int(n + 12582912.0f) - 0x4b400000;  // the sum's low bits are n
    int first = power >> 1;  // two factors, since 2^128 is no float
    float result = (1.0f + (r + r * r * tail)) * as_float((first + 127) << 23) * as_float((power - first + 127) << 23);
    return x < -87.33654f ? 0.0f : result;
}

INLINE float erf_float(float x) {
    float bounded = x < -3.92f ? -3.92f : x > 3.92f ? 3.92f : x;
    float s = bounded * bounded;
    float above = 1.12837915f + s * (0.190406914f + s * (0.0527487902f + s * (0.00376563827f + s * (2.84883576e-4f + s * 2.05008871e-6f))));
    float below = 1.0f + s * (0.502076474f + s * (0.114109304f + s * (0.014969259f + s * (0.00116254137f + s * 3.80917743e-5f))));
    float result = bounded * above / below;
    return x >= 3.92f || result > 1.0f ? 1.0f : x <= -3.92f || result < -1.0f ? -1.0f : result;
}

INLINE float tanh_float(float x) {
    float s = x * x;
    float near_zero = x + x * s * (-0.333332554f + s * (0.133309969f + s * (-0.0537098373f + s * (0.0205528195f - s * 0.00561560323f))));
    float decay = exp_float(-2.0f * fabs_float(x));
    float far = (1.0f - decay) / (1.0f + decay);
    return s < 0.4f ? near_zero : x < 0.0f ? -far : far;
}
