__global__ void saxpy(const float *x, float *y, int n) {
    for (int u = 0; u < UNROLL; u++) {
        int i = (blockIdx.x * blockDim.x + threadIdx.x) * UNROLL + u;
        if (i < n) y[i] += 2.0f * x[i];
    }
}
