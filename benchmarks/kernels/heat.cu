// python -m genlib kernels benchmarks/kernels/heat.cu -o benchmarks/heat.py --arch compute_75

// One Jacobi step on an n by n grid whose border stays as it is.
extern "C" __global__ void relax(float *next, const float *now, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    int i = y * n + x;
    bool is_border = x == 0 || y == 0 || x == n - 1 || y == n - 1;
    next[i] = is_border ? now[i] : 0.25f * (now[i - 1] + now[i + 1] + now[i - n] + now[i + n]);
}
