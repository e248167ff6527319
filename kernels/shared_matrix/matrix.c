#include <string.h>

typedef float vec4 __attribute__((vector_size(16), may_alias));

#if WIDE
static inline void store_row(float *at, vec4 row) { *(vec4 *)at = row; }
static inline vec4 load_row(const float *at) { return *(const vec4 *)at; }
#else
static inline void store_row(float *at, vec4 row) { at[0] = row[0], at[1] = row[1], at[2] = row[2], at[3] = row[3]; }
static inline vec4 load_row(const float *at) { return (vec4){at[0], at[1], at[2], at[3]}; }
#endif

// A group's threads are the turns of a loop here. This keeps the compiler from merging their accesses into one.
static inline void end_thread(float *matrix) { __asm__ volatile("" : : "r"(matrix) : "memory"); }

void share(const vec4 *matrices, vec4 *sums, int groups, int rounds, int shift) {
    // On a cache line's start, so that the time doesn't depend on where the stack happens to lie.
    _Alignas(64) float storage[20];
    float *matrix = storage + shift;

    for (int group = 0; group < groups; group++) {
        vec4 *sum = sums + 4 * THREADS * group;
        memset(sum, 0, 4 * THREADS * sizeof *sum);
        for (int turn = 0; turn < rounds; turn++) {
            const vec4 *source = matrices + 4 * (group * rounds + turn);
            for (int thread = 0; thread < THREADS; thread++) {
#pragma GCC unroll 4
                for (int r = 0; r < 4; r++) store_row(matrix + 4 * r, source[r]);
                end_thread(matrix);
            }
            for (int thread = 0; thread < THREADS; thread++) {
#pragma GCC unroll 4
                for (int r = 0; r < 4; r++) sum[4 * thread + r] += load_row(matrix + 4 * r);
                end_thread(matrix);
            }
        }
    }
}
