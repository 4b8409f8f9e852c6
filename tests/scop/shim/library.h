// More of the shim: what a library of host functions needs of CUDA's runtime.
#pragma once
#include "cuda_runtime.h"

typedef struct CUfunc_st *cudaFunction_t;
inline cudaError_t cudaGetFuncBySymbol(cudaFunction_t *, const void *) { return cudaErrorInvalidValue; }

// The library's guard is compiled apart, and calls these by their names in C.
int shim_last_error() __asm__("cudaGetLastError");
const char *shim_error_name(int) __asm__("cudaGetErrorName");
const char *shim_error_string(int) __asm__("cudaGetErrorString");
int shim_last_error() { return 0; }
const char *shim_error_name(int) { return "shim"; }
const char *shim_error_string(int) { return "refused by the shim"; }
