"""The functions that a region may call: pure, and the same on host and device."""

_DOUBLE = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp
    exp2 expm1 fabs fdim floor fma fmax fmin fmod hypot ilogb ldexp lgamma llrint
    llround log log10 log1p log2 logb lrint lround nearbyint nextafter pow remainder
    rint round scalbn sin sinh sqrt tan tanh tgamma trunc
"""
EXACT = "genlib::exact_"
"""Starts the names in `powers.h`, which stand in for some of CUDA's."""
_POWERS = ("pow", "exp2", "log2", "log10")

MATH = {
    **{
        name + f: EXACT * (name in _POWERS) + name + f
        for name in _DOUBLE.split()
        for f in ("", "f")
    },
    **{name: name for name in ("abs", "labs", "llabs")},
    **{
        prefix + name: name
        for name in ("isnan", "isfinite")
        for prefix in ("", "__builtin_")
    },
}
"""Each function's name in CUDA, by its name in C after macro expansion."""

ISINF = ("isinf", "__builtin_isinf_sign")
"""These give -1 for a negative infinity, where CUDA's `isinf` gives 1."""

EXPECT = "__builtin_expect"
ASSUMPTIONS = ("__builtin_assume", "__pencil_assume")
