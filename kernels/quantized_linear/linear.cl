#if UNROLL
#define TILE_LOOP _Pragma("unroll") for
#else
#define TILE_LOOP for
#endif

#if TEXTURES
#define TENSORS read_only image2d_t x, read_only image2d_t w, read_only image2d_t scale, write_only image2d_t out
#define X(row, k) read_imagef(x, (int2)(k, row))
#define W(k, column) read_imagei(w, (int2)(column, k))
#define STORE(row, column, sum) write_imagef(out, (int2)(column, row), sum * read_imagef(scale, (int2)(column, 0)))
#else
#define TENSORS __global const float4 *x, __global const char4 *w, __global const float4 *scale, __global float4 *out
#define X(row, k) x[(row) * K4 + k]
#define W(k, column) w[(k) * N4 + column]
#define STORE(row, column, sum) out[(row) * N4 + column] = sum * scale[column]
#endif

__kernel void linear(TENSORS, int M, int K, int N) {
    const int K4 = K / 4, N4 = N / 4;
    const int column = (int)get_global_id(0) % N4;
    const int row = (int)get_global_id(0) / N4 * ROWS;
    if (row >= M) return;

    float4 sums[ROWS], weights[4];
#if VEC4_TILE
    float4 tile[ROWS];
#else
    float tile[ROWS][4];
#endif
    TILE_LOOP (int r = 0; r < ROWS; r++) sums[r] = 0;

    for (int k = 0; k < K4; k++) {
        TILE_LOOP (int i = 0; i < 4; i++) weights[i] = convert_float4(W(4 * k + i, column));
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            const float4 four = X(min(row + r, M - 1), k);
#if VEC4_TILE
            tile[r] = four;
#else
            tile[r][0] = four.x, tile[r][1] = four.y, tile[r][2] = four.z, tile[r][3] = four.w;
#endif
        }
        TILE_LOOP (int r = 0; r < ROWS; r++) {
#if VEC4_TILE
            sums[r] += tile[r].x * weights[0] + tile[r].y * weights[1]
                     + tile[r].z * weights[2] + tile[r].w * weights[3];
#else
            sums[r] += tile[r][0] * weights[0] + tile[r][1] * weights[1]
                     + tile[r][2] * weights[2] + tile[r][3] * weights[3];
#endif
        }
    }

    TILE_LOOP (int r = 0; r < ROWS; r++) {
        if (row + r < M) STORE(row + r, column, sums[r]);
    }
}
