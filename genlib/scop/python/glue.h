namespace genlib {

// Python gives this for each axis of an array that has only one, and C for an axis that
// has no declared length.
constexpr long any_length = LONG_MIN;

// `declared` has the length of each axis, and `actual` of each but the first.
inline void check_shape(const Given &array, const char *declaration, long element,
                        const long *declared, std::vector<long> actual) {
  if (!array.start) return;
  const auto refuse = [&](const std::string &problem) {
    throw std::invalid_argument("`" + std::string(array.name) + "` is `" + declaration +
                                "`, so " + problem);
  };
  double count = 1;  // A `long` could overflow.
  for (size_t axis = 0; axis <= actual.size(); axis++) {
    const long found = axis ? actual[axis - 1] : any_length;
    if (declared[axis] != any_length && found != any_length && found != declared[axis])
      refuse("its axis " + std::to_string(axis) + " must have length " +
             std::to_string(declared[axis]) + ", and not " + std::to_string(found));
    count *= imax(declared[axis], 0);
  }
  if (count > array.bytes / element)
    refuse("it needs " + std::to_string((long)fmin(count, 9e18)) + " elements, but has " +
           std::to_string(array.bytes / element));
}

// A failure of CUDA is left as the thread's last error, which Python then raises.
template <class Call>
auto guarded(const Call &call) -> decltype(call()) {
  try {
    return call();
  } catch (Caller::CudaFailed) {
    return decltype(call())();
  }
}

}  // namespace genlib

// Lets the library be unloaded: its threads are joined, and its buffer is unregistered.
extern "C" void genlib_cleans_up() {}

// The host file's `GENLIB_UNCALLED`.
extern "C" int genlib_uncalled(const char *place) {
  if (const genlib::Caller *caller = genlib::Caller::current())
    caller->allow_cpu(place, "a pointer cannot be followed, or a divisor is not positive");
  return 0;
}
