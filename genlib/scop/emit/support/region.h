#include <stdio.h>

#include <atomic>
#include <type_traits>

namespace genlib {

// One run of a region. It owns the device memory, and checks every call.
class Region {
 public:
  // `has_run` lasts from one run of the region to the next.
  Region(const char *place, std::atomic<bool> &has_run) : place(place), has_run_(has_run) {}
  Region(const Region &) = delete;
  ~Region() {
    if (!memory_) return;
    const cudaError_t status = is_pooled_ ? cudaFreeAsync(memory_, stream) : cudaFree(memory_);
    if (!caller) check(status, is_pooled_ ? "cudaFreeAsync" : "cudaFree");
  }

  const char *const place;
  const Caller *const caller = Caller::current();
  const cudaStream_t stream = caller ? caller->stream : 0;

  void check(cudaError_t status, const char *call) const {
    if (status == cudaSuccess) return;
    if (caller) throw Caller::CudaFailed();
    fprintf(stderr, "%s: %s failed: %s\n", place, call, cudaGetErrorString(status));
    exit(EXIT_FAILURE);
  }

  // Whether the data is on the GPU already, so that there is nothing to weigh.
  bool is_forced() const { return caller && caller->first_on_gpu(); }

  // Returns false, which sends this run to the CPU.
  template <class Error = std::invalid_argument>
  bool decline(const char *reason) const {
    if (caller) caller->allow_cpu<Error>(place, reason);
    if (getenv("GENLIB_SCOP_VERBOSE"))
      fprintf(stderr, "%s: running on the CPU, since %s\n", place, reason);
    return false;
  }

  // Makes `start` decline.
  void object(const char *reason) { objection_ = reason; }
  bool has_objection() const { return objection_; }

  // Notes memory that the region uses, and writes unless it is const. The members of an
  // array of structs lie between each other, and have that array as their owner.
  template <class Element>
  void claim(Element *first, long count = 1, const char *owner = "") {
    const Claim next = {(uintptr_t)first, (uintptr_t)(first + count),
                        !std::is_const<Element>::value, owner};
    for (const Claim &other : claims_)
      if ((next.written || other.written) && next.begin < other.end &&
          other.begin < next.end && (!*owner || strcmp(owner, other.owner)))
        object("its variables overlap");
    claims_.push_back(next);
  }

  // Notes that data passes to or from the host, which must then wait for the kernels.
  void involve_host() { involves_host_ = true; }

  // Sets device memory aside, and returns its place in what `start` allocates.
  size_t reserve(double bytes) {
    const size_t place = size_, alignment = 256;
    if (size_ + bytes > 1e15)
      object("it needs too much memory");
    else
      size_ += ((size_t)bytes + alignment - 1) / alignment * alignment;
    return place;
  }

  // One allocation serves all arrays, because each costs as much as a small kernel.
  bool start() {
    if (objection_) return decline(objection_);
    if (caller && involves_host_ && is_captured())
      throw std::invalid_argument(
          std::string(place) + " exchanges data with the CPU, so it cannot be captured");
    if (!size_) return true;
    // A pool's first allocation takes 40 times as long as `cudaMalloc`, which only repeated
    // runs make up for. But `cudaFree` would wait for all of a Python program's streams.
    is_pooled_ = has_run_.exchange(true) || caller;
    const cudaError_t status =
        is_pooled_ ? cudaMallocAsync(&memory_, size_, stream) : cudaMalloc(&memory_, size_);
    if (status == cudaErrorMemoryAllocation) {
      (void)cudaGetLastError();
      memory_ = nullptr;
      return decline<std::runtime_error>("the GPU lacks the memory");
    }
    check(status, is_pooled_ ? "cudaMallocAsync" : "cudaMalloc");
    if (is_pooled_ && !is_captured()) keep_in_pool();
    return true;
  }

  char *memory(size_t place) const { return (char *)memory_ + place; }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
              Arguments... arguments) const {
    const cudaLaunchConfig_t config = configure(blocks, threads);
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "cudaLaunchKernelEx");
  }

  cudaLaunchConfig_t configure(dim3 blocks, dim3 threads) const {
    cudaLaunchConfig_t config = {};
    config.gridDim = blocks;
    config.blockDim = threads;
    config.stream = stream;
    return config;
  }

  void start_copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream), "cudaMemcpyAsync");
  }

  void copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) const {
    start_copy(to, from, bytes, kind);
    wait("a copy");
  }

  void wait(const char *what) const {
    if (involves_host_) check(cudaStreamSynchronize(stream), what);
  }

  int device() const {
    int number;
    check(cudaGetDevice(&number), "cudaGetDevice");
    return number;
  }

 private:
  struct Claim {
    uintptr_t begin, end;
    bool written;
    const char *owner;
  };

  bool is_captured() const {
    cudaStreamCaptureStatus status;
    check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
  }

  // The device's pool gives freed memory back at the next wait, unless told to keep it.
  void keep_in_pool() const {
    cudaMemPool_t pool;
    uint64_t held, kept;
    check(cudaDeviceGetMemPool(&pool, device()), "cudaDeviceGetMemPool");
    check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &held),
          "cudaMemPoolGetAttribute");
    check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
          "cudaMemPoolGetAttribute");
    if (held > kept)
      check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &held),
            "cudaMemPoolSetAttribute");
  }

  std::atomic<bool> &has_run_;
  const char *objection_ = nullptr;
  std::vector<Claim> claims_;
  bool involves_host_ = false, is_pooled_ = false;
  size_t size_ = 0;
  void *memory_ = nullptr;
};

}  // namespace genlib
