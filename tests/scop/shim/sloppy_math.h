// More of the shim: math functions that miss by a last digit, as CUDA's may.
#include <math.h>

template <class T> T nearly(T value) { return nextafter(value, T(0)); }
#define pow(x, y) nearly(pow(x, y))
#define powf(x, y) nearly(powf(x, y))
#define exp2(x) nearly(exp2(x))
#define exp2f(x) nearly(exp2f(x))
#define log2(x) nearly(log2(x))
#define log2f(x) nearly(log2f(x))
#define log10(x) nearly(log10(x))
#define log10f(x) nearly(log10f(x))
