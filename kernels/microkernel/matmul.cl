#include "abi.h"

#if INLINE
#define LINKAGE static inline __attribute__((always_inline))
#else
#define LINKAGE __attribute__((noinline))
#endif

#if BF16
typedef ushort2 pair;
typedef float element;
typedef float2 wide_pair;
#define WIDEN(values) as_float2(convert_uint2(values) << 16)
#else
typedef char2 pair;
typedef int element;
typedef int2 wide_pair;
#define WIDEN(values) convert_int2(values)
#endif

// N0 work items stand for the lanes of a vector register: each makes one column of every fragment.
LINKAGE void microkernel(__global const pair *lhs, int lhs_offset, __global const pair *rhs, int rhs_offset,
                         __global element *acc, int acc_offset, SCALAR_PARAMETERS) {
    for (int i = 0; i < tiles_m; i++) {
        for (int j = 0; j < tiles_n; j++) {
            __global element *fragment = acc + ACC_FRAGMENT(i, j);
            element sums[M0];
#pragma unroll
            for (int m = 0; m < M0; m++) sums[m] = fragment[m * N0];
            for (int k = 0; k < k_outer; k++) {
                for (int t = 0; t < tiles_k; t++) {
                    __global const pair *rows = lhs + LHS_FRAGMENT(k, i, t);
                    const wide_pair column = WIDEN(rhs[RHS_FRAGMENT(k, j, t)]);
#pragma unroll
                    for (int m = 0; m < M0; m++) {
                        const wide_pair row = WIDEN(rows[m]);
                        sums[m] += row.x * column.x + row.y * column.y;
                    }
                }
            }
#pragma unroll
            for (int m = 0; m < M0; m++) fragment[m * N0] = sums[m];
        }
    }
}

__kernel void matmul(__global const pair *lhs, __global const pair *rhs, __global element *acc, int m_outer,
                     int n_outer, int k_outer, int acc_stride, int tiles_m, int tiles_n, int tiles_k) {
    const int tile = get_global_id(0) / N0, lane = get_global_id(0) % N0;
    if (tile >= m_outer * n_outer) return;
    microkernel(lhs, LHS_OFFSET(tile), rhs, RHS_OFFSET(tile) + lane, acc, ACC_OFFSET(tile) + lane, SCALARS);
}
