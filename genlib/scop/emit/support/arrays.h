namespace genlib {

// Dense device memory for the elements of a box.
template <class Element>
class Array {
 public:
  Array(Region &region, const Box &box) : Array(region, box, Unplaced()) { reserve(); }

  long size() const { return size_; }
  long stride(size_t axis) const { return box_.empty() ? 0 : strides_[axis]; }
  Element *data() const { return in_place_ ? in_place_ : (Element *)region_.memory(place_); }

  // Where the element with subscripts of zero would be; the box need not hold it.
  Element *origin() const {
    return (Element *)((uintptr_t)data() - corner(box_, strides_) * sizeof(Element));
  }

 protected:
  template <class> friend class Staged;
  struct Unplaced {};

  Array(Region &region, const Box &box, Unplaced) : region_(region), box_(box), strides_(box.size()) {
    double count = box.empty() ? 0 : 1;  // A `long` could overflow.
    for (size_t axis = box.size(); axis--; count *= box[axis].size())
      strides_[axis] = (long)fmin(count, 2e15);
    size_ = (long)fmin(count, 2e15);
  }

  void reserve() { place_ = region_.reserve((double)size_ * sizeof(Element)); }

  Region &region_;
  Box box_;
  Strides strides_;
  long size_;
  size_t place_ = 0;
  Element *in_place_ = nullptr;  // The caller's own memory, if that serves.
};

// An `int` that kernels can set.
class Flag {
 public:
  explicit Flag(Region &region) : region_(region), place_(region.reserve(sizeof(int))) {
    region.involve_host();
  }
  int *address() const { return (int *)region_.memory(place_); }

  void clear() const {
    region_.check(cudaMemsetAsync(address(), 0, sizeof(int), region_.stream), "cudaMemsetAsync");
  }

  bool is_set() const {
    int value;
    region_.copy(&value, address(), sizeof value, cudaMemcpyDeviceToHost);
    return value;
  }

 private:
  Region &region_;
  const size_t place_;
};

// Reads a device array from the host, in rising order, through a window.
template <class Element>
class Staged {
 public:
  explicit Staged(const Array<Element> &array)
      : array_(array), origin_(corner(array.box_, array.strides_)),
        room_(imin(array.size(), (1 << 20) / sizeof(Element))), window_(new Element[room_]) {}
  Staged(const Staged &) = delete;
  ~Staged() { delete[] window_; }

  Element operator[](long place) {
    place -= origin_;
    if (place >= end_) {
      begin_ = place;
      end_ = imin(place + room_, array_.size());
      array_.region_.copy(window_, array_.data() + begin_, (end_ - begin_) * sizeof(Element),
                          cudaMemcpyDeviceToHost);
    }
    return window_[place - begin_];
  }

 private:
  const Array<Element> &array_;
  const long origin_, room_;
  Element *const window_;
  long begin_ = 0, end_ = 0;
};

}  // namespace genlib
