#include "abi.h"

#if INLINE
#define LINKAGE __device__ __forceinline__
#else
#define LINKAGE __device__ __noinline__
#endif

#if BF16
typedef ushort2 pair;
typedef float element;
__device__ inline float widen(unsigned short bits) { return __uint_as_float((unsigned)bits << 16); }
#else
typedef char2 pair;
typedef int element;
__device__ inline int widen(signed char value) { return value; }
#endif

// N0 threads stand for the lanes of a vector register: each makes one column of every fragment.
LINKAGE void microkernel(const pair *lhs, int lhs_offset, const pair *rhs, int rhs_offset, element *acc, int acc_offset,
                         SCALAR_PARAMETERS) {
    for (int i = 0; i < tiles_m; i++) {
        for (int j = 0; j < tiles_n; j++) {
            element *fragment = acc + ACC_FRAGMENT(i, j);
            element sums[M0];
#pragma unroll
            for (int m = 0; m < M0; m++) sums[m] = fragment[m * N0];
            for (int k = 0; k < k_outer; k++) {
                for (int t = 0; t < tiles_k; t++) {
                    const pair *rows = lhs + LHS_FRAGMENT(k, i, t);
                    const pair column = rhs[RHS_FRAGMENT(k, j, t)];
#pragma unroll
                    for (int m = 0; m < M0; m++) {
                        const pair row = rows[m];
                        sums[m] += widen(row.x) * widen(column.x) + widen(row.y) * widen(column.y);
                    }
                }
            }
#pragma unroll
            for (int m = 0; m < M0; m++) fragment[m * N0] = sums[m];
        }
    }
}

extern "C" __global__ void matmul(const pair *lhs, const pair *rhs, element *acc, int m_outer, int n_outer, int k_outer,
                                  int acc_stride, int tiles_m, int tiles_n, int tiles_k) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    const int tile = index / N0, lane = index % N0;
    if (tile >= m_outer * n_outer) return;
    microkernel(lhs, LHS_OFFSET(tile), rhs, RHS_OFFSET(tile) + lane, acc, ACC_OFFSET(tile) + lane, SCALARS);
}
