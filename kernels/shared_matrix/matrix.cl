#if WIDE
void store_row(__local float *at, float4 row) { *(__local float4 *)at = row; }
float4 load_row(__local const float *at) { return *(__local const float4 *)at; }
#else
void store_row(__local float *at, float4 row) { at[0] = row.x, at[1] = row.y, at[2] = row.z, at[3] = row.w; }
float4 load_row(__local const float *at) { return (float4)(at[0], at[1], at[2], at[3]); }
#endif

__kernel void share(__global const float4 *matrices, __global float4 *sums, int groups, int rounds, int shift) {
    __local float storage[20] __attribute__((aligned(16)));
    __local float *matrix = storage + shift;

    float4 sum[4] = {(float4)(0), (float4)(0), (float4)(0), (float4)(0)};
    for (int turn = 0; turn < rounds; turn++) {
        __global const float4 *source = matrices + 4 * (get_group_id(0) * rounds + turn);
#pragma unroll
        for (int r = 0; r < 4; r++) store_row(matrix + 4 * r, source[r]);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int r = 0; r < 4; r++) sum[r] += load_row(matrix + 4 * r);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int r = 0; r < 4; r++) sums[4 * get_global_id(0) + r] = sum[r];
}
