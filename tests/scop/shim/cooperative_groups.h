// More of the shim: the kernel that loops over steps.
//
// Between two barriers across the grid any order is allowed, so each step is run as a launch
// of its own, and the barrier itself is left to the tests on a GPU.
//   SHIM_PROCESSORS  the number of multiprocessors
//   SHIM_TOGETHER    the most blocks that can run at once
// At exit it prints `shim: steps=N`.
#pragma once

namespace genlib {
template <int depth> struct Steps;
}

namespace cooperative_groups {
struct this_grid {
  void sync() { abort(); }
};
typedef this_grid this_thread_block;
}

enum { cudaDevAttrMultiProcessorCount };

inline struct ShimSteps {
  size_t count = 0;
  ~ShimSteps() { fprintf(stderr, "shim: steps=%zu\n", count); }
} shim_steps;

inline cudaError_t cudaDeviceGetAttribute(int *value, int, int) {
  return *value = shim.setting("SHIM_PROCESSORS", 3), cudaSuccess;
}

template <int depth, class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config,
                               void (*kernel)(genlib::Steps<depth>, Parameters...),
                               genlib::Steps<depth> steps, Arguments... arguments) {
  if (config->gridDim.x > 1 && !(config->numAttrs && config->attrs->val.cooperative))
    return cudaErrorInvalidValue;
  if (config->gridDim.x > shim.setting("SHIM_TOGETHER", 1000))
    return cudaErrorCooperativeLaunchTooLarge;
  static void (*run)(genlib::Steps<depth>, Parameters...);
  static genlib::Steps<depth> one;
  void (*const step)(Parameters...) = [](Parameters... values) { run(one, values...); };
  const size_t launches = shim.launches;
  run = kernel, one.count = 1;
  for (int number = 0; number < steps.count; number++, shim_steps.count++) {
    one.items[0] = steps.items[number];
    if (const cudaError_t status = cudaLaunchKernelEx(config, step, arguments...)) return status;
  }
  shim.launches = launches + 1;
  return cudaSuccess;
}
