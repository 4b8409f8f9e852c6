#include <cooperative_groups.h>

__device__ int table[4] = {2, 3, 5, 7};

extern "C" __global__ void add(int *data, int amount) {
  data[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

extern "C" __global__ void read_table(int *out) {
  out[threadIdx.x] = table[threadIdx.x];
}

extern "C" __global__ void shape(unsigned *out) {
  unsigned shared;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  out[6] = shared;
}

struct Pair {
  short first;
  double second;
};

extern "C" __global__ void mixed(double *out, signed char a, double b, Pair c, float d) {
  out[0] = a, out[1] = b, out[2] = c.first, out[3] = c.second, out[4] = d;
}

extern "C" __global__ void scale(float *data, float factor, int offset) {
  float &item = data[blockIdx.x * blockDim.x + threadIdx.x];
  item = item * factor + offset;
}

// Right only if every block has read before any writes.
extern "C" __global__ void reverse(int *data) {
  auto grid = cooperative_groups::this_grid();
  int mine = data[grid.thread_rank()];
  grid.sync();
  data[grid.size() - 1 - grid.thread_rank()] = mine;
}

extern "C" __global__ void which_multiprocessor(unsigned *out) {
  asm("mov.u32 %0, %%smid;" : "=r"(out[blockIdx.x]));
}
