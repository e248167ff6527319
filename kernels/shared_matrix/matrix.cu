#if WIDE
__device__ inline void store_row(float *at, float4 row) { *reinterpret_cast<float4 *>(at) = row; }
__device__ inline float4 load_row(const float *at) { return *reinterpret_cast<const float4 *>(at); }
#else
__device__ inline void store_row(float *at, float4 row) { at[0] = row.x, at[1] = row.y, at[2] = row.z, at[3] = row.w; }
__device__ inline float4 load_row(const float *at) { return make_float4(at[0], at[1], at[2], at[3]); }
#endif

__device__ inline void operator+=(float4 &a, float4 b) { a.x += b.x, a.y += b.y, a.z += b.z, a.w += b.w; }

extern "C" __global__ void share(const float4 *matrices, float4 *sums, int groups, int rounds, int shift) {
    __shared__ __align__(16) float storage[20];
    float *matrix = storage + shift;

    float4 sum[4] = {};
    for (int turn = 0; turn < rounds; turn++) {
        const float4 *source = matrices + 4 * (blockIdx.x * rounds + turn);
#pragma unroll
        for (int r = 0; r < 4; r++) store_row(matrix + 4 * r, source[r]);
        __syncthreads();
#pragma unroll
        for (int r = 0; r < 4; r++) sum[r] += load_row(matrix + 4 * r);
        __syncthreads();
    }
#pragma unroll
    for (int r = 0; r < 4; r++) sums[4 * (blockIdx.x * THREADS + threadIdx.x) + r] = sum[r];
}
