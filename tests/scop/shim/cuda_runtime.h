// The part of CUDA that generated code uses, on the CPU. Threads run one after another
// in a shuffled order, so a dependence between two of them changes the result.
//
// The environment steers it:
//   SHIM_SEED    seeds the order
//   SHIM_BLOCKS  caps each side of a grid
//   SHIM_FAIL    names a function that fails
// At exit it prints `shim: launches=L in=BYTES out=BYTES allocated=BYTES barriers=B` on stderr.
// `allocated` counts what the pool had to take from the device.
#pragma once
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
typedef struct CUstream_st *cudaStream_t;
enum { cudaLaunchAttributeCooperative };
struct cudaLaunchAttribute {
  int id;
  struct { int cooperative; } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
  int numAttrs;
  cudaLaunchAttribute *attrs;
};
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation,
                   cudaErrorCooperativeLaunchTooLarge };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold, cudaMemPoolAttrReservedMemCurrent };
typedef int cudaMemPool_t;
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

inline dim3 gridDim, blockDim, blockIdx, threadIdx;
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fmul_rn(float a, float b) { return a * b; }

// No two threads run at once, so plain operations will do.
#define SHIM_ATOMIC(name, result) \
  template <class T> T name(T *to, T b) { const T a = *to; *to = result; return a; }
SHIM_ATOMIC(atomicAdd, a + b)
SHIM_ATOMIC(atomicAnd, a & b)
SHIM_ATOMIC(atomicOr, a | b)
SHIM_ATOMIC(atomicXor, a ^ b)
SHIM_ATOMIC(atomicMin, a < b ? a : b)
SHIM_ATOMIC(atomicMax, a > b ? a : b)
template <class T> T atomicCAS(T *to, T expected, T next) {
  T found;
  memcpy(&found, to, sizeof found);
  if (found == expected) memcpy(to, &next, sizeof next);
  return found;
}

// The only assembly in kernels is the instruction that ends a thread.
struct ShimExit {};
#include "blocks.h"
#define asm(exit) throw ShimExit()

inline struct Shim {
  char *memory = nullptr;
  size_t size = 0, launches = 0, in = 0, out = 0, allocated = 0;
  uint64_t pool_held = 0, pool_kept = 0;

  Shim() { srand48(setting("SHIM_SEED", 1)); }
  ~Shim() {
    fprintf(stderr, "shim: launches=%zu in=%zu out=%zu allocated=%zu barriers=%zu%s\n",
            launches, in, out, allocated, shim_block.barriers, memory ? " leak" : "");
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

inline cudaError_t cudaStreamSynchronize(cudaStream_t) {
  return shim.fails(__func__) ? cudaErrorInvalidValue : cudaSuccess;
}

inline cudaError_t cudaMallocAsync(void **result, size_t bytes, cudaStream_t) {
  if (shim.fails(__func__) || shim.memory) return cudaErrorInvalidValue;
  if (shim.fails("memory")) return cudaErrorMemoryAllocation;
  // Junk, so that an element which was not copied in shows.
  *result = shim.memory = (char *)memset(malloc(bytes), 0x5a, bytes);
  shim.size = bytes;
  if (bytes > shim.pool_held) shim.allocated += bytes - shim.pool_held, shim.pool_held = bytes;
  return cudaSuccess;
}

inline cudaError_t cudaFreeAsync(void *memory, cudaStream_t) {
  if (shim.fails(__func__) || memory != shim.memory) return cudaErrorInvalidValue;
  free(memory);
  shim.memory = nullptr;
  if (shim.pool_held > shim.pool_kept) shim.pool_held = 0;
  return cudaSuccess;
}

inline cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int) { return *pool = 0, cudaSuccess; }

inline cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr which, void *value) {
  *(uint64_t *)value = which == cudaMemPoolAttrReleaseThreshold ? shim.pool_kept : shim.pool_held;
  return cudaSuccess;
}

inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr which, void *value) {
  if (which != cudaMemPoolAttrReleaseThreshold) return cudaErrorInvalidValue;
  shim.pool_kept = *(uint64_t *)value;
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t) {
  if (!shim.holds(to, bytes)) return cudaErrorInvalidValue;
  memset(to, byte, bytes);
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

#include "cuda_streams.h"

// Sets the sizes of a launch. Returns its number of blocks, or 0 if CUDA would refuse it.
inline size_t shim_blocks(const cudaLaunchConfig_t &config) {
  gridDim = config.gridDim, blockDim = config.blockDim;
  const size_t block = (size_t)blockDim.x * blockDim.y * blockDim.z;
  if (!block || block > ShimBlock::most_threads) return 0;
  if (gridDim.x >> 31 || gridDim.y >> 16 || gridDim.z >> 16) return 0;
  const unsigned cap = shim.setting("SHIM_BLOCKS", 1u << 31);
  gridDim = dim3(fmin(gridDim.x, cap), fmin(gridDim.y, cap), fmin(gridDim.z, cap));
  return (size_t)gridDim.x * gridDim.y * gridDim.z;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  const size_t count = shim.fails(__func__) ? 0 : shim_blocks(*config);
  if (!count) return cudaErrorInvalidValue;
  size_t *order = shim_order(count);
  auto thread = [&] { kernel(arguments...); };
  for (size_t next = 0; next < count; next++) {
    blockIdx = shim_position(order[next], gridDim);
    shim_block.run([](void *closure) { (*(decltype(thread) *)closure)(); }, &thread);
  }
  free(order);
  shim.launches++;
  return cudaSuccess;
}
