// Tensor cores, four warps at a time, fed by the tensor memory accelerator (sm_90a only).
// n and k must be multiples of 8. The TMA pads and clips the tiles at the edges.
#include "hopper_tile.cuh"

#ifndef BAND
#define BAND 0
#endif
#ifndef OVERLAP
#define OVERLAP 0
#endif

// Numbers the tiles, with a cluster's counted as one. The numbers run down the columns of a band of
// BAND rows, so that tiles in progress at one time form a patch, and share much of a and b in L2.
// Without a band they run along the rows.
struct Tiles {
  static constexpr int HEIGHT = CLUSTER * TILE_M, BAND_TILES = BAND > HEIGHT ? BAND / HEIGHT : 1;
  int down, across, steps;

  __device__ Tiles(int m, int n, int k)
      : down((m + HEIGHT - 1) / HEIGHT),
        across((n + TILE_N - 1) / TILE_N),
        steps((k + DEPTH - 1) / DEPTH) {}

  __device__ int count() const { return down * across; }

  __device__ Corner operator[](unsigned number) const {
    const unsigned top = number / (BAND_TILES * across) * BAND_TILES;
    const unsigned within = number - top * across, height = min(BAND_TILES, int(down - top));
    return {int((top + within % height) * HEIGHT + blockIdx.x % CLUSTER * TILE_M),
            int(within / height * TILE_N)};
  }
};

// Two warpgroups make one tile. Between its products, the first warp also refills the ring.
__global__ void __launch_bounds__(256, 1)
    wgmma(const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
          const __grid_constant__ CUtensorMap c_map, int m, int n, int k) {
  const Ring ring = Ring::create();
  const Tiles tiles(m, n, k);
  const Corner tile = tiles[blockIdx.x];
  Producer producer{ring};
  Consumer consumer(ring, warp_index());
  const auto fetch = [&](int step) {
    if (consumer.warp == 0 && step < tiles.steps && elected()) {
      producer.fetch(a_map, b_map, tile, step);
    }
    __syncwarp();
  };
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  for (int step = 0; step < tiles.steps; ++step) {
    consumer.add(step);
    fetch(step + STAGES - 1);
  }
  consumer.finish_sums();
  consumer.round_sums();
  consumer.store_tile(c_map, tile);
  await_stores<0>();
}

__device__ void produce(Producer producer, const CUtensorMap& a, const CUtensorMap& b,
                        Tiles tiles) {
  for (int number = blockIdx.x / CLUSTER; number < tiles.count(); number += gridDim.x / CLUSTER) {
    const Corner tile = tiles[number];
#pragma unroll 1
    for (int step = 0; step < tiles.steps; ++step) producer.fetch(a, b, tile, step);
  }
  if (CLUSTER > 1) producer.await_consumers();
}

// All blocks finish their tiles at about the same time, and the tensor cores would idle while L2
// took in all of them. With OVERLAP, a finished tile stays in registers, at half its size, and
// leaves a piece at a time during the next.
__device__ void consume(Ring ring, int warp, const CUtensorMap& c, Tiles tiles) {
  Consumer consumer(ring, warp);
  int waiting = -1;
  for (int number = blockIdx.x / CLUSTER; number < tiles.count(); number += gridDim.x / CLUSTER) {
    for (int step = 0; step < tiles.steps; ++step) {
      consumer.add(step);
#pragma unroll
      for (int piece = 0; piece < PIECES; ++piece) {
        if (waiting >= 0 && step == piece * tiles.steps / PIECES) {
          consumer.store_piece(c, tiles[waiting], piece);
        }
      }
    }
    consumer.finish_sums();
    consumer.round_sums();
    if constexpr (OVERLAP) {
      waiting = number;
    } else {
      consumer.store_tile(c, tiles[number]);
    }
  }
  if (waiting >= 0) consumer.store_tile(c, tiles[waiting]);
  await_stores<0>();
}

// A third warpgroup does nothing but fetch, and hands most of its registers to the other two:
// 3 × 168 = 40 + 2 × 232. With fewer blocks than tiles, the blocks are persistent, and it fetches
// the next tile while the last is stored. Every later rung is this kernel, with other defines.
__global__ void __launch_bounds__(384, 1)
    specialised(const __grid_constant__ CUtensorMap a_map,
                const __grid_constant__ CUtensorMap b_map,
                const __grid_constant__ CUtensorMap c_map, int m, int n, int k) {
  const int warp = warp_index();
  if (warp == CONSUMER_WARPS && elected()) {
    prefetch_map(a_map), prefetch_map(b_map), prefetch_map(c_map);
  }
  __syncwarp();
  const Ring ring = Ring::create();
  if (warp >= CONSUMER_WARPS) {
    shrink_registers<40>();
    if (warp == CONSUMER_WARPS && elected()) produce({ring}, a_map, b_map, Tiles(m, n, k));
  } else {
    grow_registers<232>();
    consume(ring, warp, c_map, Tiles(m, n, k));
  }
}
