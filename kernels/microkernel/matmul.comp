#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_GOOGLE_include_directive : require

#include "abi.h"

// A word holds one pair of bf16, or two pairs of int8.
#if BF16
#define ELEMENT float
#define WIDE_PAIR vec2
#define PAIR(words, at) intBitsToFloat(ivec2(words[at] << 16, words[at] & ~0xFFFF))
#else
#define ELEMENT int
#define WIDE_PAIR ivec2
#define PAIR(words, at) ((ivec2(words[(at) >> 1]) << (ivec2(24, 16) - 16 * ((at) & 1))) >> 24)
#endif

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Lhs { int lhs[]; };
layout(binding = 1) readonly buffer Rhs { int rhs[]; };
layout(binding = 2) buffer Acc { ELEMENT acc[]; };
layout(push_constant) uniform Scalars {
    int m_outer, n_outer, k_outer, acc_stride, tiles_m, tiles_n, tiles_k;
};

// N0 invocations stand for the lanes of a vector register: each makes one column of every fragment. GLSL has no pointers
// and no way to forbid inlining, so the bases are the bindings, and all that an opaque call hides is the scalars' values.
void microkernel(int lhs_offset, int rhs_offset, int acc_offset, SCALAR_PARAMETERS) {
    for (int i = 0; i < tiles_m; i++) {
        for (int j = 0; j < tiles_n; j++) {
            const int fragment = ACC_FRAGMENT(i, j);
            ELEMENT sums[M0];
            [[unroll]] for (int m = 0; m < M0; m++) sums[m] = acc[fragment + m * N0];
            for (int k = 0; k < k_outer; k++) {
                for (int t = 0; t < tiles_k; t++) {
                    const int rows = LHS_FRAGMENT(k, i, t), columns = RHS_FRAGMENT(k, j, t);
                    const WIDE_PAIR column = PAIR(rhs, columns);
                    [[unroll]] for (int m = 0; m < M0; m++) {
                        const WIDE_PAIR row = PAIR(lhs, rows + m);
                        sums[m] += row.x * column.x + row.y * column.y;
                    }
                }
            }
            [[unroll]] for (int m = 0; m < M0; m++) acc[fragment + m * N0] = sums[m];
        }
    }
}

void main() {
    const int tile = int(gl_GlobalInvocationID.x / N0), lane = int(gl_GlobalInvocationID.x % N0);
    if (tile >= m_outer * n_outer) return;
    microkernel(LHS_OFFSET(tile), RHS_OFFSET(tile) + lane, ACC_OFFSET(tile) + lane, SCALARS);
}
