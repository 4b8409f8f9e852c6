// The kernels of the tests of ordering. `bench.py` tells the stand-in what each does.

struct Ends {
    unsigned *out;
    const unsigned *source;
};

#define EACH(i, n) for (unsigned i = threadIdx.x; i < n; i += blockDim.x)

extern "C" {

__global__ void fill(unsigned *out, unsigned n, unsigned salt) { EACH(i, n) out[i] = salt; }

__global__ void look(const unsigned *source, unsigned n) {}

__global__ void mix(unsigned *out, const unsigned *source, unsigned n, unsigned salt) {
    EACH(i, n) out[i] = 3 * out[i] + source[i] + salt;
}

__global__ void mix_ends(Ends ends, unsigned n, unsigned salt) {
    EACH(i, n) ends.out[i] = 3 * ends.out[i] + ends.source[i] + salt;
}

// Like `mix`, but its author left out the `const`.
__global__ void mix_sloppy(unsigned *out, unsigned *source, unsigned n, unsigned salt) {
    EACH(i, n) out[i] = 3 * out[i] + source[i] + salt;
}

__global__ void add(unsigned *out, unsigned n, unsigned salt) {
    EACH(i, n) atomicAdd(out + i, salt);
}

__global__ void add_volatile(volatile unsigned *out, unsigned n, unsigned salt) {
    EACH(i, n) atomicAdd((unsigned *)out + i, salt);
}

__global__ void spin(unsigned *flag, unsigned value) {
    while (atomicAdd(flag, 0) != value) {}
}

__global__ void sample(unsigned *out, cudaTextureObject_t texture) {
    *out = tex1Dfetch<unsigned>(texture, 0);
}
}
