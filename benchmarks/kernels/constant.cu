// This is apart from forms.cu, whose kernels must not pay for a variable.

__constant__ float gain;

extern "C" __global__ void by_constant(float *y, const float *x, int n) { *y += gain * *x + n; }
