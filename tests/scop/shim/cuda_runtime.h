// The part of CUDA that generated code uses, on the CPU. Threads run one after another
// in a shuffled order, so a dependence between two of them changes the result.
//
// The environment steers it:
//   SHIM_SEED    seeds the order
//   SHIM_BLOCKS  caps each side of a grid
//   SHIM_FAIL    names a function that fails
// At exit it prints `shim: launches=L in=BYTES out=BYTES allocated=BYTES` on stderr.
#pragma once
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__
#define __host__

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
};
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

inline dim3 gridDim, blockDim, blockIdx, threadIdx;
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fmul_rn(float a, float b) { return a * b; }

inline struct Shim {
  char *memory = nullptr;
  size_t size = 0, launches = 0, in = 0, out = 0, allocated = 0;

  Shim() { srand48(setting("SHIM_SEED", 1)); }
  ~Shim() {
    fprintf(stderr, "shim: launches=%zu in=%zu out=%zu allocated=%zu%s\n", launches, in,
            out, allocated, memory ? " leak" : "");
  }
  static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
  }
  static bool fails(const char *function) {
    return getenv("SHIM_FAIL") && !strcmp(getenv("SHIM_FAIL"), function);
  }
  bool holds(const void *start, size_t bytes) const {
    return (const char *)start >= memory && (const char *)start + bytes <= memory + size;
  }
  cudaError_t copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
    const bool inward = kind == cudaMemcpyHostToDevice;
    if (!holds(inward ? to : from, bytes) || holds(inward ? from : to, bytes))
      return cudaErrorInvalidValue;
    memcpy(to, from, bytes);
    (inward ? in : out) += bytes;
    return cudaSuccess;
  }
} shim;

inline const char *cudaGetErrorString(cudaError_t) { return "refused by the shim"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }

inline cudaError_t cudaStreamSynchronize(int) {
  return shim.fails(__func__) ? cudaErrorInvalidValue : cudaSuccess;
}

inline cudaError_t cudaMalloc(void **result, size_t bytes) {
  if (shim.fails(__func__) || shim.memory) return cudaErrorInvalidValue;
  if (shim.fails("memory")) return cudaErrorMemoryAllocation;
  // Junk, so that an element which was not copied in shows.
  *result = shim.memory = (char *)memset(malloc(bytes), 0x5a, bytes);
  shim.allocated += shim.size = bytes;
  return cudaSuccess;
}

inline cudaError_t cudaFree(void *memory) {
  if (shim.fails(__func__) || memory != shim.memory) return cudaErrorInvalidValue;
  free(memory);
  shim.memory = nullptr;
  return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
  return shim.fails(__func__) ? cudaErrorInvalidValue : shim.copy(to, from, bytes, kind);
}

inline cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  if (shim.fails(__func__) || width > to_pitch || width > from_pitch)
    return cudaErrorInvalidValue;
  for (size_t row = 0; row < height; row++)
    if (shim.copy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width, kind))
      return cudaErrorInvalidValue;
  return cudaSuccess;
}

// Returns the threads of a launch in a random order, or null if CUDA would refuse it.
inline size_t *shim_threads(const cudaLaunchConfig_t &config, size_t &count) {
  gridDim = config.gridDim, blockDim = config.blockDim;
  const size_t block = (size_t)blockDim.x * blockDim.y * blockDim.z;
  if (block > 1024 || gridDim.x >> 31 || gridDim.y >> 16 || gridDim.z >> 16) return nullptr;
  const unsigned cap = shim.setting("SHIM_BLOCKS", 1u << 31);
  gridDim = dim3(fmin(gridDim.x, cap), fmin(gridDim.y, cap), fmin(gridDim.z, cap));
  count = block * gridDim.x * gridDim.y * gridDim.z;
  if (count == 0) return nullptr;
  size_t *order = (size_t *)calloc(count, sizeof *order);
  for (size_t next = 0; next < count; next++) {
    const size_t other = lrand48() % (next + 1);
    order[next] = order[other];
    order[other] = next;
  }
  return order;
}

inline void shim_enter(size_t thread) {
  threadIdx.x = thread % blockDim.x, thread /= blockDim.x;
  threadIdx.y = thread % blockDim.y, thread /= blockDim.y;
  threadIdx.z = thread % blockDim.z, thread /= blockDim.z;
  blockIdx.x = thread % gridDim.x, thread /= gridDim.x;
  blockIdx.y = thread % gridDim.y, blockIdx.z = thread / gridDim.y;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  size_t count, *order = shim.fails(__func__) ? nullptr : shim_threads(*config, count);
  if (!order) return cudaErrorInvalidValue;
  for (size_t next = 0; next < count; next++) {
    shim_enter(order[next]);
    kernel(arguments...);
  }
  free(order);
  shim.launches++;
  return cudaSuccess;
}
