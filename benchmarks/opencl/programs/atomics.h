static inline void add_float(volatile global float *target, float value) {
#if FLOAT_ATOMICS
    atomic_fetch_add_explicit((volatile global atomic_float *)target, value, memory_order_relaxed,
                              memory_scope_device);
#else
    uint seen = as_uint(*target), expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg((volatile global uint *)target, expected, as_uint(as_float(expected) + value));
    } while (seen != expected);
#endif
}
