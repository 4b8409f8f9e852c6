#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

namespace genlib {

constexpr uintptr_t page = 4096;

// Has the system read a byte of each page, so that a fault is an error and not a signal.
inline bool can_pipe(uintptr_t begin, uintptr_t end) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return false;
  bool is_readable = true;
  while (is_readable && begin < end) {
    iovec bytes[512];
    char drained[512];
    int count = 0;
    for (; count < 512 && begin < end; begin += page) bytes[count++] = {(void *)begin, 1};
    is_readable = writev(ends[1], bytes, count) == count && read(ends[0], drained, count) == count;
  }
  close(ends[0]), close(ends[1]);
  return is_readable;
}

// Whether the host can read all of these addresses.
inline bool is_readable(uintptr_t begin, uintptr_t end) {
  const int populate_read = 22;  // Far quicker than the pipe, but Linux has it only from 5.14.
  const int saved = errno;
  begin -= begin % page;
  const bool answer =
      begin < end && (!madvise((void *)begin, end - begin, populate_read) || can_pipe(begin, end));
  errno = saved;
  return answer;
}

}  // namespace genlib

// For the host file. `known` is a page that has passed, since members mostly share one.
// Weak, because each translated file has this function.
__attribute__((weak)) genlib_bool genlib_is_readable(const void *start, long bytes,
                                                     unsigned long *known) {
  const uintptr_t begin = (uintptr_t)start, last_page = (begin + bytes - 1) / genlib::page;
  if (*known && begin / genlib::page == *known && last_page == *known) return true;
  *known = last_page;
  return genlib::is_readable(begin, begin + bytes);
}
