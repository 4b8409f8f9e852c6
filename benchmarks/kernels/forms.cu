// Other signatures than timed.cu has. But for `consume`, each adds `a + n` to `*y`.
// In this folder, with a CUDA no newer than the driver, which must read the PTX:
// python -m genlib kernels forms.cu constant.cu -o forms.py --arch compute_75

struct Numbers {
    float a;
    int n;
};

struct Pointers {
    float *y;
    const float *x;
};

extern "C" __global__ void once(float *y, const float *x, float a, int n) {
    if (blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y == 0) *y += a * *x + n;
}

extern "C" __global__ void optional(float *y, const float *x, float a, int n) {
    *y += (x ? a * *x : a) + n;
}

extern "C" __global__ void through(float *y, float *scratch, float a, int n) {
    *scratch = a;
    *y += *scratch + n;
}

extern "C" __global__ void by_numbers(float *y, const float *x, Numbers numbers) {
    *y += numbers.a * *x + numbers.n;
}

extern "C" __global__ void by_pointers(Pointers pointers, float a, int n) {
    *pointers.y += a * *pointers.x + n;
}

extern "C" __global__ void by_texture(float *y, cudaTextureObject_t x, float a, int n) {
    *y += a * tex1Dfetch<float>(x, 0) + n;
}

// Counts a chunk whose ends hold `wanted` both before and after `cycles` of idling.
extern "C" __global__ void consume(float *count, const int *chunk, int n, int wanted, int cycles) {
    const volatile int *watched = chunk;
    bool was_right = watched[0] == wanted && watched[n - 1] == wanted;
    for (long long start = clock64(); clock64() - start < cycles;) {}
    *count += was_right && watched[0] == wanted && watched[n - 1] == wanted;
}
