#include <stdint.h>
#include <string.h>

#include "abi.h"

#if INLINE
#define LINKAGE static inline __attribute__((always_inline))
#else
#define LINKAGE static __attribute__((noinline))
#endif

#if BF16
typedef uint16_t pair[2];
typedef float element;
#else
typedef int8_t pair[2];
typedef int32_t element;
#endif
typedef element row __attribute__((vector_size(4 * N0), may_alias));

// add_fragment adds the product of an M0 × 2 and a 2 × N0 fragment to the sums.
#if BF16 && defined(__AVX512BF16__) && !PORTABLE
#include <immintrin.h>

static inline __attribute__((always_inline)) void add_fragment(row *sums, const pair *lhs, const pair *rhs) {
    int32_t both;
    memcpy(&both, lhs, sizeof both);
    sums[0] = _mm512_dpbf16_ps(sums[0], (__m512bh)_mm512_set1_epi32(both), (__m512bh)_mm512_loadu_si512(rhs));
}
#elif !BF16 && defined(__AVX512VNNI__) && defined(__AVX512BW__) && !PORTABLE
#include <immintrin.h>

static inline __attribute__((always_inline)) void add_fragment(row *sums, const pair *lhs, const pair *rhs) {
    const __m512i rows = _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)lhs));
    const __m512i columns = _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)rhs));
#pragma GCC unroll 16
    for (int m = 0; m < M0; m++) {
        const __m512i both = _mm512_permutexvar_epi32(_mm512_set1_epi32(m), rows);
        sums[m] = (row)_mm512_dpwssd_epi32((__m512i)sums[m], both, columns);
    }
}
#else
static inline element widen(const pair values, int k) {
#if BF16
    const union { uint32_t bits; float value; } wide = {(uint32_t)values[k] << 16};
    return wide.value;
#else
    return values[k];
#endif
}

static inline __attribute__((always_inline)) void add_fragment(row *sums, const pair *lhs, const pair *rhs) {
    row first = {0}, second = {0};
    for (int n = 0; n < N0; n++) first[n] = widen(rhs[n], 0), second[n] = widen(rhs[n], 1);
#pragma GCC unroll 16
    for (int m = 0; m < M0; m++) sums[m] += widen(lhs[m], 0) * first + widen(lhs[m], 1) * second;
}
#endif

LINKAGE void microkernel(const pair *lhs, int lhs_offset, const pair *rhs, int rhs_offset, element *acc, int acc_offset,
                         SCALAR_PARAMETERS) {
    for (int i = 0; i < tiles_m; i++) {
        for (int j = 0; j < tiles_n; j++) {
            row *fragment = (row *)(acc + ACC_FRAGMENT(i, j));
            row sums[M0];
#pragma GCC unroll 16
            for (int m = 0; m < M0; m++) sums[m] = fragment[m];
            for (int k = 0; k < k_outer; k++) {
                for (int t = 0; t < tiles_k; t++) {
                    add_fragment(sums, lhs + LHS_FRAGMENT(k, i, t), rhs + RHS_FRAGMENT(k, j, t));
                }
            }
#pragma GCC unroll 16
            for (int m = 0; m < M0; m++) fragment[m] = sums[m];
        }
    }
}

void matmul(const pair *lhs, const pair *rhs, element *acc, int m_outer, int n_outer, int k_outer, int acc_stride,
            int tiles_m, int tiles_n, int tiles_k) {
    for (int tile = 0; tile < m_outer * n_outer; tile++) {
        microkernel(lhs, LHS_OFFSET(tile), rhs, RHS_OFFSET(tile), acc, ACC_OFFSET(tile), SCALARS);
    }
}
