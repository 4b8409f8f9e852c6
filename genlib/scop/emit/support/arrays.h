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

}  // namespace genlib
