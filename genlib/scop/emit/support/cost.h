#include <link.h>

#include <atomic>

namespace genlib {

// Estimates the time of a run on the CPU and on the GPU. docs/scop.md derives the figures.
class Cost {
 public:
  // Two points of a loop, which stand for all of it while this object lives.
  class Samples {
   public:
    Samples(double &weight, long first, long last, long step)
        : weight_(weight), outside_(weight) {
      const long trips = last < first ? 0 : (last - first) / step + 1;
      count_ = imin(trips, 2);
      points_[0] = first + trips / 4 * step;
      points_[1] = first + (trips - 1 - trips / 4) * step;
      if (count_) weight *= (double)trips / count_;
    }
    ~Samples() { weight_ = outside_; }
    const long *begin() const { return points_; }
    const long *end() const { return points_ + count_; }

   private:
    double &weight_;
    const double outside_;
    long points_[2], count_;
  };

  double weight = 1;

  void work(double operations) { operations_ += weight * operations; }

  void launch(bool is_tiled, double x = 1, double y = 1, double z = 1) {
    launches_ += weight;
    threads_ += weight * fmax(x * y * z, 1);
    slowness_ += weight * (is_tiled ? tiled_operation : thread_operation);
  }

  void end_kernel() {
    cpu_ += operations_ * cpu_operation;
    if (launches_) {
      const double threads = fmin(threads_ / launches_, busy_threads);
      gpu_ += launches_ * kernel_launch + operations_ * (slowness_ / launches_) / threads;
    }
    operations_ = launches_ = threads_ = slowness_ = 0;
  }

  void copy(size_t element, const Box &box) {
    if (box.empty()) return;
    double bytes = element;
    for (const Range &range : box) bytes *= range.size();
    gpu_ += copy_call + bytes * (bytes < Transfer::large ? pageable_byte : pinned_byte);
  }

  // Whether the GPU is still ahead, with what has been counted so far.
  bool may_pay() const { return gpu_ < cpu_ || is_forced(); }

  // The first run on the GPU costs more, and much more if it has to start CUDA. That is
  // worth it once the runs so far would have made up for it.
  bool pays() const {
    static std::atomic<bool> started(false);
    static std::atomic<long> forgone(0);
    if (!may_pay()) return false;
    if (started || is_forced()) return started = true;
    const long so_far = forgone += (long)fmin(cpu_ - gpu_, start_up);
    const bool is_due = so_far >= start_up || (so_far >= first_run && is_cuda_loaded());
    return is_due && (started = true);
  }

 private:
  // In nanoseconds, but for the count of threads.
  static constexpr double cpu_operation = 0.12, thread_operation = 8, tiled_operation = 4,
                          busy_threads = 20000, kernel_launch = 4000, copy_call = 10000,
                          pageable_byte = 0.12, pinned_byte = 0.07, first_run = 2.5e6,
                          start_up = 5e8;

  static bool is_forced() {
    static const char *const setting = getenv("GENLIB_SCOP_FORCE_GPU");
    return setting && *setting && *setting != '0';
  }

  // Asking CUDA itself would start it, and `dlopen` would search the disk at each call.
  static bool is_cuda_loaded() {
    const auto is_driver = [](dl_phdr_info *library, size_t, void *) -> int {
      return strstr(library->dlpi_name, "libcuda.so") != nullptr;
    };
    return dl_iterate_phdr(is_driver, nullptr);
  }

  double cpu_ = 0, gpu_ = copy_call;
  double operations_ = 0, launches_ = 0, threads_ = 0, slowness_ = 0;
};

}  // namespace genlib
