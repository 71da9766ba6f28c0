// Tensor cores, a warp at a time (sm_80 and later). A block of eight warps makes TILE_M × TILE_N
// of c, in steps of 64 along the summed index. n and k must be multiples of 8.
#include "ampere_ptx.cuh"

constexpr int THREADS = 256, DEPTH = 64;
// A chunk is 16 bytes, or 8 elements. A stage holds a step's rows of a, and then those of b.
constexpr int ROW_CHUNKS = DEPTH / 8;
constexpr int WARP_M = 64, WARPS_DOWN = TILE_M / WARP_M, WARP_N = TILE_N * WARPS_DOWN / 8;
static_assert(TILE_M % WARP_M == 0 && 8 % WARPS_DOWN == 0 && WARP_N % 16 == 0,
              "eight warps must cover the tile");

// ldmatrix reads the same chunk of eight rows, which would all lie in the same four banks.
__device__ int swizzled(int row, int chunk) { return row * ROW_CHUNKS + (chunk ^ row % 8); }

template <bool ASYNC, int ROWS>
__device__ void fetch_rows(uint4* tile, const __nv_bfloat16* matrix, int height, int top, int step,
                           int k) {
  const int chunk = threadIdx.x % ROW_CHUNKS, column = step * DEPTH + chunk * 8;
#pragma unroll
  for (int first = 0; first < ROWS; first += THREADS / ROW_CHUNKS) {
    const int row = first + threadIdx.x / ROW_CHUNKS;
    const bool inside = top + row < height && column < k;
    const auto from =
        reinterpret_cast<const uint4*>(matrix + (inside ? size_t(top + row) * k + column : 0));
    if constexpr (ASYNC) {
      copy_async(tile + swizzled(row, chunk), from, inside);
    } else {
      tile[swizzled(row, chunk)] = inside ? __ldg(from) : uint4{};
    }
  }
}

template <bool ASYNC>
__device__ void fetch(uint4* stage, const __nv_bfloat16* a, const __nv_bfloat16* b, int step,
                      int m, int n, int k) {
  fetch_rows<ASYNC, TILE_M>(stage, a, m, blockIdx.y * TILE_M, step, k);
  fetch_rows<ASYNC, TILE_N>(stage + TILE_M * ROW_CHUNKS, b, n, blockIdx.x * TILE_N, step, k);
}

// One warp's part of the tile.
struct WarpSums {
  const int lane = threadIdx.x % 32;
  const int top = threadIdx.x / 32 % WARPS_DOWN * WARP_M;
  const int left = threadIdx.x / 32 / WARPS_DOWN * WARP_N;
  float sums[WARP_M / 16][WARP_N / 8][4] = {};

  __device__ void add(const uint4* stage) {
#pragma unroll
    for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
      // Each load takes 16 rows by two chunks, in the order that mma wants its registers.
      unsigned a[WARP_M / 16][4], b[4];
#pragma unroll
      for (int i = 0; i < WARP_M / 16; ++i) {
        load_matrices(a[i], stage + swizzled(top + 16 * i + lane % 16, chunk + lane / 16));
      }
#pragma unroll
      for (int j = 0; j < WARP_N / 16; ++j) {
        const int row = TILE_M + left + 16 * j + lane / 16 * 8 + lane % 8;
        load_matrices(b, stage + swizzled(row, chunk + lane / 8 % 2));
#pragma unroll
        for (int i = 0; i < WARP_M / 16; ++i) {
          mma_16x8x16(sums[i][2 * j], a[i], b[0], b[1]);
          mma_16x8x16(sums[i][2 * j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }

  __device__ void store(__nv_bfloat16* c, int m, int n) const {
#pragma unroll
    for (int i = 0; i < WARP_M / 8; ++i) {
#pragma unroll
      for (int j = 0; j < WARP_N / 8; ++j) {
        const int row = blockIdx.y * TILE_M + top + 8 * i + lane / 4;
        const int column = blockIdx.x * TILE_N + left + 8 * j + lane % 4 * 2;
        const float* pair = sums[i / 2][j] + i % 2 * 2;
        if (row < m && column < n) {
          *reinterpret_cast<__nv_bfloat162*>(c + size_t(row) * n + column) =
              __floats2bfloat162_rn(pair[0], pair[1]);
        }
      }
    }
  }
};

// The tensor cores wait while each step is fetched, unless the SM holds another block.
__global__ void __launch_bounds__(THREADS)
    mma(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n, int k) {
  extern __shared__ uint4 stages[];
  WarpSums warp;
  for (int step = 0; step * DEPTH < k; ++step) {
    fetch<false>(stages, a, b, step, m, n, k);
    __syncthreads();
    warp.add(stages);
    __syncthreads();
  }
  warp.store(c, m, n);
}

// While one stage is multiplied, the others are on their way.
template <int STAGES>
__global__ void __launch_bounds__(THREADS)
    async_copies(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n,
                 int k) {
  static_assert(STAGES >= 2, "one stage is read while another is written");
  constexpr int STAGE_CHUNKS = (TILE_M + TILE_N) * ROW_CHUNKS;
  extern __shared__ uint4 stages[];
  WarpSums warp;
  // Past the last step the groups are empty, so that the count to wait for stays the same.
  const auto start = [&](int step) {
    if (step * DEPTH < k) fetch<true>(stages + step % STAGES * STAGE_CHUNKS, a, b, step, m, n, k);
    commit_copies();
  };
  for (int step = 0; step < STAGES - 1; ++step) start(step);
  for (int step = 0; step * DEPTH < k; ++step) {
    await_copies<STAGES - 2>();
    // Now this step has arrived for every thread, and none still reads the step before.
    __syncthreads();
    start(step + STAGES - 1);
    warp.add(stages + step % STAGES * STAGE_CHUNKS);
  }
  warp.store(c, m, n);
}
