// The part of CUDA that generated code uses, on the CPU. Threads run one after another
// in a shuffled order, so a dependence between two of them changes the result.
//
// The environment steers it:
//   SHIM_SEED    seeds the order
//   SHIM_BLOCKS  caps each side of a grid
//   SHIM_FAIL    names a function that fails
// At exit it prints `shim: launches=L in=BYTES out=BYTES barriers=B` on stderr.
#pragma once
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mutex>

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
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };

inline dim3 gridDim, blockDim, blockIdx, threadIdx;
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fmul_rn(float a, float b) { return a * b; }

// No two threads run at once, so plain operations will do.
#define SHIM_ATOMIC(name, result) \
  template <class T> T name(T *to, T b) { const T a = *to; *to = result; return a; }
SHIM_ATOMIC(atomicAdd, a + b)
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
double atomicAdd(double *, double) = delete;
#endif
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

typedef std::lock_guard<std::recursive_mutex> ShimLock;

inline struct Shim {
  std::recursive_mutex mutex;  // For the calls that a C program's threads make at once.
  size_t launches = 0, in = 0, out = 0;

  Shim() { srand48(setting("SHIM_SEED", 1)); }
  ~Shim() {
    fprintf(stderr, "shim: launches=%zu in=%zu out=%zu barriers=%zu\n", launches, in, out,
            shim_block.barriers);
  }
  static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
  }
  static bool fails(const char *function) {
    return getenv("SHIM_FAIL") && !strcmp(getenv("SHIM_FAIL"), function);
  }
} shim;

inline const char *cudaGetErrorString(cudaError_t) { return "refused by the shim"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }

inline cudaError_t cudaStreamSynchronize(cudaStream_t) {
  return shim.fails(__func__) ? cudaErrorInvalidValue : cudaSuccess;
}

#include "cuda_memory.h"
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
  const ShimLock lock(shim.mutex);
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
