// A GPU's built-in functions are its fastest.
#define load_half vload_half
#define store_half vstore_half
#define exp_float exp
#define erf_float erf
#define tanh_float tanh
#define sqrt_float sqrt
#define abs_integer(x, negated) max(x, negated)  // a runtime's own abs may overflow on the lowest value
#define fabs_float fabs
#define floor_float floor
#define ceil_float ceil
#define rint_float rint
#define ALONG_ROW  // a hint to a CPU's vectoriser

#define ROLLED _Pragma("unroll 1")
#define TIMES(value, four) ((value) * (four))

// The same for words of bytes, which are unsigned on the left.
INLINE int4 bytes_times(int word, int4 words) {
    return (word & 255) * (words << 24 >> 24) + (word >> 8 & 255) * (words << 16 >> 24)
        + (word >> 16 & 255) * (words << 8 >> 24) + (word >> 24 & 255) * (words >> 24);
}

// One of a vector's four values. In an unrolled loop `lane` is a constant, so nothing is left of the choice.
#define LANE(four, lane) ((lane) == 0 ? (four).x : (lane) == 1 ? (four).y : (lane) == 2 ? (four).z : (four).w)
#define SET_LANE(four, lane, value) \
    if ((lane) == 0) (four).x = value; else if ((lane) == 1) (four).y = value; \
    else if ((lane) == 2) (four).z = value; else (four).w = value

// Left to itself, Intel's compiler gives many tiles only eight work-items a thread, though sixteen fit.
#ifdef cl_intel_required_subgroup_size
#define SIXTEEN_A_THREAD __attribute__((intel_reqd_sub_group_size(16)))
#else
#define SIXTEEN_A_THREAD
#endif

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
