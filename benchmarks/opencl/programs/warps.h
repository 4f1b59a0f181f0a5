// Reductions over the GROUP work-items along axis 0, which stand for a warp.
#if SUB_GROUPS

#define WARP_KERNEL kernel __attribute__((intel_reqd_sub_group_size(GROUP)))
#define warp_sum(value, scratch) sub_group_reduce_add(value)
#define warp_max(value, scratch) sub_group_reduce_max(value)

#else

// The work-group is one warp, and its first item does the reduction. On PoCL that is quicker than a tree.
#define WARP_KERNEL kernel
#define REDUCTION(name, combined)                                                      \
    static inline float name(float value, local float *scratch) {                      \
        scratch[get_local_id(0)] = value;                                              \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        if (get_local_id(0) == 0)                                                      \
            for (size_t other = 1; other < GROUP; other++) scratch[0] = combined;      \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        value = scratch[0];                                                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                  \
        return value;                                                                  \
    }
REDUCTION(warp_sum, scratch[0] + scratch[other])
REDUCTION(warp_max, fmax(scratch[0], scratch[other]))

#endif
