#include <stdint.h>

#include <stdexcept>
#include <string>

namespace genlib {

// An array that was passed from Python.
struct Given {
  const char *name;
  const void *start;
  long bytes;
  bool is_on_gpu;

  bool meets(uintptr_t begin, uintptr_t end) const {
    return start && begin < (uintptr_t)start + imax(bytes, 1) && (uintptr_t)start < end;
  }
  bool holds(uintptr_t begin, uintptr_t end) const {
    return (uintptr_t)start <= begin && end <= (uintptr_t)start + bytes;
  }
};

// A call of a function from `genlib.scop.load`, while it lasts. A C program has none.
class Caller {
 public:
  // Thrown after a CUDA call has failed, whose error is then the thread's last.
  struct CudaFailed {};

  Caller(cudaStream_t stream, std::vector<Given> arrays) : stream(stream), arrays(arrays) {
    current() = this;
  }
  Caller(const Caller &) = delete;
  ~Caller() { current() = nullptr; }

  static const Caller *&current() {
    static thread_local const Caller *caller;
    return caller;
  }

  const Given *first_on_gpu() const {
    for (const Given &array : arrays)
      if (array.is_on_gpu) return &array;
    return nullptr;
  }

  // The array that `pointer` leads into, for an access to [begin, end). Of several that
  // overlap, one that holds all of that range comes first.
  const Given *find(const void *pointer, uintptr_t begin, uintptr_t end) const {
    const Given *found = nullptr;
    for (const Given &array : arrays)
      if (array.meets((uintptr_t)pointer, (uintptr_t)pointer + 1) &&
          (!found || array.holds(begin, end)))
        found = &array;
    for (const Given &array : arrays)
      if (!found && array.meets(begin, end)) found = &array;
    return found;
  }

  // The original loops must never follow a pointer to the GPU's memory.
  template <class Error = std::invalid_argument>
  void allow_cpu(const char *place, const char *reason) const {
    if (const Given *array = first_on_gpu())
      throw Error(std::string(place) + " can run only on the CPU, since " + reason + ", but `" +
                  array->name + "` is on the GPU");
  }

  const cudaStream_t stream;
  const std::vector<Given> arrays;
};

}  // namespace genlib
