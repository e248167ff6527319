// As work.cl.
extern "C" __global__ void work(const unsigned *data, unsigned *out, unsigned mask, unsigned steps) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
    float value = data[id & mask];
    for (unsigned step = 0; step < steps; step++)
#if COMPUTE
        value = fmaf(value, 0.5f, 1.0f);
#else
        value += data[(id + step * stride) & mask];
#endif
    if (id == 0 || value < 0) out[0] = value < 0 ? SALT : data[0];
}
