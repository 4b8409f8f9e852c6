// Plays the CUDA runtime, which does not work on the stand-in driver.
// Build with `-cudart=none` and `-l cuda`. A launch does nothing.

#include <cuda.h>

// By its symbol, since the runtime's headers already define some of these names.
#define PLAY(result, name, ...)                                     \
    __attribute__((weak)) result play_##name(__VA_ARGS__) asm(#name); \
    result play_##name(__VA_ARGS__)

#ifdef WITHOUT_STATE
PLAY(int, cudaGetLastError) { return 0; }
#else
inline thread_local int last_error;

PLAY(int, cudaGetLastError) {
    int error = last_error;
    last_error = 0;
    return error;
}
#endif
PLAY(const char *, cudaGetErrorName, int error) {
    return error == 9 ? "cudaErrorInvalidConfiguration" : "cudaErrorOther";
}
PLAY(const char *, cudaGetErrorString, int) { return "the runtime's words"; }

// Each call loads a module, which a test lets go with its context.
PLAY(int, cudaGetFuncBySymbol, CUfunction *function, const void *) {
    CUmodule module;
    cuModuleLoadData(&module, ".entry anchor()");
    return cuModuleGetFunction(function, module, "anchor");
}

PLAY(int, __cudaRegisterFatBinary) { return 0; }
PLAY(int, __cudaRegisterFatBinaryEnd) { return 0; }
PLAY(int, __cudaUnregisterFatBinary) { return 0; }
PLAY(int, __cudaRegisterFunction) { return 0; }
PLAY(int, __cudaRegisterVar) { return 0; }
PLAY(int, __cudaPushCallConfiguration) { return 0; }
PLAY(int, __cudaPopCallConfiguration) { return 0; }
PLAY(int, __cudaGetKernel) { return 0; }
PLAY(int, __cudaLaunchKernel) { return 0; }
