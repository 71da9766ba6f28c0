// What a Hopper block needs to make TILE_M × TILE_N of c: a ring of stages that the TMA fills, the
// sums of two warpgroups, and their way back to memory. CLUSTER blocks work on tiles that lie one
// above the other, and so share their rows of b.
#pragma once
#include <cuda_bf16.h>

#include "hopper_ptx.cuh"

#ifndef CLUSTER
#define CLUSTER 1
#endif

// Every box is 64 elements, or 128 bytes, wide. The TMA and wgmma both swizzle such rows: the
// 16-byte chunk i of row r lies at i ^ r % 8. They take r from the address, so boxes start at
// multiples of 1,024 bytes.
constexpr int DEPTH = 64, ROW_BYTES = 128, SWIZZLE_BYTES = 8 * ROW_BYTES;
constexpr int A_BYTES = TILE_M * ROW_BYTES, STAGE_BYTES = (TILE_M + TILE_N) * ROW_BYTES;
// Each of two warpgroups takes SLABS slabs of 64 rows, and each of its warps 16 rows of a slab.
constexpr int CONSUMER_WARPS = 8, SLABS = TILE_M / 128;
// A warp stores pieces of 16 × 64, through buffers of its own that lie after the stages.
constexpr int PIECE_BYTES = 16 * ROW_BYTES, BUFFERS = 2;
constexpr int PIECES_ACROSS = (TILE_N + 63) / 64, PIECES = SLABS * PIECES_ACROSS;

static_assert(TILE_M % 128 == 0, "each warpgroup takes whole slabs");
static_assert(SLABS * TILE_N <= 256, "the sums must fit in registers");
static_assert(STAGES >= 2, "a stage is released only once the next is in use");

struct Corner {
  int row, column;
};

// A place in the ring. Each stage has two barriers: `full` ends a phase when its bytes have come,
// and `empty` when every warp of the cluster has finished with them.
struct Ring {
  Shared memory, barriers;
  int stage = 0;
  unsigned lap = 0;

  // All threads of the cluster must call this together.
  __device__ static Ring create() {
    extern __shared__ char dynamic[];
    __shared__ uint64_t words[2 * STAGES];
    const Ring ring{(shared_address(dynamic) + SWIZZLE_BYTES - 1) / SWIZZLE_BYTES * SWIZZLE_BYTES,
                    shared_address(words)};
    if (threadIdx.x == 0) {
      for (Ring each = ring; !each.lap; each.advance()) {
        init_barrier(each.full(), 1);
        init_barrier(each.empty(), CONSUMER_WARPS * CLUSTER);
      }
      publish_barriers();
      publish_to_tma();
    }
    __syncwarp();
    CLUSTER > 1 ? sync_cluster() : __syncthreads();
    return ring;
  }

  __device__ Shared data() const { return memory + stage * STAGE_BYTES; }
  __device__ Shared full() const { return barriers + stage * 8; }
  __device__ Shared empty() const { return barriers + (STAGES + stage) * 8; }

  __device__ void advance() {
    if (++stage == STAGES) stage = 0, lap ^= 1;
  }
};

// The one thread that fills the ring.
struct Producer {
  Ring ring;

  __device__ void fetch(const CUtensorMap& a, const CUtensorMap& b, Corner tile, int step) {
    await_phase(ring.empty(), ring.lap ^ 1);
    // This counts the parts of b that the cluster's other blocks send.
    arrive_expecting(ring.full(), STAGE_BYTES);
    load_box(ring.data(), a, tile.row, step * DEPTH, ring.full());
    const int part = blockIdx.x % CLUSTER * (TILE_N / CLUSTER);
    const Shared to = ring.data() + A_BYTES + part * ROW_BYTES;
    if constexpr (CLUSTER > 1) {
      multicast_box(to, b, tile.column + part, step * DEPTH, ring.full(), (1 << CLUSTER) - 1);
    } else {
      load_box(to, b, tile.column, step * DEPTH, ring.full());
    }
    ring.advance();
  }

  // A block must outlive the last arrivals that other blocks make at its barriers.
  __device__ void await_consumers() {
    for (int i = 0; i < STAGES; ++i, ring.advance()) await_phase(ring.empty(), ring.lap ^ 1);
  }
};

// How wgmma finds swizzled rows. Offsets are in units of 16 bytes.
__device__ inline uint64_t descriptor(Shared rows) {
  const uint64_t start = (rows & 0x3ffff) / 16, unused_stride = 1, swizzle_128 = 1;
  const uint64_t to_next_eight_rows = SWIZZLE_BYTES / 16;
  return start | unused_stride << 16 | to_next_eight_rows << 32 | swizzle_128 << 62;
}

// One of the warps that empty the ring.
struct Consumer {
  Ring ring;
  int warp;
  // The `empty` barrier of the stage that the latest products read.
  Shared in_use;
  // Of every eight columns, lane 4r + p holds pair p of row r, and then of row r + 8.
  float sums[SLABS][TILE_N / 2];
  // The last finished tile, rounded to bfloat16, in the same order.
  unsigned pairs[SLABS][TILE_N / 4];

  __device__ Consumer(Ring ring, int warp) : ring(ring), warp(warp) {}

  // Returns with this step's products under way, so that the tensor cores always have work.
  __device__ void add(int step) {
    const uint64_t a = descriptor(ring.data() + warp / 4 * SLABS * 64 * ROW_BYTES);
    const uint64_t b = descriptor(ring.data() + A_BYTES);
    await_phase(ring.full(), ring.lap);
    begin_products();
#pragma unroll
    for (int chunk = 0; chunk < ROW_BYTES / 16; chunk += 2) {
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) {
        multiply(sums[slab], a + slab * 64 * ROW_BYTES / 16 + chunk, b + chunk, step || chunk);
      }
    }
    commit_products();
    await_products<1>();
    if (step) release();
    in_use = ring.empty();
    ring.advance();
  }

  __device__ void finish_sums() {
    await_products<0>();
    release();
#pragma unroll
    for (int i = 0; i < SLABS * TILE_N / 2; ++i) pin(sums[i / (TILE_N / 2)][i % (TILE_N / 2)]);
  }

  __device__ void round_sums() {
#pragma unroll
    for (int i = 0; i < SLABS * TILE_N / 4; ++i) {
      const int slab = i / (TILE_N / 4), place = i % (TILE_N / 4);
      const auto pair = __floats2bfloat162_rn(sums[slab][2 * place], sums[slab][2 * place + 1]);
      memcpy(&pairs[slab][place], &pair, sizeof pair);
    }
  }

  // The warp needs no other for this. `piece` must be a constant, to keep `pairs` in registers.
  __device__ void store_piece(const CUtensorMap& c, Corner tile, int piece) const {
    const int lane = threadIdx.x % 32, slab = piece / PIECES_ACROSS;
    // Unless TILE_N is a multiple of 64, the last piece overlaps the one before.
    const int left = min(piece % PIECES_ACROSS * 64, TILE_N - 64);
    const Shared buffer =
        ring.memory + STAGES * STAGE_BYTES + (warp * BUFFERS + piece % BUFFERS) * PIECE_BYTES;
    // With an odd number of pieces, the first takes the buffer of the last tile's last piece.
    if (piece == 0) await_stores<0>();
    await_stores<BUFFERS - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = lane % 16, chunk = 2 * i + lane / 16;
      const Shared to = buffer + row * ROW_BYTES + (chunk ^ row % 8) * 16;
      store_matrices(to, pairs[slab] + left / 4 + 4 * i);
    }
    publish_to_tma();
    __syncwarp();
    if (elected()) {
      const int row = tile.row + (warp / 4 * SLABS + slab) * 64 + warp % 4 * 16;
      store_box(c, row, tile.column + left, buffer);
    }
    __syncwarp();
  }

  __device__ void store_tile(const CUtensorMap& c, Corner tile) const {
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) store_piece(c, tile, piece);
  }

  __device__ void release() const {
    const int lane = threadIdx.x % 32;
    if (lane < CLUSTER) CLUSTER > 1 ? arrive_at(in_use, lane) : arrive(in_use);
    __syncwarp();
  }
};
