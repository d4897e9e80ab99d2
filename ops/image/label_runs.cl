// The first place from `i` that does not hold `value`, or else `end`.
INLINE int KERNEL_past(global const int *values, int i, int end, int value) {
#ifdef LANES
    typedef ulong Pairs __attribute__((ext_vector_type(4), aligned(4)));
    for (; end - i >= 8; i += 8) {
        Pairs other = *(global const Pairs *)(values + i) ^ (uint)value * 0x100000001UL;
        if (other.x | other.y | other.z | other.w) break;
    }
#endif
    while (i < end && values[i] == value) i++;
    return i;
}
