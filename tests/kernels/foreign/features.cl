#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#include "near.h"

#define I get_global_id(0)
#define IN __global const float *x
#define OUT __global float *y

typedef struct { float position[3]; int id; } particle;

__kernel void includes(IN, OUT) { y[I] = SLOPE * x[I]; }

void reverse(IN, OUT, __local float *tile) {
    tile[get_local_id(0)] = x[I];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[I] = tile[GROUP - 1 - get_local_id(0)];
}

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void group_define(IN, OUT) {
    __local float tile[GROUP];
    reverse(x, y, tile);
}

__kernel void dynamic_local(IN, OUT, __local float *tile) { reverse(x, y, tile); }

__kernel void scalars(IN, int addend, OUT, float factor, uint large) {
    y[I] = factor * x[I] + addend + large / 1000000000u;
}

__kernel void wide_scalars(IN, OUT, char a, long b, ushort c, double d, float e, uchar f) {
    y[I] = d * x[I] + a + (b >> 40) + c / 1000 + e + f;
}

__kernel void grid_2d(IN, OUT) {
    y[I * get_global_size(1) + get_global_id(1)] = x[get_global_id(1) * get_global_size(0) + I];
}

__kernel void grid_3d(IN, OUT) {
    const size_t row = get_global_id(1), plane = get_global_id(2), height = get_global_size(1);
    y[(I * height + row) * get_global_size(2) + plane] = x[(plane * height + row) * get_global_size(0) + I];
}

__kernel void structs(__global const particle *x, __global particle *y) {
    for (int axis = 0; axis < 3; axis++) y[I].position[axis] = 3 * x[I].position[axis];
    y[I].id = -x[I].id;
}

__kernel void halves(__global const half *x, __global half *y) { vstore_half(3 * vload_half(I, x), I, y); }

__kernel void gather(IN, OUT, __global const int *indices) { y[I] = x[indices[I]]; }

__kernel void reduction(IN, OUT, int count, int sums) {
    if (I >= sums) return;
    float sum = 0;
    for (int i = 0; i < count; i++) sum += x[I * count + i];
    y[I] = sum;
}

__kernel void border(IN, OUT) {
    if (I > 0 && I < COUNT - 1) y[I] = x[I - 1] + x[I + 1];
}
