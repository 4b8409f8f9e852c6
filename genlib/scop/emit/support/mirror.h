namespace genlib {

// A warp moves 4 rows of 8, so that it both reads and writes runs of neighbours.
template <class Element>
__global__ void transpose(Element *__restrict__ to, const Element *__restrict__ from,
                          long matrices, long rows, long columns) {
  for (long matrix = thread_z(); matrix < matrices; matrix += threads_z())
    for (long row = thread_y(); row < rows; row += threads_y())
      for (long column = thread_x(); column < columns; column += threads_x())
        to[(matrix * columns + column) * rows + row] =
            from[(matrix * rows + row) * columns + column];
}

// The axes of `Runs`, as a kernel takes them.
struct Lattice {
  int rank;
  Runs::Axis axes[16];
};

// Copies between the caller's array on the GPU and a dense one.
template <class Element>
__global__ void restride(Element *given, Element *dense, long size, Lattice lattice, bool inward) {
  for (long next = thread_x(); next < size; next += threads_x()) {
    long place = 0, rest = next;
    for (int axis = lattice.rank; axis--; rest /= lattice.axes[axis].count)
      place += rest % lattice.axes[axis].count * lattice.axes[axis].host_stride;
    if (inward) dense[next] = given[place];
    if (!inward) given[place] = dense[next];
  }
}

// What the translator knows of an array, beyond its box.
struct Traits {
  const char *name;
  const char *owner;     // See `Region::claim`.
  bool is_transposed;    // Whether a transposed copy is made, which takes dense rows.
  bool may_be_shorter;   // Whether a condition may keep the program from part of the box.
};

// The device's copy of a box of the program's array. `Host` is const if that is only read.
// If Python passed the array on the GPU, kernels use it in place where its strides allow.
template <class Host, class Element = typename std::remove_const<Host>::type>
class Mirror : public Array<Element> {
  typedef Array<Element> Base;
  using Base::box_;
  using Base::region_;
  using Base::strides_;

 public:
  Mirror(Region &region, Host *host, const Strides &strides, const Box &box, Traits traits)
      : Base(region, box, typename Base::Unplaced()), host_((Element *)host), host_strides_(strides) {
    if (box.empty()) return;
    if (!host) region.object("`" + std::string(traits.name) + "` is null");
    for (size_t axis = 1; axis < box.size(); axis++)
      if (box[axis].first < 0 || strides[axis] <= 0 ||
          box[axis].last >= strides[axis - 1] / strides[axis])
        region.object("a subscript may leave its row");
    region.claim((Host *)on_host(box), span(box, strides), traits.owner);
    if (region.caller) locate(traits.may_be_shorter);
    if (!is_on_gpu_) region.involve_host(traits.name);
    if (is_on_gpu_ && (traits.is_transposed ? strides == strides_ : strides.back() == 1))
      this->in_place_ = on_host(box), strides_ = strides;
    else
      this->reserve();
  }

  // The program computes positions as `unsigned`, which must not wrap around.
  void check_unsigned_positions() const {
    if (corner(box_, host_strides_) < 0 || corner(box_, host_strides_, &Range::last) > (long)UINT_MAX)
      region_.object("a subscript may wrap around");
  }

  // For a part of which the program itself may touch only some elements.
  void check_readable(const Box &part) const {
    if (part.empty() || is_on_gpu_ || region_.has_objection()) return;
    // Runs with no whole page between them are checked as one.
    uintptr_t begin = (uintptr_t)on_host(part), end = begin;
    bool is_fine = true;
    runs(part).for_each(0, LONG_MAX, [&](long host, long, long count) {
      const uintptr_t next = (uintptr_t)(on_host(part) + host);
      if (next >= end + page) is_fine = is_fine && is_readable(begin, end), begin = next;
      end = next + ((count - 1) * host_strides_.back() + 1) * sizeof(Element);
    });
    if (!is_fine || !is_readable(begin, end)) region_.object("part of an array cannot be read");
  }

  void copy_in(const Box &part) const {
    if (is_on_gpu_) return copy_on_gpu(true);
    if (part.empty()) return;
    if (suits_the_driver(part)) return copy_directly(part, cudaMemcpyHostToDevice);
    transfer(part, cudaMemcpyHostToDevice, [&](Element *buffer, Element *host, long, long count) {
      copy_run(buffer, 1, host, host_strides_.back(), count);
    });
  }

  void copy_out(const Box &part) const {
    if (copy_out_on_gpu() || part.empty()) return;
    if (suits_the_driver(part)) return copy_directly(part, cudaMemcpyDeviceToHost);
    transfer(part, cudaMemcpyDeviceToHost, [&](Element *buffer, Element *host, long, long count) {
      copy_run(host, host_strides_.back(), buffer, 1, count);
    });
  }

  // These two store only what has changed, since the other elements may not be the region's.
  void copy_in_and_keep(const Box &part) {
    if (is_on_gpu_ || part.empty()) return copy_in(part);
    kept_.reset(new Element[span(part, strides_)]);
    transfer(part, cudaMemcpyHostToDevice, [&](Element *buffer, Element *host, long at, long count) {
      copy_run(&kept_[at], 1, host, host_strides_.back(), count);
      copy_run(buffer, 1, &kept_[at], 1, count);
    });
  }
  void copy_out_changes(const Box &part) const {
    if (copy_out_on_gpu() || part.empty()) return;
    const long step = host_strides_.back();
    transfer(part, cudaMemcpyDeviceToHost, [&](Element *buffer, Element *host, long at, long count) {
      for (long next = 0; next < count; next++)
        if (memcmp(buffer + next, &kept_[at + next], sizeof *host)) host[next * step] = buffer[next];
    });
  }

  // Calls `store(index, count, values)` for each piece of a row, to store the written
  // elements among the `count` from `index` on. Several threads may call it at once.
  template <class Store>
  void copy_out_some(const Box &part, const Store &store) const {
    if (copy_out_on_gpu() || part.empty()) return;
    const long size = sizeof(Element), first = on_device(part) - this->data();
    Transfer::run(region_, (char *)on_device(part), span(part, strides_) * size,
                  cudaMemcpyDeviceToHost, [&](char *buffer, long begin, long end) {
                    std::vector<long> index(box_.size());
                    for (long at = begin / size, count; at < end / size; at += count) {
                      for (size_t axis = 0; axis < box_.size(); axis++)
                        index[axis] = box_[axis].first + (first + at) / strides_[axis] % box_[axis].size();
                      count = imin(box_.back().last - index.back() + 1, end / size - at);
                      store(index.data(), count, (Element *)buffer + (at - begin / size));
                    }
                  });
  }

  // `other` has the same box, with `axis` moved to the end.
  void transpose_to(const Array<Element> &other, size_t axis) const {
    if (this->size()) turn(other.data(), this->data(), box_[axis].size(), this->stride(axis));
  }
  void transpose_from(const Array<Element> &other, size_t axis) const {
    if (this->size()) turn(this->data(), other.data(), this->stride(axis), box_[axis].size());
  }

 private:
  // Returns false if the program's array is on the host.
  bool copy_out_on_gpu() const {
    if (is_on_gpu_) copy_on_gpu(false);
    return is_on_gpu_;
  }

  Element *on_host(const Box &part) const { return host_ + corner(part, host_strides_); }
  Element *on_device(const Box &part) const { return this->origin() + corner(part, strides_); }
  Runs runs(const Box &part) const { return Runs(part, host_strides_, strides_); }

  // Finds the box among the arrays from Python, whose ends are known.
  void locate(bool may_be_shorter) {
    const uintptr_t begin = (uintptr_t)on_host(box_);
    const uintptr_t end = begin + span(box_, host_strides_) * sizeof(Element);
    const Given *const given = region_.caller->find(host_, begin, end);
    // A pointer that was moved out of a GPU array leads to memory that the host cannot read.
    if (!given && region_.is_forced() && !is_readable(begin, begin + 1))
      region_.object("a pointer has left its array");
    if (!given) return;
    is_on_gpu_ = given->is_on_gpu;
    if (given->holds(begin, end)) return;
    if (may_be_shorter)
      return region_.object("`" + std::string(given->name) + "` may be shorter than its loop");
    const auto place = [&](uintptr_t address) {
      return std::to_string((long)(address - (uintptr_t)given->start) / (long)sizeof(Element));
    };
    throw std::out_of_range(
        std::string(region_.place) + " uses the elements " + place(begin) + " to " +
        place(end - sizeof(Element)) + " of `" + given->name + "`, which has " +
        std::to_string(given->bytes / sizeof(Element)));
  }

  void turn(Element *to, const Element *from, long rows, long columns) const {
    const long matrices = this->size() / rows / columns;
    region_.launch(transpose<Element>, grid((columns + 7) / 8, (rows + 31) / 32, matrices),
                   dim3(8, 32), to, from, matrices, rows, columns);
  }

  // All of the box goes both ways, so that the elements which are not written come back.
  void copy_on_gpu(bool inward) const {
    if (this->in_place_) return;
    Lattice lattice = {};
    for (const Runs::Axis &axis : runs(box_).axes) lattice.axes[lattice.rank++] = axis;
    region_.launch(restride<Element>, grid((this->size() + 255) / 256), dim3(256), on_host(box_),
                   this->data(), this->size(), lattice, inward);
  }

  // A copy engine is slow for single elements, and for much pageable memory. But a
  // `Transfer` also moves the gaps between the runs.
  bool suits_the_driver(const Box &part) const {
    const long size = runs(part).size;
    const bool is_small = size * (long)sizeof(Element) < Transfer::large;
    return host_strides_.back() == 1 && (is_small || 2 * size < span(part, strides_));
  }

  void copy_directly(const Box &part, cudaMemcpyKind kind) const {
    std::vector<Runs::Axis> repeats = runs(part).axes;
    const size_t run = repeats.back().count * sizeof(Element);
    repeats.pop_back();
    // One call covers the last repeat, so that had better be the longest.
    for (Runs::Axis &repeat : repeats)
      if (repeat.count > repeats.back().count) std::swap(repeat, repeats.back());
    copy_directly(on_host(part), on_device(part), run, repeats.data(), repeats.size(), kind);
  }

  void copy_directly(Element *host, Element *device, size_t run, const Runs::Axis *repeat,
                     size_t left, cudaMemcpyKind kind) const {
    const bool in = kind == cudaMemcpyHostToDevice;
    Element *to = in ? device : host, *from = in ? host : device;
    if (left == 0) {
      region_.start_copy(to, from, run, kind);
    } else if (left == 1 && repeat->host_stride * sizeof(Element) <= INT_MAX) {
      const size_t to_pitch = (in ? repeat->device_stride : repeat->host_stride) * sizeof(Element);
      const size_t from_pitch = (in ? repeat->host_stride : repeat->device_stride) * sizeof(Element);
      region_.check(
          cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, run, repeat->count, kind, region_.stream),
          "cudaMemcpy2DAsync");
    } else {
      for (long step = 0; step < repeat->count; step++)
        copy_directly(host + step * repeat->host_stride, device + step * repeat->device_stride, run,
                      repeat + 1, left - 1, kind);
    }
  }

  // Calls `visit(buffer, host, device place, count)` for each run, on its way through a buffer.
  template <class Visit>
  void transfer(const Box &part, cudaMemcpyKind kind, const Visit &visit) const {
    const Runs all = runs(part);
    Element *const host = on_host(part);
    const long size = sizeof(Element);
    Transfer::run(region_, (char *)on_device(part), span(part, strides_) * size, kind,
                  [&](char *buffer, long begin, long end) {
                    all.for_each(begin / size, end / size, [&](long from, long at, long count) {
                      visit((Element *)buffer + (at - begin / size), host + from, at, count);
                    });
                  });
  }

  static void copy_run(Element *to, long to_step, const Element *from, long from_step, long count) {
    if (to_step == 1 && from_step == 1) return (void)memcpy(to, from, count * sizeof *to);
    for (long next = 0; next < count; next++) to[next * to_step] = from[next * from_step];
  }

  Element *const host_;
  const Strides host_strides_;
  bool is_on_gpu_ = false;
  std::unique_ptr<Element[]> kept_;
};

}  // namespace genlib
