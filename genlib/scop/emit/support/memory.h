#include <map>
#include <mutex>

namespace genlib {

// The device memory of one run, which is then kept for later runs of any region.
//
// A C program's run has waited for all its work by its end, so its block from `cudaMalloc` can
// pass to any thread. A pool would take 40 times as long to start. But a call from Python may
// return before its kernels end, or be captured, and so needs the pool's order of streams.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Run &run) : run_(run) {}
  DeviceMemory(const DeviceMemory &) = delete;
  ~DeviceMemory() {
    if (!start_) return;
    if (run_.caller) (void)cudaFreeAsync(start_, run_.stream);
    if (!run_.caller) keep_or_free_block();
  }

  char *start() const { return (char *)start_; }

  // Returns false if the GPU lacks the memory.
  bool allocate(size_t bytes) { return run_.caller ? take_from_pool(bytes) : take_block(bytes); }

 private:
  typedef std::multimap<size_t, void *> Blocks;  // By their sizes.
  struct Spares {
    std::mutex mutex;
    std::map<unsigned long long, Blocks> by_context;
  };

  // Never destroyed, since a region may run while the program exits.
  static Spares &spares() {
    static Spares *const all = new Spares;
    return *all;
  }

  bool take_block(size_t bytes) {
    // Each context has a legacy stream of its own, and no ID is used twice. So the blocks of
    // a context that was reset or destroyed, which went with it, are never found again.
    // This may create the context, which takes memory too.
    if (!had_memory(cudaStreamGetId(cudaStreamLegacy, &context_), "cudaStreamGetId")) return false;
    Blocks too_small;
    {
      const std::lock_guard<std::mutex> lock(spares().mutex);
      Blocks &blocks = spares().by_context[context_];
      const auto fit = blocks.lower_bound(bytes);
      if (fit != blocks.end()) {
        size_ = fit->first, start_ = fit->second;
        blocks.erase(fit);
        return true;
      }
      too_small.swap(blocks);
    }
    for (const auto &block : too_small) run_.check(cudaFree(block.second), "cudaFree");
    return had_memory(cudaMalloc(&start_, size_ = bytes), "cudaMalloc");
  }

  void keep_or_free_block() {
    const size_t most = most_kept();
    {
      const std::lock_guard<std::mutex> lock(spares().mutex);
      Blocks &blocks = spares().by_context[context_];
      size_t kept = size_;
      for (const auto &block : blocks) kept += block.first;
      if (kept <= most) return (void)blocks.emplace(size_, start_);
    }
    run_.check(cudaFree(start_), "cudaFree");
  }

  bool take_from_pool(size_t bytes) {
    if (!had_memory(cudaMallocAsync(&start_, bytes, run_.stream), "cudaMallocAsync")) return false;
    if (!run_.is_captured()) keep_in_pool();
    return true;
  }

  // The device's pool gives freed memory back at the next wait, unless told to keep it.
  void keep_in_pool() const {
    cudaMemPool_t pool;
    uint64_t held, kept;
    run_.check(cudaDeviceGetMemPool(&pool, run_.device()), "cudaDeviceGetMemPool");
    run_.check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &held),
               "cudaMemPoolGetAttribute");
    run_.check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
               "cudaMemPoolGetAttribute");
    uint64_t wanted = imin(held, most_kept());
    if (wanted > kept)
      run_.check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &wanted),
                 "cudaMemPoolSetAttribute");
  }

  // An eighth of the device. A thread asks only once, since the driver may be slow to answer.
  size_t most_kept() const {
    static thread_local int asked = -1;
    static thread_local size_t total;
    if (const int device = run_.device(); device != asked) {
      size_t unused;
      run_.check(cudaMemGetInfo(&unused, &total), "cudaMemGetInfo");
      asked = device;
    }
    return total / 8;
  }

  bool had_memory(cudaError_t status, const char *call) {
    if (status != cudaSuccess) start_ = nullptr;
    if (status == cudaErrorMemoryAllocation) return (void)cudaGetLastError(), false;
    return run_.check(status, call), true;
  }

  const Run &run_;
  unsigned long long context_ = 0;
  void *start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace genlib
