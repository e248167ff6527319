#if defined(EMPTY)
typedef unsigned item;
#elif defined(COPY)
typedef uint4 item;
#else
typedef float item;
#endif

extern "C" __global__ void probe(const item *x, item *y, int words, int steps, float factor, float addend) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#if defined(FMA)
    float chains[CHAINS], sum = 0;
#pragma unroll
    for (int c = 0; c < CHAINS; c++) chains[c] = x[i] + c;
    for (int step = 0; step < steps; step += 16) {
#pragma unroll
        for (int n = 0; n < 16 * CHAINS; n++) chains[n % CHAINS] = fmaf(chains[n % CHAINS], factor, addend);
    }
#pragma unroll
    for (int c = 0; c < CHAINS; c++) sum += chains[c];
    y[i] = sum;
#else
    y[i] = x[i];
#endif
}
