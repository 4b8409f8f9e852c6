// More of the shim: streams, events and pinned memory.
//
// A copy to or from pinned memory happens only when an event after it is waited for, so a
// buffer that is used too early changes the result. At exit it prints `shim: pinned=BYTES`.
//   SHIM_CAPTURING  1 has streams say that they capture, though their work runs at once
#pragma once
#include <deque>
#include <functional>

typedef size_t *cudaEvent_t;  // The number of pinned copies before it.
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum { cudaEventDisableTiming, cudaHostRegisterPortable };

inline struct ShimPinned {
  const char *start = nullptr;
  size_t size = 0, finished = 0, bytes = 0;
  std::deque<std::function<cudaError_t()>> pending;

  ~ShimPinned() { fprintf(stderr, "shim: pinned=%zu%s\n", bytes, pending.empty() ? "" : " leak"); }
  bool holds(const void *address) const { return address >= start && address < start + size; }
} shim_pinned;

inline cudaError_t cudaHostRegister(void *start, size_t size, int) {
  if (shim.fails(__func__)) return cudaErrorInvalidValue;
  shim_pinned.start = (char *)start, shim_pinned.size = size;
  return cudaSuccess;
}

inline cudaError_t cudaHostUnregister(void *) { return shim_pinned.size = 0, cudaSuccess; }

inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t) {
  if (!shim_pinned.holds(to) && !shim_pinned.holds(from)) return cudaMemcpy(to, from, bytes, kind);
  shim_pinned.bytes += bytes;
  shim_pinned.pending.push_back([=] { return cudaMemcpy(to, from, bytes, kind); });
  return cudaSuccess;
}

inline cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                     size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, int) {
  return *event = new size_t(0), cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return *event = shim_pinned.finished + shim_pinned.pending.size(), cudaSuccess;
}

inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  for (; shim_pinned.finished < *event; shim_pinned.finished++, shim_pinned.pending.pop_front())
    if (const cudaError_t status = shim_pinned.pending.front()()) return status;
  return cudaSuccess;
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus *status) {
  return *status = (cudaStreamCaptureStatus)shim.setting("SHIM_CAPTURING", 0), cudaSuccess;
}
