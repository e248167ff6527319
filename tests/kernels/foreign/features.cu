#include <cuda_fp16.h>

#include "near.h"

#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL extern "C" __global__ void

struct particle { float position[3]; int id; };

KERNEL includes(const float *x, float *y) { y[I] = SLOPE * x[I]; }

__device__ void reverse(const float *x, float *y, float *tile) {
    tile[threadIdx.x] = x[I];
    __syncthreads();
    y[I] = tile[GROUP - 1 - threadIdx.x];
}

KERNEL __launch_bounds__(GROUP) group_define(const float *x, float *y) {
    __shared__ float tile[GROUP];
    reverse(x, y, tile);
}

extern __shared__ float sized_at_launch[];

KERNEL dynamic_local(const float *x, float *y) { reverse(x, y, sized_at_launch); }

KERNEL large_shared(const float *x, float *y) { reverse(x, y, sized_at_launch + 60 * 256 - GROUP); }

KERNEL scalars(const float *x, int addend, float *y, float factor, unsigned large) {
    y[I] = factor * x[I] + addend + large / 1000000000u;
}

KERNEL wide_scalars(const float *x, float *y, signed char a, long long b, unsigned short c, double d, float e,
                    unsigned char f) {
    y[I] = d * x[I] + a + (b >> 40) + c / 1000 + e + f;
}

__constant__ int addend;
__constant__ float line[2];

KERNEL constants(const float *x, float *y) { y[I] = line[0] * x[I] + addend + line[1]; }

namespace ops {
template <typename T, int factor> __global__ void scale(const T *x, T *y) { y[I] = factor * x[I]; }
}

KERNEL grid_2d(const float *x, float *y) {
    const unsigned row = blockIdx.y * blockDim.y + threadIdx.y;
    y[I * gridDim.y * blockDim.y + row] = x[row * gridDim.x * blockDim.x + I];
}

KERNEL grid_3d(const float *x, float *y) {
    const unsigned row = blockIdx.y * blockDim.y + threadIdx.y, plane = blockIdx.z * blockDim.z + threadIdx.z;
    const unsigned width = gridDim.x * blockDim.x, height = gridDim.y * blockDim.y, depth = gridDim.z * blockDim.z;
    y[(I * height + row) * depth + plane] = x[(plane * height + row) * width + I];
}

KERNEL structs(const particle *x, particle *y) {
    y[I] = {{3 * x[I].position[0], 3 * x[I].position[1], 3 * x[I].position[2]}, -x[I].id};
}

KERNEL halves(const __half *x, __half *y) { y[I] = __float2half(3 * __half2float(x[I])); }

KERNEL gather(const float *x, float *y, const int *indices) { y[I] = x[indices[I]]; }

// No extern "C": the entry is found by its C++ name.
__global__ void reduction(const float *x, float *y, int length, int sums) {
    if (I >= sums) return;
    float sum = 0;
    for (int i = 0; i < length; i++) sum += x[I * length + i];
    y[I] = sum;
}

KERNEL border(const float *x, float *y) {
    if (I > 0 && I < COUNT - 1) y[I] = x[I - 1] + x[I + 1];
}
