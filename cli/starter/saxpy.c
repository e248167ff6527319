void saxpy(const float *restrict x, float *restrict y, int n) {
    for (int i = 0; i < n; i += UNROLL)
        for (int u = 0; u < UNROLL; u++)
            y[i + u] += 2.0f * x[i + u];
}
