// Kernels that reach variables of their module, and one that reaches none.

__constant__ unsigned factor;
__device__ unsigned total;

extern "C" {

__global__ void get_factor(unsigned *out) { *out = factor; }

__global__ void get_total(unsigned *out) { *out = total; }

__global__ void double_total(unsigned salt) { total = 2 * total + salt; }

__global__ void plain(unsigned *out) { *out = 1; }
}
