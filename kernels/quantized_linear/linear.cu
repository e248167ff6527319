#if UNROLL
#define TILE_LOOP _Pragma("unroll") for
#else
#define TILE_LOOP for
#endif

__device__ inline float4 widen(char4 v) { return make_float4(v.x, v.y, v.z, v.w); }
__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ inline float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
__device__ inline float4 operator*(float a, float4 b) { return {a * b.x, a * b.y, a * b.z, a * b.w}; }

extern "C" __global__ void linear(const float4 *x, const char4 *w, const float4 *scale, float4 *out,
                                  int M, int K, int N) {
    const int K4 = K / 4, N4 = N / 4;
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    const int column = index % N4, row = index / N4 * ROWS;
    if (row >= M) return;

    float4 sums[ROWS], weights[4];
#if VEC4_TILE
    float4 tile[ROWS];
#else
    float tile[ROWS][4];
#endif
    TILE_LOOP (int r = 0; r < ROWS; r++) sums[r] = make_float4(0, 0, 0, 0);

    for (int k = 0; k < K4; k++) {
        TILE_LOOP (int i = 0; i < 4; i++) weights[i] = widen(w[(4 * k + i) * N4 + column]);
        TILE_LOOP (int r = 0; r < ROWS; r++) {
            const float4 four = x[min(row + r, M - 1) * K4 + k];
#if VEC4_TILE
            tile[r] = four;
#else
            tile[r][0] = four.x, tile[r][1] = four.y, tile[r][2] = four.z, tile[r][3] = four.w;
#endif
        }
        TILE_LOOP (int r = 0; r < ROWS; r++) {
#if VEC4_TILE
            sums[r] = sums[r] + (tile[r].x * weights[0] + tile[r].y * weights[1]
                               + tile[r].z * weights[2] + tile[r].w * weights[3]);
#else
            sums[r] = sums[r] + (tile[r][0] * weights[0] + tile[r][1] * weights[1]
                               + tile[r][2] * weights[2] + tile[r][3] * weights[3]);
#endif
        }
    }

    TILE_LOOP (int r = 0; r < ROWS; r++) {
        if (row + r < M) out[(row + r) * N4 + column] = sums[r] * scale[column];
    }
}
