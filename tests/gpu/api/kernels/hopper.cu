#include <cooperative_groups.h>
#include <cuda.h>

// Each block reads the shared memory of the next one in its cluster.
extern "C" __global__ void next_in_cluster(unsigned *out) {
  __shared__ unsigned mine;
  auto cluster = cooperative_groups::this_cluster();
  mine = blockIdx.x;
  cluster.sync();
  unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
  out[blockIdx.x] = *cluster.map_shared_rank(&mine, next);
  cluster.sync();
}

constexpr int ITEMS = 64;

// One thread has `load` fill a tile, and copies that to `out`.
template <class Load> __device__ void through_tile(float *out, Load load) {
  __shared__ alignas(128) float tile[ITEMS];
  __shared__ unsigned long long state;
  unsigned barrier = __cvta_generic_to_shared(&state), done = 0;
  asm volatile("mbarrier.init.shared.b64 [%0], 1;"
               "fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
               :: "r"(barrier), "n"(ITEMS * 4) : "memory");
  load(unsigned(__cvta_generic_to_shared(tile)), barrier);
  // Bounded, so that a wrong map fails the test and does not hang the GPU.
  for (int tries = 0; !done && tries < 1000; ++tries)
    asm volatile("{ .reg .pred p;"
                 "mbarrier.try_wait.parity.shared.b64 p, [%1], 0, 1000000;"
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(barrier) : "memory");
  for (int i = 0; done && i < ITEMS; ++i) out[i] = tile[i];
}

extern "C" __global__ void load_tile(float *out, const __grid_constant__ CUtensorMap map,
                                     int x, int y) {
  through_tile(out, [&](unsigned tile, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4}], [%2];"
                 :: "r"(tile), "l"(&map), "r"(barrier), "r"(x), "r"(y) : "memory");
  });
}

extern "C" __global__ void load_column(float *out, const __grid_constant__ CUtensorMap map,
                                       int pixel) {
  through_tile(out, [&](unsigned tile, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.im2col"
                 ".mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %3}], [%2], {%5};"
                 :: "r"(tile), "l"(&map), "r"(barrier), "r"(0), "r"(pixel), "h"(short(0))
                 : "memory");
  });
}
