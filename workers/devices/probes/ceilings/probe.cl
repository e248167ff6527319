#if defined(EMPTY)
typedef uint item;
#elif defined(COPY) && WORDS_PER_ITEM == 16
typedef uint16 item;
#elif defined(COPY)
typedef uint4 item;
#elif WORDS_PER_ITEM == 1
typedef float item;
#elif defined(__AVX512F__) // One register per chain: wider vectors would spill.
typedef float16 item;
#elif defined(__AVX__)
typedef float8 item;
#else
typedef float4 item;
#endif

__kernel void probe(__global const item *x, __global item *y, int words, int steps, float factor, float addend) {
#if defined(FMA)
    const int pieces = 4 * WORDS_PER_ITEM / sizeof(item);
    for (int piece = 0; piece < pieces; piece++) {
        const size_t i = get_global_id(0) * pieces + piece;
        item chains[CHAINS], sum = 0;
#pragma unroll
        for (int c = 0; c < CHAINS; c++) chains[c] = x[i] + (float)c;
        for (int step = 0; step < steps; step += 16) {
#pragma unroll
            for (int n = 0; n < 16 * CHAINS; n++) chains[n % CHAINS] = chains[n % CHAINS] * factor + addend;
        }
#pragma unroll
        for (int c = 0; c < CHAINS; c++) sum += chains[c];
        y[i] = sum;
    }
#else
    y[get_global_id(0)] = x[get_global_id(0)];
#endif
}
