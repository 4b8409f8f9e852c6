// Kernels that make races show. Each first idles for `us` microseconds.
// In this folder, with a CUDA no newer than the driver, which must read the PTX:
// python -m genlib kernels racing.cu variables.cu -o racing.py --arch compute_80
#include <cuda.h>

// A kernel that waits for something gives up after this long, and stores GAVE_UP.
#define PATIENCE_US 2000000
#define GAVE_UP (-1)

struct Timer {
    unsigned long long end;
    __device__ explicit Timer(int us) : end(now() + 1000ull * us) {}
    __device__ bool is_over() const { return now() >= end; }
    __device__ static unsigned long long now() {
        unsigned long long nanoseconds;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds) : : "memory");
        return nanoseconds;
    }
};

// Returns the thread's index.
__device__ int idle(int us) {
    for (Timer timer(us); !timer.is_over();) {}
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// No two of these commute, so a result tells the order of all that led to it.
__device__ void mix_one(int *y, const int *x, int k) { *y = 3u * *y + *x + k; }

extern "C" __global__ void nap(int us) { idle(us); }

extern "C" __global__ void fill(int *y, int value, int n, int us) {
    if (int i = idle(us); i < n) y[i] = value;
}

extern "C" __global__ void copy(int *y, const int *x, int n, int us) {
    if (int i = idle(us); i < n) y[i] = x[i];
}

// These do commute, so they may be unordered.
extern "C" __global__ void add(int *y, int amount, int n, int us) {
    if (int i = idle(us); i < n) atomicAdd(y + i, amount);
}

extern "C" __global__ void mix(int *y, const int *x, int k, int n, int us) {
    if (int i = idle(us); i < n) mix_one(y + i, x + i, k);
}

// Memory that a kernel is given in other ways than by a pointer parameter.

struct Pair {
    int *y;
    const int *x;
};

struct Sources {
    const int *all[2];
};

extern "C" __global__ void mix_pair(Pair pair, int k, int n, int us) {
    if (int i = idle(us); i < n) mix_one(pair.y + i, pair.x + i, k);
}

extern "C" __global__ void copy_pair(Pair pair, int n, int us) {
    if (int i = idle(us); i < n) pair.y[i] = pair.x[i];
}

extern "C" __global__ void copy_last(int *y, Sources sources, int n, int us) {
    if (int i = idle(us); i < n) y[i] = sources.all[1][i];
}

extern "C" __global__ void copy_texture(int *y, cudaTextureObject_t x, int n, int us) {
    if (int i = idle(us); i < n) y[i] = tex1Dfetch<int>(x, i);
}

extern "C" __global__ void fill_surface(cudaSurfaceObject_t y, int value, int n, int us) {
    if (int i = idle(us); i < n) surf2Dwrite(value, y, i * sizeof value, 0);
}

// It reads the map's memory through the bare address `x`, and so builds for any GPU.
extern "C" __global__ void copy_mapped(int *y, const __grid_constant__ CUtensorMap map,
                                       unsigned long long x, int n, int us) {
    if (int i = idle(us); i < n) y[i] = ((const int *)x)[i];
}

// No test gives a negative `n`, so a misaligned pointer that gets through cannot fault.
extern "C" __global__ void take_vectors(int4 *x, int n) {
    if (n < 0) x[0].x = x[1].y;
}

// Kernels that wait, in one thread.

// `gate` is a bare address, so that the flags there order nothing. The first flag opens
// the gate, the second tells that a kernel gave up, and the rest tell who has started.
__device__ void stop_at(unsigned long long gate, int seat) {
    volatile int *flags = (volatile int *)gate;
    flags[2 + seat] = 1;
    __threadfence_system();
    for (Timer timer(PATIENCE_US); !flags[0] && !timer.is_over();) {}
    if (!flags[0]) flags[1] = GAVE_UP;
    __threadfence_system();
}

extern "C" __global__ void hold(int *writes, const int *reads, unsigned long long gate, int seat) {
    stop_at(gate, seat);
}

extern "C" __global__ void hold_pair(Pair pair, unsigned long long gate, int seat) {
    stop_at(gate, seat);
}

// Stores the first value other than zero that `flag` takes.
extern "C" __global__ void receive(int *seen, int *flag) {
    volatile int *watched = flag;
    for (Timer timer(PATIENCE_US); !*watched && !timer.is_over();) {}
    *seen = *watched ? *watched : GAVE_UP;
}

// Players 0 and 1 take turns to count `ball` up to `turns`.
__device__ void rally(volatile int *ball, int player, int turns) {
    Timer timer(PATIENCE_US);
    for (int turn = player; turn < turns; turn += 2) {
        while (*ball != turn) {
            if (*ball == GAVE_UP || timer.is_over()) {
                *ball = GAVE_UP;
                return;
            }
        }
        *ball = turn + 1;
        __threadfence();
    }
}

extern "C" __global__ void play(int *ball, int player, int turns) { rally(ball, player, turns); }

extern "C" __global__ void play_volatile(volatile int *ball, int player, int turns) {
    rally(ball, player, turns);
}
