// Kernels whose parameters have the types of libraries.
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda_fp4.h>

// As in the runtime's headers, which would need nvcc.
typedef unsigned long long cudaGraphConditionalHandle;
typedef struct CUgraphExec_st *cudaGraphExec_t;
typedef struct CUgraphDeviceUpdatableNode_st *cudaGraphDeviceNode_t;

namespace cs = cuda::std;
constexpr auto dynamic = cs::dynamic_extent;

// The debug information shows these aliases, and not what they stand for.
namespace rows {
using Layout = cs::layout_right;
using Extents = cs::extents<int, 2, 3>;
using Tile = cs::mdspan<float, Extents, Layout>;
}
namespace columns {
using Layout = cs::layout_left;
using Extents = cs::extents<int, 2, 3>;
using Tile = cs::mdspan<float, Extents, Layout>;
}
namespace misleading {
struct layout_right {
    template <class E> struct mapping : cs::layout_left::mapping<E> {
        using layout_type = layout_right;
    };
};
}
struct Doubling : cs::default_accessor<float> {
    __device__ float &access(float *p, size_t i) const { return p[2 * i]; }
};

using Matrix = cs::mdspan<float, cs::dextents<int, 2>>;
using Strided = cs::mdspan<const float, cs::extents<short, dynamic, 3, dynamic>, cs::layout_stride>;
using Plane = cs::mdspan<float, cs::dextents<size_t, 2>, cs::layout_stride>;

// The compiler's own bytes for some views.
__device__ cs::span<float> span_of_7{(float *)nullptr, 7};
__device__ Matrix matrix_4_by_5{nullptr, 4, 5};
__device__ Strided strided_2_3_4{
    nullptr, Strided::mapping_type{Strided::extents_type{2, 4}, cs::array<short, 3>{1, 40, 2}}};

struct Body { float mass; int id; };
struct Node { cs::span<Node> children; };
struct Job { cs::span<const float> in; Matrix out; cs::array<float, 2> weights; };
struct Probe { float low, high; float2 at; Body ends[2]; float in, is; };
struct Group { float *out; const float *in; };
struct Rows { const float *const *rows; };
struct Turn { float *out; const float **rows; };

// These have the names and members of CUTLASS's and PyTorch's.
namespace cutlass {
struct half_t { unsigned short storage; };
struct bfloat16_t { unsigned short storage; };
template <class T> struct complex { T _real, _imag; };
}
namespace c10 { struct Float8_e5m2fnuz { unsigned char x; }; }
template <class T> struct complex { T imag, real; };
struct Sample { cutlass::half_t weight; cs::complex<float> z; cutlass::half_t *more; };

__constant__ cs::span<const float> table;
__device__ cs::complex<double> phase;

extern "C" {
__global__ void copy(cs::span<float> y, cs::span<const float> x) {
    for (size_t i = 0; i < y.size(); i++) y[i] = x[i];
}
__global__ void three(cs::span<float, 3> y) { y[2] = 1; }
__global__ void quads(cs::span<float4> y, cs::mdspan<float4, cs::dextents<int, 2>> m) {
    y[0] = m(0, 0);
}
__global__ void bodies(cs::span<Body> b, Node n) { b[0].id = n.children.size(); }
__global__ void number(Matrix m) {
    for (int i = 0; i < m.extent(0); i++)
        for (int j = 0; j < m.extent(1); j++) m(i, j) = 10 * i + j;
}
__global__ void number_plane(Plane m) {
    for (int i = 0; i < m.extent(0); i++)
        for (int j = 0; j < m.extent(1); j++) m(i, j) = 10 * i + j;
}
__global__ void flatten(float *out, Strided m) {
    for (int i = 0; i < m.extent(0); i++)
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < m.extent(2); k++) *out++ = m(i, j, k);
}
__global__ void tiles(rows::Tile r, columns::Tile c) {
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 3; j++) r(i, j) = c(i, j);
}
__global__ void unknown(cs::mdspan<float, rows::Extents, misleading::layout_right> a,
                        cs::mdspan<float, rows::Extents, cs::layout_right, Doubling> b) {
    *a.data_handle() = *b.data_handle();
}
__global__ void work(Job job) { job.out(0, 0) = job.in[0] * job.weights[1]; }
__global__ void look_up(float *out) { *out = table[table.size() - 1]; }

__global__ void square(cs::complex<float> *z, cs::complex<float> w) { *z = *z * *z + w; }
__global__ void narrow(float *out, __nv_fp4_e2m1 a, __nv_fp4x4_e2m1 b, __nv_fp6x2_e3m2 c,
                       __nv_fp8_e8m0 d, __nv_fp8x2_e4m3 e, const __nv_fp4x2_e2m1 *packed) {
    float values[] = {float(a), float4(b).x, float4(b).w, float2(c).x, float2(c).y,
                      float(d), float2(e).x, float2(e).y, float2(*packed).y};
    for (float value : values) *out++ = value;
}
__global__ void wrapped(cutlass::half_t *p, cutlass::half_t h, c10::Float8_e5m2fnuz f, Sample s) {
    p->storage = h.storage + f.x + s.weight.storage;
}
__global__ void own_complex(float *out, complex<float> z) { *out = z.real; }
__global__ void weigh(float *out, Body body) { *out = body.mass * body.id; }
__global__ void probe(Probe p, Probe *all, float4 *quads) { *all = p, quads->x = 0; }
__global__ void wide(uint4 *y, const uint4 *x) { *y = *x; }

__global__ void gather(float *out, const float *const *rows, int n) {
    for (int i = 0; i < n; i++) out[i] = rows[i] ? *rows[i] : -1;
}
__global__ void scatter(float **rows, float value, int n) {
    for (int i = 0; i < n; i++) *rows[i] = value;
}
// Each of these reads its table's first entry, and then swaps it with the second.
__global__ void turn(float *out, const float **rows) {
    const float *first = rows[0];
    *out = *first, rows[0] = rows[1], rows[1] = first;
}
__global__ void turn_field(Turn t) {
    const float *first = t.rows[0];
    *t.out = *first, t.rows[0] = t.rows[1], t.rows[1] = first;
}
__global__ void turn_inner(float *out, const float **const *lists) {
    const float **rows = lists[1], *first = rows[0];
    *out = *first, rows[0] = rows[1], rows[1] = first;
}
__global__ void gather_rows(float *out, Rows r) { *out = *r.rows[1]; }
__global__ void each(const Group *groups, int n) {
    for (int i = 0; i < n; i++) *groups[i].out = *groups[i].in;
}
__global__ void step(int *n, cudaGraphConditionalHandle loop) {}
__global__ void handles(cudaGraphExec_t graph, cudaGraphDeviceNode_t node) {}
}

template <class T> __global__ void fill(T *y, T value) { *y = value; }
template __global__ void fill(float *, float);
template __global__ void fill(unsigned short *, unsigned short);
template __global__ void fill(cutlass::half_t *, cutlass::half_t);
template __global__ void fill(cs::complex<float> *, cs::complex<float>);
template <class T> __global__ void clear(T **rows) { **rows = 0; }
template __global__ void clear(float **);
template __global__ void clear(int **);
__global__ void mark(cs::span<float4> y) { y[0].x = 1; }
__global__ void mark(cs::span<int> y, int i) { y[i] = 1; }

using Real = double;
__global__ void untouched(cutlass::bfloat16_t *b, cutlass::complex<Real> *z) {}
