// Host functions that work on the stand-in driver.

#include <unistd.h>

#include <stdexcept>

#include "runtime.h"

struct Range { unsigned long first; short count; };
typedef struct { float3 at; double mass; } Body;
struct alignas(64) Wide { int value = 1 << 4; };
enum class Side { left = -1, right = 1 };
enum class Status { kSuccess, kErrorMisaligned };
struct Owner { int *data; ~Owner() {} };

__global__ void step(float *y, Range range) { y[range.first] = range.count; }

CUresult fill(unsigned *out, unsigned value, cudaStream_t stream, size_t count) {
    return cuMemsetD32Async((CUdeviceptr)out, value, count, stream);
}

extern "C" CUresult fill_by_default(unsigned *out, unsigned value, size_t count) {
    return cuMemsetD32Async((CUdeviceptr)out, value, count, 0);
}

static CUresult copy(cudaStream_t s, unsigned *to, const unsigned *from, size_t count) {
    return cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, 4 * count, s);
}

unsigned long stream_of(cudaStream_t stream) { return (unsigned long)stream; }

unsigned long context_of() {
    CUcontext context;
    cuCtxGetCurrent(&context);
    return (unsigned long)context;
}

namespace math {
inline int twice(int x) { return 2 * x; }
static double twice(double x) { return 2 * x; }
int twice(Owner) { return 0; }
template <class T, int N> T times(T x) { return N * x; }
}  // namespace math

// A kernel may share a host function's name.
__global__ void mix(float *) {}
double mix(signed char a, double b, unsigned long long c, float d, bool e, Side f) {
    return a + b + c % 1000 + d + e + int(f);
}

namespace {
Side opposite(Side side) { return Side(-int(side)); }
}

Range shifted(const Range &range, Wide by) {
    return {range.first + by.value, short(range.count + (unsigned long)&by % 64)};
}

double weight(Body body, cudaStream_t = 0, float g = 3 / 2.f) {
    return body.at.z * body.mass * g;
}

int *make_counter() { return new int(0); }
int count_up(void *counter) { return ++*(int *)counter; }

unsigned total(const unsigned *values, int count, unsigned &largest, cudaStream_t) {
    unsigned sum = largest = 0;
    for (int i = 0; i < count; i++) sum += values[i], largest = max(largest, values[i]);
    return sum;
}

void throws(int kind) {
    switch (kind) {
        case 0: throw std::invalid_argument("no good");
        case 1: throw std::out_of_range("no good");
        case 2: throw std::overflow_error("no good");
        case 3: throw std::runtime_error("no good");
        case 4: throw "no good";
        case 5: throw std::bad_alloc();
        case 6: throw 6;
    }
}

cudaError_t runtime_error(int returned, int left) {
    last_error = left;
    return cudaError_t(returned);
}
CUresult driver_error(int code) { return CUresult(code); }
Status status(int code) { return Status(code); }

void waits(cudaStream_t stream) { cuStreamSynchronize(stream); }

static CUdeviceptr workspace;
void set_workspace(unsigned long address, cudaStream_t) { workspace = address; }
void through_workspace(unsigned *out, unsigned value, cudaStream_t stream) {
    cuMemsetD32Async(workspace, value, 1, stream);
    cuMemcpyDtoDAsync((CUdeviceptr)out, workspace, 4, stream);
}

int callers_inside() {
    static int inside;
    __atomic_add_fetch(&inside, 1, __ATOMIC_SEQ_CST);
    usleep(5000);
    return __atomic_fetch_sub(&inside, 1, __ATOMIC_SEQ_CST);
}

int count_calls() {
    static int calls;
    return ++calls;
}
