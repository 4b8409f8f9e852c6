#include <limits.h>

#include <vector>

namespace genlib {

struct Range {
  long first, last;
  long size() const { return last - first + 1; }
};

// A range for each axis. A box without any is empty.
using Box = std::vector<Range>;
using Strides = std::vector<long>;

inline Box hull(std::initializer_list<Box> boxes) {
  Box all;
  for (const Box &box : boxes) {
    if (all.empty()) all = box;
    for (size_t axis = 0; axis < box.size(); axis++)
      all[axis] = {imin(all[axis].first, box[axis].first), imax(all[axis].last, box[axis].last)};
  }
  return all;
}

// The place of a box's first element, or its last, in an array with these strides.
inline long corner(const Box &box, const Strides &strides, long Range::*end = &Range::first) {
  long place = 0;
  for (size_t axis = 0; axis < box.size(); axis++) place += box[axis].*end * strides[axis];
  return place;
}

// The number of places from a box's first element to its last.
inline long span(const Box &box, const Strides &strides) {
  return corner(box, strides, &Range::last) - corner(box, strides) + 1;
}

// The elements of a box in two arrays, as runs along the last axis. Places count from the
// box's first element. On the device, the last stride is 1.
class Runs {
 public:
  struct Axis {
    long count, host_stride, device_stride;
  };

  Runs(const Box &box, const Strides &host, const Strides &device) {
    for (size_t axis = 0; axis < box.size(); axis++) {
      Axis next = {box[axis].size(), host[axis], device[axis]};
      if (!axes.empty() && (axes.back().count == 1 || continues(axes.back(), next))) {
        next.count *= axes.back().count;
        axes.pop_back();
      }
      axes.push_back(next);
      size *= box[axis].size();
    }
  }

  // Calls `visit(host place, device place, count)` for what lies within [begin, end) on
  // the device.
  template <class Visit>
  void for_each(long begin, long end, const Visit &visit, size_t level = 0, long host = 0,
                long device = 0) const {
    const Axis &axis = axes[level];
    const long first = imax(begin - device, 0) / axis.device_stride;
    const long stop = imin(axis.count, (end - device - 1) / axis.device_stride + 1);
    if (level + 1 == axes.size()) {
      if (first < stop) visit(host + first * axis.host_stride, device + first, stop - first);
    } else {
      for (long next = first; next < stop; next++)
        for_each(begin, end, visit, level + 1, host + next * axis.host_stride,
                 device + next * axis.device_stride);
    }
  }

  std::vector<Axis> axes;
  long size = 1;

 private:
  static bool continues(const Axis &outer, const Axis &inner) {
    return outer.host_stride == inner.count * inner.host_stride &&
           outer.device_stride == inner.count * inner.device_stride;
  }
};

// Where the work needs more blocks than a grid may have, the kernel's loops go round.
inline dim3 grid(long x = 1, long y = 1, long z = 1) {
  return dim3(imin(x, INT_MAX), imin(y, 65535), imin(z, 65535));
}

// Each thread of a reduction ends with an atomic update, so fewer threads do more each.
inline dim3 small_grid(long x, long y = 1, long z = 1) {
  const long most = 256;
  x = imin(x, most), y = imin(y, most / x);
  return dim3(x, y, imin(z, most / x / y));
}

}  // namespace genlib
