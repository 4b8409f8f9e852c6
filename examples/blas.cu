// python -m genlib kernels examples/blas.cu -o examples/blas.py --arch compute_75

__global__ void saxpy(float *y, const float *x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
