#include <type_traits>

namespace genlib {

// One run of a region: its reasons to stay on the CPU, its memory, its launches and its copies.
class Region : public Run {
 public:
  using Run::Run;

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

  // Makes `start` decline. The first reason is given, since it may be the cause of the others.
  void object(const std::string &reason) {
    if (!has_objection()) objection_ = reason;
  }
  bool has_objection() const { return !objection_.empty(); }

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

  // Notes that a variable passes to or from the host, which must then wait for the kernels.
  // With no name, it is the flag for a subscript that has left its array.
  void involve_host(const char *name = "") { exchanged_ = name; }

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
    if (has_objection()) return decline(objection_.c_str());
    if (caller && exchanged_ && is_captured()) {
      const std::string cause = *exchanged_ ? "`" + std::string(exchanged_) + "` is on the CPU"
                                            : "the CPU must check an indirect subscript";
      throw std::invalid_argument(std::string(place) + " cannot be captured, since " + cause);
    }
    if (size_ && !memory_.allocate(size_))
      return decline<std::runtime_error>("the GPU lacks the memory");
    return true;
  }

  char *memory(size_t place) const { return memory_.start() + place; }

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
    if (!caller || exchanged_) check(cudaStreamSynchronize(stream), what);
  }

 private:
  struct Claim {
    uintptr_t begin, end;
    bool written;
    const char *owner;
  };

  std::string objection_;
  std::vector<Claim> claims_;
  const char *exchanged_ = nullptr;
  size_t size_ = 0;
  DeviceMemory memory_{*this};
};

}  // namespace genlib
