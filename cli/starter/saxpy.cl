kernel void saxpy(global const float *x, global float *y, int n) {
    for (int u = 0; u < UNROLL; u++) {
        int i = get_global_id(0) * UNROLL + u;
        if (i < n) y[i] += 2.0f * x[i];
    }
}
