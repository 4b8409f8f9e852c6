// The kernels that the tests of launching use.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum Mode { PLAIN, NEGATED = 5 };

struct Particle {
    char tag;
    double mass;
    float3 position;
    short cells[3];
};

struct View {
    const float *data;
    int stride;
};

__constant__ float weights[2][3];
__device__ int counter;
__device__ Particle origin;

extern "C" {

__global__ void saxpy(float *y, const float *x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * (x ? x[i] : 1.0f);
}

__global__ void narrow(float *out, __half h, __nv_bfloat16 b, bool flag, Mode mode,
                       unsigned char byte, long long big) {
    out[0] = h, out[1] = b, out[2] = flag, out[3] = mode, out[4] = byte, out[5] = big;
}

__global__ void weigh(double *out, Particle p, float3 shift) {
    *out = p.tag + p.mass * (p.position.z + shift.z) + p.cells[2];
}

__global__ void masses(double *out, const Particle *particles) {
    out[threadIdx.x] = particles[threadIdx.x].mass;
}

__global__ void gather(float *out, View view) {
    out[threadIdx.x] = view.data[threadIdx.x * view.stride];
}

__global__ void wide(float4 *out, void *anything) { out[threadIdx.x].w = 1; }

__global__ void count(int step) { atomicAdd(&counter, step * weights[1][2] + origin.cells[1]); }

__global__ void reverse(int *out, int n) {
    extern __shared__ int staged[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = i;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = staged[n - 1 - i];
}

__global__ void __launch_bounds__(128) bounded(int *out) { *out = blockDim.x; }

__global__ void slow_fill(float *out, float value, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    out[threadIdx.x] = value;
}

__global__ void cluster_size(int *out, int scale) {
    int size = 1;
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
#endif
    *out = size * scale;
}

__global__ void sample(float *out, cudaTextureObject_t texture) {
    out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}
}
