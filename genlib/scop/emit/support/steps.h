#include <cooperative_groups.h>

#include <algorithm>

namespace genlib {

// One launch of a small kernel, to be run by a kernel that loops.
template <int depth>
struct Step {
  unsigned short kernel, blocks[3], threads[3];
  long counters[depth];  // Of the host's loops.
};

// As many steps as fit among a kernel's arguments, with room left for the others.
template <int depth>
struct Steps {
  static constexpr int most = 3000 / sizeof(Step<depth>);
  int count;
  Step<depth> items[most];
};

// A block of the kernel that loops stands in for several of a step's blocks at a time.
constexpr unsigned step_block = 256, step_blocks_at_once = 4;

// Where a thread would be in a launch of its own.
struct Place {
  unsigned index[3], size[3];
  __device__ long thread_x() const { return index[0]; }
  __device__ long thread_y() const { return index[1]; }
  __device__ long thread_z() const { return index[2]; }
  __device__ long threads_x() const { return size[0]; }
  __device__ long threads_y() const { return size[1]; }
  __device__ long threads_z() const { return size[2]; }
};

// Calls `run` for each thread of each step, with a barrier between two steps.
template <int depth, class Run>
__device__ __forceinline__ void for_each_thread(const Steps<depth> &steps, const Run &run) {
  const unsigned own = threadIdx.x % step_block;
  const unsigned first_block = threadIdx.x / step_block * gridDim.x + blockIdx.x;
  #pragma unroll 1
  for (int number = 0; number < steps.count; number++) {
    if (number && gridDim.x == 1) cooperative_groups::this_thread_block().sync();
    if (number && gridDim.x > 1) cooperative_groups::this_grid().sync();
    const Step<depth> &step = steps.items[number];
    if (own >= (unsigned)step.threads[0] * step.threads[1] * step.threads[2]) continue;
    const unsigned blocks = (unsigned)step.blocks[0] * step.blocks[1] * step.blocks[2];
    #pragma unroll 1
    for (unsigned next = first_block; next < blocks; next += step_blocks_at_once * gridDim.x) {
      Place place;
      for (unsigned axis = 0, block = next, thread = own; axis < 3; axis++) {
        const unsigned across = step.blocks[axis], within = step.threads[axis];
        place.index[axis] = block % across * within + thread % within;
        place.size[axis] = across * within;
        block /= across, thread /= within;
      }
      run(step, place);
    }
  }
}

// Gathers a long run of small launches, and makes one launch of many at a time.
template <int depth>
class StepQueue {
 public:
  // `kernel` takes the steps, and then `arguments`.
  template <class... Parameters, class... Arguments>
  StepQueue(const Region &region, void (*kernel)(Parameters...), Arguments... arguments)
      : region_(region), launch_([=](const cudaLaunchConfig_t &config, const Steps<depth> &steps) {
          return cudaLaunchKernelEx(&config, kernel, steps, arguments...);
        }) {
    region.check(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, region.device()),
                 "cudaDeviceGetAttribute");
  }

  // Returns false if the kernel had better be launched by itself, right now.
  bool add(int kernel, dim3 blocks, dim3 threads, std::initializer_list<long> counters) {
    const double size = (double)blocks.x * blocks.y * blocks.z;
    const bool is_small = size <= processors_ * blocks_per_processor;
    small_in_a_row_ = is_small ? small_in_a_row_ + 1 : 0;
    if (small_in_a_row_ < long_run) return flush(), false;
    Step<depth> &step = steps_.items[steps_.count++];
    step.kernel = kernel;
    step.blocks[0] = blocks.x, step.blocks[1] = blocks.y, step.blocks[2] = blocks.z;
    step.threads[0] = threads.x, step.threads[1] = threads.y, step.threads[2] = threads.z;
    std::copy(counters.begin(), counters.end(), step.counters);
    widest_ = imax(widest_, size);
    if (steps_.count == steps_.most) flush();
    return true;
  }

  // Another launch ends the run.
  void interrupt() { flush(), small_in_a_row_ = 0; }

  void flush() {
    if (steps_.count) launch(widest_ <= one_processor ? 1 : imin(widest_, processors_));
    steps_.count = widest_ = 0;
  }

 private:
  // A few small launches between large ones cost nothing, since the host runs ahead. Up to
  // `one_processor` blocks, the cheaper barrier of a single block makes up for its slowness.
  static constexpr long long_run = 8, one_processor = 8, blocks_per_processor = 8;

  // All blocks must run at once, to wait for each other.
  void launch(unsigned blocks) {
    cudaLaunchAttribute together = {};
    together.id = cudaLaunchAttributeCooperative;
    together.val.cooperative = 1;
    cudaLaunchConfig_t config = region_.configure(blocks, step_block * step_blocks_at_once);
    config.attrs = &together;
    config.numAttrs = blocks > 1;
    const cudaError_t status = launch_(config, steps_);
    if (status != cudaErrorCooperativeLaunchTooLarge)
      return region_.check(status, "cudaLaunchKernelEx");
    (void)cudaGetLastError();  // The process has only a share of the GPU.
    launch(processors_ = blocks / 2);
  }

  const Region &region_;
  const std::function<cudaError_t(const cudaLaunchConfig_t &, const Steps<depth> &)> launch_;
  int processors_;
  Steps<depth> steps_ = {};
  long widest_ = 0, small_in_a_row_ = 0;
};

}  // namespace genlib
