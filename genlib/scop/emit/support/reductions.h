namespace genlib {

// The types of CUDA's atomic functions. `Wrapping` arithmetic cannot overflow.
template <class T, int bytes = sizeof(T), bool is_signed = (T(-1) < T(1))> struct Atomic;
template <class O, class B, class W = B>
struct AtomicTypes {
  typedef O Ordered;
  typedef B Bits;
  typedef W Wrapping;
};
typedef unsigned long long Bits64;
template <class T> struct Atomic<T, 4, true> : AtomicTypes<int, unsigned> {};
template <class T> struct Atomic<T, 4, false> : AtomicTypes<unsigned, unsigned> {};
template <class T> struct Atomic<T, 8, true> : AtomicTypes<long long, Bits64> {};
template <class T> struct Atomic<T, 8, false> : AtomicTypes<Bits64, Bits64> {};
template <> struct Atomic<float, 4, true> : AtomicTypes<float, unsigned, float> {};
template <> struct Atomic<double, 8, true> : AtomicTypes<double, Bits64, double> {};

// Folds the amounts of a warp's threads that have come here with the same `to`. Returns true
// in the one thread that is to pass the result on.
template <class Fold, class T>
__device__ bool gather_warp([[maybe_unused]] T *to, [[maybe_unused]] T &amount) {
#if __CUDA_ARCH__ >= 700
  const unsigned peers = __match_any_sync(__activemask(), (Bits64)to);
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
  const T own = amount;
  for (unsigned rest = peers & (peers - 1); rest; rest &= rest - 1)
    amount = Fold::of(amount, __shfl_sync(peers, own, __ffs(rest) - 1));
  return lane == __ffs(peers) - 1;
#else
  return true;
#endif
}

// For an operation that has no atomic function. Of the threads that try at once, only one
// succeeds, so the time grows with the square of their number.
template <class Fold, class T>
__device__ void swap_in(T *to, T amount) {
  typedef typename Atomic<T>::Bits Bits;
  if (!gather_warp<Fold>(to, amount)) return;
  Bits found = 0, expected, next;
  do {
    T value;
    expected = found;
    memcpy(&value, &expected, sizeof value);
    value = Fold::of(value, amount);
    memcpy(&next, &value, sizeof value);
    found = atomicCAS((Bits *)to, expected, next);
  } while (found != expected);
}

struct Sum;
template <class T> __device__ void add_to(T *to, T amount) { atomicAdd(to, amount); }
// CUDA 12 compiles for such an old GPU unless it is told otherwise.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
template <class Fold = Sum> __device__ void add_to(double *to, double amount) { swap_in<Fold>(to, amount); }
#endif

#define GENLIB_FOLD(Name, op, atomic)                                  \
  struct Name {                                                        \
    template <class T> __device__ static T of(T a, T b) {              \
      typedef typename Atomic<T>::Wrapping Wrapping;                   \
      return (T)((Wrapping)a op (Wrapping)b);                          \
    }                                                                  \
    template <class T> __device__ static void into(T *to, T amount) {  \
      typedef typename Atomic<T>::Wrapping Wrapping;                   \
      atomic((Wrapping *)to, (Wrapping)amount);                        \
    }                                                                  \
  }
GENLIB_FOLD(Sum, +, add_to);
GENLIB_FOLD(Product, *, swap_in<Product>);
GENLIB_FOLD(And, &, atomicAnd);
GENLIB_FOLD(Or, |, atomicOr);
GENLIB_FOLD(Xor, ^, atomicXor);

// As `fmin` and `fmax` do, these pass over a NaN.
#define GENLIB_EXTREME(Name, op, atomic)                                                  \
  struct Name {                                                                           \
    template <class T> __device__ static T of(T a, T b) { return b op a || a != a ? b : a; } \
    template <class T> __device__ static void into(T *to, T amount) {                     \
      typedef typename Atomic<T>::Ordered Ordered;                                        \
      atomic((Ordered *)to, (Ordered)amount);                                             \
    }                                                                                     \
    __device__ static void into(float *to, float amount) { swap_in<Name>(to, amount); }   \
    __device__ static void into(double *to, double amount) { swap_in<Name>(to, amount); } \
  }
GENLIB_EXTREME(Min, <, atomicMin);
GENLIB_EXTREME(Max, >, atomicMax);

// `if (x > top) top = x` passes over a NaN too, but keeps one that `top` starts with. No
// update makes or removes a NaN, so the test need not be part of the atomic operation.
template <class Extreme>
struct Compared : Extreme {
  template <class T> __device__ static void into(T *to, T amount) {
    const T old = *(volatile T *)to;
    if (old == old) Extreme::into(to, amount);
  }
};
typedef Compared<Min> ComparedMin;
typedef Compared<Max> ComparedMax;

// For a flag, in which every thread stores the same constant.
template <Bits64 constant>
struct Store {
  template <class T> __device__ static T of(T, T b) { return b; }
  template <class T> __device__ static void into(T *to, T amount) { *(volatile T *)to = amount; }
};

// Gathers a thread's run of updates of one element, and makes one atomic update of them.
template <class Fold, class T>
class Partial {
 public:
  __device__ ~Partial() { flush(); }

  __device__ void fold(T *to, T amount) {
    if (to == to_) {
      value_ = Fold::of(value_, amount);
    } else {
      flush();
      to_ = to, value_ = amount;
    }
  }

 private:
  __device__ void flush() {
    if (to_) Fold::into(to_, value_);
  }

  T *to_ = nullptr;
  T value_ = 0;
};

}  // namespace genlib
