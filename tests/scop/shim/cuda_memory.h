// More of the shim: devices, their memory and their pool.
//   SHIM_MEMORY  the bytes of each of the two devices
//   SHIM_FAIL    also takes `memory` for a full device, `context` for one too full to start,
//                and `growth` for a pool that may not grow
// At exit it prints `shim: allocations=N allocated=BYTES kept=BYTES`. The first two count
// what was taken from a device, and the last what is still held.
#pragma once
#include <map>

enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold, cudaMemPoolAttrReservedMemCurrent };
typedef int cudaMemPool_t;
#define cudaStreamLegacy ((cudaStream_t)1)

inline thread_local int shim_device;

inline struct ShimMemory {
  // By their addresses, the sizes of each device's blocks.
  std::map<const char *, size_t> blocks[2];
  unsigned long long contexts[2] = {1, 2}, last_context = 2;
  size_t allocations = 0, allocated = 0;
  uint64_t pool_used = 0, pool_held = 0, pool_kept = 0;

  ~ShimMemory() {
    fprintf(stderr, "shim: allocations=%zu allocated=%zu kept=%zu%s\n", allocations, allocated,
            used(0) + used(1), pool_used ? " leak" : "");
  }
  static size_t total() { return shim.setting("SHIM_MEMORY", 1L << 40); }

  size_t used(int device) const {
    size_t sum = 0;
    for (const auto &block : blocks[device]) sum += block.second;
    return sum;
  }

  // Only the current device's memory counts.
  bool holds(const void *start, size_t bytes) const {
    const ShimLock lock(shim.mutex);
    for (const auto &[first, size] : blocks[shim_device])
      if (start >= first && (const char *)start + bytes <= first + size) return true;
    return false;
  }

  cudaError_t copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) const {
    const ShimLock lock(shim.mutex);
    const bool inward = kind == cudaMemcpyHostToDevice;
    if (!holds(inward ? to : from, bytes) || holds(inward ? from : to, bytes))
      return cudaErrorInvalidValue;
    memcpy(to, from, bytes);
    return (inward ? shim.in : shim.out) += bytes, cudaSuccess;
  }

  cudaError_t allocate(void **result, size_t bytes) {
    if (shim.fails("memory") || used(shim_device) + bytes > total()) return cudaErrorMemoryAllocation;
    // Junk, so that an element which was not copied in shows.
    *result = memset(malloc(bytes), 0x5a, bytes);
    blocks[shim_device][(char *)*result] = bytes;
    return cudaSuccess;
  }

  cudaError_t release(void *start) {
    if (!blocks[shim_device].erase((char *)start)) return cudaErrorInvalidValue;
    return free(start), cudaSuccess;
  }
} shim_memory;

// C programs call these too.
#define SHIM_EXPORT extern "C" __attribute__((used)) inline

SHIM_EXPORT cudaError_t cudaSetDevice(int device) { return shim_device = device, cudaSuccess; }

SHIM_EXPORT cudaError_t cudaDeviceReset() {
  const ShimLock lock(shim.mutex);
  auto &blocks = shim_memory.blocks[shim_device];
  while (!blocks.empty()) shim_memory.release((void *)blocks.begin()->first);
  return shim_memory.contexts[shim_device] = ++shim_memory.last_context, cudaSuccess;
}

SHIM_EXPORT cudaError_t cudaMalloc(void **result, size_t bytes) {
  const ShimLock lock(shim.mutex);
  if (shim.fails(__func__)) return cudaErrorInvalidValue;
  if (const cudaError_t status = shim_memory.allocate(result, bytes)) return status;
  return shim_memory.allocations++, shim_memory.allocated += bytes, cudaSuccess;
}

SHIM_EXPORT cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
  return shim.fails(__func__) ? cudaErrorInvalidValue : shim_memory.copy(to, from, bytes, kind);
}

inline cudaError_t cudaFree(void *start) {
  const ShimLock lock(shim.mutex);
  return shim_memory.release(start);
}

inline cudaError_t cudaGetDevice(int *device) { return *device = shim_device, cudaSuccess; }

inline cudaError_t cudaStreamGetId(cudaStream_t, unsigned long long *id) {
  if (shim.fails("context")) return cudaErrorMemoryAllocation;
  *id = shim_memory.contexts[shim_device];
  return shim.fails(__func__) ? cudaErrorInvalidValue : cudaSuccess;
}

inline cudaError_t cudaMemGetInfo(size_t *, size_t *total) {
  return *total = shim_memory.total(), cudaSuccess;
}

inline cudaError_t cudaMallocAsync(void **result, size_t bytes, cudaStream_t) {
  if (shim.fails(__func__)) return cudaErrorInvalidValue;
  if (const cudaError_t status = shim_memory.allocate(result, bytes)) return status;
  shim_memory.pool_used += bytes;
  if (shim_memory.pool_used <= shim_memory.pool_held) return cudaSuccess;
  if (shim.fails("growth")) return cudaErrorInvalidValue;
  return shim_memory.pool_held = shim_memory.pool_used, cudaSuccess;
}

inline cudaError_t cudaFreeAsync(void *start, cudaStream_t) {
  shim_memory.pool_used -= shim_memory.blocks[shim_device].at((char *)start);
  if (shim_memory.pool_held > shim_memory.pool_kept) shim_memory.pool_held = shim_memory.pool_used;
  return shim_memory.release(start);
}

inline cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int) {
  return *pool = 0, shim.fails(__func__) ? cudaErrorInvalidValue : cudaSuccess;
}

inline cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr which, void *value) {
  const bool is_threshold = which == cudaMemPoolAttrReleaseThreshold;
  return *(uint64_t *)value = is_threshold ? shim_memory.pool_kept : shim_memory.pool_held, cudaSuccess;
}

inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr which, void *value) {
  if (which != cudaMemPoolAttrReleaseThreshold) return cudaErrorInvalidValue;
  return shim_memory.pool_kept = *(uint64_t *)value, cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t) {
  if (!shim_memory.holds(to, bytes)) return cudaErrorInvalidValue;
  memset(to, byte, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  if (shim.fails(__func__) || width > to_pitch || width > from_pitch)
    return cudaErrorInvalidValue;
  for (size_t row = 0; row < height; row++)
    if (shim_memory.copy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width, kind))
      return cudaErrorInvalidValue;
  return cudaSuccess;
}
