#include <stdio.h>

namespace genlib {

// Where a region runs, and for whom. Every CUDA call is checked here.
class Run {
 public:
  explicit Run(const char *place) : place(place) {}
  Run(const Run &) = delete;

  const char *const place;
  const Caller *const caller = Caller::current();
  const cudaStream_t stream = caller ? caller->stream : 0;

  void check(cudaError_t status, const char *call) const {
    if (status == cudaSuccess) return;
    if (caller) throw Caller::CudaFailed();
    fprintf(stderr, "%s: %s failed: %s\n", place, call, cudaGetErrorString(status));
    exit(EXIT_FAILURE);
  }

  int device() const {
    int number;
    check(cudaGetDevice(&number), "cudaGetDevice");
    return number;
  }

  bool is_captured() const {
    cudaStreamCaptureStatus status;
    check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
  }
};

}  // namespace genlib
