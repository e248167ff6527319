#include <stdint.h>

#if UNROLL
#define TILE_LOOP _Pragma("GCC unroll 4") for
#else
#define TILE_LOOP for
#endif

typedef float vec4 __attribute__((vector_size(16)));
typedef int32_t ivec4 __attribute__((vector_size(16)));

static inline vec4 widen(const int8_t *four) {
    return __builtin_convertvector(((ivec4){four[0], four[1], four[2], four[3]}), vec4);
}

static inline void make_tile(const vec4 *x, const int8_t *w, const vec4 *scale, vec4 *out, int M, int K4, int N4,
                             int row, int column) {
    vec4 sums[ROWS], weights[4];
#if VEC4_TILE
    vec4 tile[ROWS];
#else
    float tile[ROWS][4];
#endif
    TILE_LOOP (int r = 0; r < ROWS; r++) sums[r] = (vec4){0};

    for (int k = 0; k < K4; k++) {
        TILE_LOOP (int i = 0; i < 4; i++) weights[i] = widen(w + 4 * ((4 * k + i) * N4 + column));
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            const vec4 four = x[(row + r < M ? row + r : M - 1) * K4 + k];
#if VEC4_TILE
            tile[r] = four;
#else
            tile[r][0] = four[0], tile[r][1] = four[1], tile[r][2] = four[2], tile[r][3] = four[3];
#endif
        }
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            sums[r] += tile[r][0] * weights[0] + tile[r][1] * weights[1]
                     + tile[r][2] * weights[2] + tile[r][3] * weights[3];
        }
    }

    TILE_LOOP (int r = 0; r < ROWS; r++) {
        if (row + r < M) out[(row + r) * N4 + column] = sums[r] * scale[column];
    }
}

void linear(const vec4 *x, const int8_t *w, const vec4 *scale, vec4 *out, int M, int K, int N) {
    for (int row = 0; row < M; row += ROWS) {
        for (int column = 0; column < N / 4; column++) make_tile(x, w, scale, out, M, K / 4, N / 4, row, column);
    }
}
