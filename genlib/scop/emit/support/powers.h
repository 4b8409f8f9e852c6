// CUDA's powers and logarithms may miss even a result that is a whole number, where the C
// library's do not, and `(int)pow(5, 2)` would be 24. So such results are computed here.
namespace genlib {

// Whether at most one operation that rounds leads to the power. If so, it is in `result`.
__device__ inline bool is_plain_power(double x, double y, double &result) {
  if (y == 0.5 && x > 0) {
    result = sqrt(x);
    return true;
  }
  if (!(fabs(y) <= 1024) || y != (int)y) return false;
  bool is_exact = true, is_plain = true;
  const auto times = [&](double a, double b) {
    const double product = __dmul_rn(a, b);
    // Near the least number, the error of a product may itself be lost.
    is_plain = is_plain && is_exact && fabs(product) > 1e-280;
    is_exact = fma(a, b, -product) == 0;
    return product;
  };
  const int count = (int)fabs(y);
  int bit = 1;
  while (2 * bit <= count) bit *= 2;
  result = count ? x : 1;
  for (bit /= 2; bit && is_plain; bit /= 2) {
    result = times(result, result);
    if (count & bit) result = times(result, x);
  }
  if (y < 0) result = 1 / result;
  return is_plain && (y >= 0 || is_exact);
}

// `estimate`, or the whole number next to it if that is exactly the logarithm of `x`.
__device__ inline double whole_logarithm(double base, double x, double estimate) {
  const double whole = rint(estimate);
  double power;
  const bool is_near = estimate != whole && fabs(estimate - whole) < 1e-4;
  return is_near && is_plain_power(base, whole, power) && power == x ? whole : estimate;
}

__device__ inline double exact_pow(double x, double y) {
  double result;
  return is_plain_power(x, y, result) ? result : pow(x, y);
}
__device__ inline float exact_powf(float x, float y) {
  double result;
  return is_plain_power(x, y, result) ? (float)result : powf(x, y);
}
__device__ inline double exact_exp2(double x) {
  return fabs(x) < 1024 && x == (int)x ? ldexp(1.0, (int)x) : exp2(x);
}
__device__ inline float exact_exp2f(float x) {
  return fabsf(x) < 128 && x == (int)x ? ldexpf(1.0f, (int)x) : exp2f(x);
}
__device__ inline double exact_log2(double x) { return whole_logarithm(2, x, log2(x)); }
__device__ inline float exact_log2f(float x) { return (float)whole_logarithm(2, x, log2f(x)); }
__device__ inline double exact_log10(double x) { return whole_logarithm(10, x, log10(x)); }
__device__ inline float exact_log10f(float x) { return (float)whole_logarithm(10, x, log10f(x)); }

}  // namespace genlib
