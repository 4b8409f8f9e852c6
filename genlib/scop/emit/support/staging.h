#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace genlib {

// Threads that share out numbered pieces of work, each of which must first be released.
class Crew {
 public:
  explicit Crew(std::function<void(long)> work) : work_(work) {
    // Four threads already copy as fast as the host's memory lets them.
    static const long size = imin(std::thread::hardware_concurrency(), 4);
    try {
      for (long helper = 1; helper < size; helper++)
        helpers_.emplace_back([this] {
          while (!is_over_) take_piece();
        });
    } catch (const std::system_error &) {
      // The calling thread does what the others would have done.
    }
  }
  ~Crew() {
    is_over_ = true;
    for (std::thread &helper : helpers_) helper.join();
  }

  void finish_up_to(long end) {
    released_ = end;
    while (finished_ < end) take_piece();
  }

 private:
  void take_piece() {
    long piece = next_;
    if (piece >= released_) return std::this_thread::yield();
    if (next_.compare_exchange_weak(piece, piece + 1)) work_(piece), finished_++;
  }

  const std::function<void(long)> work_;
  std::atomic<long> next_{0}, released_{0}, finished_{0};
  std::atomic<bool> is_over_{false};
  std::vector<std::thread> helpers_;
};

class Event {
 public:
  explicit Event(const Region &region) : region_(region) {
    region.check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
  }
  Event(const Event &) = delete;
  ~Event() { (void)cudaEventDestroy(event_); }

  void record() { region_.check(cudaEventRecord(event_, region_.stream), "cudaEventRecord"); }
  void wait() { region_.check(cudaEventSynchronize(event_), "a copy"); }

 private:
  const Region &region_;
  cudaEvent_t event_;
};

// Moves a range of device memory through a buffer on the host.
class Transfer {
 public:
  // Fills `buffer` with the bytes [begin, end) of the range, or takes them from it.
  // Several threads may call it at once.
  typedef std::function<void(char *buffer, long begin, long end)> Move;

  // From here on, pinned memory makes up for the threads, and soon for pinning it.
  static constexpr long large = 4 << 20;

  static void run(const Region &region, char *device, long bytes, cudaMemcpyKind kind, Move move) {
    const Transfer transfer = {region, device, bytes, kind == cudaMemcpyHostToDevice, move};
    bytes < large ? transfer.at_once() : transfer.in_turns();
  }

  const Region &region;
  char *const device;
  const long bytes;
  const bool is_inward;
  const Move move;

 private:
  static constexpr long half = 2 << 20, piece = 128 << 10;

  void start_copy(char *buffer, long begin, long end) const {
    if (is_inward) region.start_copy(device + begin, buffer, end - begin, cudaMemcpyHostToDevice);
    if (!is_inward) region.start_copy(buffer, device + begin, end - begin, cudaMemcpyDeviceToHost);
  }

  void at_once() const {
    const std::unique_ptr<char[]> buffer(new char[bytes]);
    if (is_inward) move(buffer.get(), 0, bytes);
    start_copy(buffer.get(), 0, bytes);
    region.wait("a copy");
    if (!is_inward) move(buffer.get(), 0, bytes);
  }

  // The threads work on one half of the buffer while the GPU copies the other.
  void in_turns() const {
    static std::mutex in_use;
    region.wait("a kernel");  // Not while other threads wait for the buffer.
    const std::lock_guard<std::mutex> lock(in_use);
    static char *const buffer = pinned_buffer();
    Event even(region), odd(region);
    Event *const copied[] = {&even, &odd};
    Crew crew([&](long number) {
      const long begin = number * piece;
      move(buffer + begin % (2 * half), begin, imin(begin + piece, bytes));
    });
    const long turns = (bytes + half - 1) / half;
    const auto start_turn = [&](long turn) {
      start_copy(buffer + turn % 2 * half, turn * half, imin((turn + 1) * half, bytes));
      copied[turn % 2]->record();
    };
    if (!is_inward) start_turn(0);
    for (long turn = 0; turn < turns; turn++) {
      if (!is_inward && turn + 1 < turns) start_turn(turn + 1);
      copied[turn % 2]->wait();
      crew.finish_up_to((imin((turn + 1) * half, bytes) + piece - 1) / piece);
      if (is_inward) start_turn(turn);
    }
    even.wait(), odd.wait();
  }

  // Huge pages are pinned in half the time of `cudaMallocHost`. And memory that is only
  // registered stays usable, though slower, if that fails or the device is reset.
  static char *pinned_buffer() {
    static char room[3 * half];
    static char *const buffer = room + (half - (uintptr_t)room % half) % half;
    (void)madvise(buffer, 2 * half, MADV_HUGEPAGE);
    if (cudaHostRegister(buffer, 2 * half, cudaHostRegisterPortable)) (void)cudaGetLastError();
    // Python may unload the library, and the addresses then go to something else.
    else if (Caller::current()) atexit([] { (void)cudaHostUnregister(buffer); });
    return buffer;
  }
};

}  // namespace genlib
