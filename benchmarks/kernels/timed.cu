// Kernels that do just enough to show that every argument arrived.
// python -m genlib kernels benchmarks/kernels/timed.cu -o benchmarks/kernels/timed.py --arch compute_75

extern "C" __global__ void four(float *y, const float *x, float a, int n) {
    *y += a * *x + n;
}

extern "C" __global__ void sixteen(float *y, const float *x1, const float *x2,
                                   const float *x3, const float *x4, const float *x5,
                                   const float *x6, const float *x7, float a, float b,
                                   float c, float d, int j, int k, int m, int n) {
    *y += a * *x1 + b * *x2 + c * *x3 + d * *x4 + j * *x5 + k * *x6 + m * *x7 + n;
}
