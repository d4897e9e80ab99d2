// The built-in functions that clflow's own kernels call, in place of clang's header of all of them.
// Each has all its scalar overloads, so that a call means what it would with that header.
#define BUILT_IN __attribute__((overloadable))
#define CONSTANT __attribute__((overloadable, const))
#define READING __attribute__((overloadable, pure))

CONSTANT size_t get_global_id(uint), get_local_id(uint), get_group_id(uint);
BUILT_IN __attribute__((convergent)) void barrier(cl_mem_fence_flags);

#define FOR_FLOAT(T) \
    CONSTANT T sin(T), cos(T), tan(T), asin(T), acos(T), atan(T), sinh(T), cosh(T), tanh(T), asinh(T), acosh(T), \
        atanh(T), exp(T), expm1(T), log(T), log1p(T), erf(T), sqrt(T), cbrt(T), fabs(T), floor(T), ceil(T), rint(T), \
        atan2(T, T), copysign(T, T), fmod(T, T), hypot(T, T), pow(T, T), max(T, T); \
    CONSTANT int isnan(T); \
    BUILT_IN void vstore_half(T, size_t, global half *), vstore_half(T, size_t, local half *), \
        vstore_half(T, size_t, private half *);
FOR_FLOAT(float)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
FOR_FLOAT(double)
#endif

#define FOR_INTEGER(T) CONSTANT T max(T, T), mul_hi(T, T), clz(T);
FOR_INTEGER(char) FOR_INTEGER(short) FOR_INTEGER(int) FOR_INTEGER(long)
FOR_INTEGER(uchar) FOR_INTEGER(ushort) FOR_INTEGER(uint) FOR_INTEGER(ulong)

#define FOR_ATOMIC(T) \
    BUILT_IN T atomic_add(volatile global T *, T), atomic_min(volatile global T *, T), atomic_max(volatile global T *, T);
FOR_ATOMIC(int) FOR_ATOMIC(uint)

READING float vload_half(size_t, const global half *), vload_half(size_t, const private half *);
READING float4 vload_half4(size_t, const global half *), vloada_half4(size_t, const global half *);
BUILT_IN void vstore_half4(float4, size_t, global half *), vstorea_half4(float4, size_t, global half *);

#define FOR_FOURS(T) \
    READING T##4 vload4(size_t, const global T *); \
    BUILT_IN void vstore4(T##4, size_t, global T *);
FOR_FOURS(char) FOR_FOURS(short) FOR_FOURS(int) FOR_FOURS(long) FOR_FOURS(float)
FOR_FOURS(uchar) FOR_FOURS(ushort) FOR_FOURS(uint) FOR_FOURS(ulong)
#ifdef cl_khr_fp64
FOR_FOURS(double)
#endif
#undef CONSTANT
