// On a CPU runtime a built-in function can be a real call, which stops its loop from being vectorised and
// costs 7 to 20 times as much. So the common ones are compiler intrinsics or branch-free polynomials
// (minimax fits, good to a few units in the last place).
#if defined(__AVX512F__)
#define LANES 16
#define MASKED_TAIL vectorize_predicate(enable)
#define WORK_ITEM static __attribute__((noinline, min_vector_width(512)))
#else
#define LANES 8
#define MASKED_TAIL  // masked stores are slow on AMD's older CPUs
#define WORK_ITEM static __attribute__((noinline))
#endif
#ifndef ITEMS
#define ITEMS(name, call)  // unless the device runs sequences; see devices/sequence.cl
#endif
typedef float Floats __attribute__((ext_vector_type(LANES), aligned(4)));

// Hints for an innermost loop: over neighbouring 32-bit values; over anything else; one that reduces; and one that
// only moves scattered values, for which gather instructions are slower than plain loads.
#define PRAGMA(words) _Pragma(#words)
#define LOOP(words) PRAGMA(clang loop words)
#define WORDS LOOP(vectorize(assume_safety) vectorize_width(LANES) interleave_count(1) MASKED_TAIL)
#define ANY_WIDTH LOOP(vectorize(assume_safety))
#define ALONG_ROW LOOP(vectorize(assume_safety) vectorize_width(LANES) interleave_count(2))
#define ONE_BY_ONE LOOP(vectorize(disable) unroll_count(4))

// Trained weights that have decayed are often subnormal, and on many x86 processors each product then takes 100 cycles.
#ifdef __SSE2__
#define restore_mode __builtin_ia32_ldmxcsr
INLINE uint flush_subnormals() {
    uint mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    return mode;
}
#else
#define restore_mode(mode)
#define flush_subnormals() 0
#endif

// A float's bits as an integer in the same order. It is its own inverse.
INLINE int ordered(float x) { return as_int(x) ^ (as_int(x) >> 31 & INT_MAX); }

#if defined(__F16C__) || defined(__aarch64__)
#define load_half(place, pointer) __builtin_load_halff((pointer) + (place))
#define store_half(value, place, pointer) __builtin_store_halff(value, (pointer) + (place))
#else
#define load_half vload_half
#define store_half vstore_half
#endif

#define sqrt_float __builtin_sqrtf
#define abs_integer(x, negated) ((x) < 0 ? (negated) : (x))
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
    float tail = 0.500000009f + r * (0.166665194f + r * (0.0416662075f
        + r * (0.00836884174f + r * 0.00139504408f)));
    int power = as_int(n + 12582912.0f) - 0x4b400000;  // the sum's low bits are n
    int first = power >> 1;  // two factors, since 2^128 is no float
    float result = (1.0f + (r + r * r * tail)) * as_float((first + 127) << 23) * as_float((power - first + 127) << 23);
    return x < -87.33654f ? 0.0f : result;
}

// Past 1 it fits the eighth root of erfc, which keeps the last digits of a result near 1 right.
INLINE float erf_float(float x) {
    float s = x * x;
    float near_zero = x * (1.12837917f + s * (-0.376126271f + s * (0.112836002f + s * (-0.0268544446f
        + s * (0.00518953542f + s * (-8.02084217e-4f + s * 7.88912289e-5f))))));
    float t = (fabs_float(x) > 4.0f ? 4.0f : fabs_float(x)) - 1.0f;
    float root = 0.793580203f + t * (-0.261780589f + t * (-0.0404347059f + t * (0.0186006771f
        + t * (0.00287679134f + t * (-0.00161053995f + t * 1.60645374e-4f)))));
    root *= root;
    root *= root;
    float far = 1.0f - root * root;
    return s < 1.0f ? near_zero : x < 0.0f ? -far : far;
}

INLINE float tanh_float(float x) {
    float s = x * x;
    float near_zero = x + x * s * (-0.333332554f + s * (0.133309969f + s * (-0.0537098373f
        + s * (0.0205528195f - s * 0.00561560323f))));
    float decay = exp_float(-2.0f * fabs_float(x));
    float far = (1.0f - decay) / (1.0f + decay);
    return s < 0.4f ? near_zero : x < 0.0f ? -far : far;
}
