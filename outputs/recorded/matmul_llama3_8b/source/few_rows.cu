// For an `a` of a few rows (sm_90). The time is then that of reading b once, so what counts is that
// every SM has many bytes on their way. A block makes only 16 × COLUMNS of c, and its warps take
// the steps of k in turn. n and k must be multiples of 8.
#include "ampere_ptx.cuh"
#include "hopper_ptx.cuh"

// A stage holds one step: 16 rows of a and then COLUMNS rows of b, each 64 elements or 8 chunks of
// 16 bytes long. The TMA swizzles them: chunk i of row r lies at i ^ r % 8.
constexpr int ROWS = 16, DEPTH = 64, ROW_CHUNKS = 8;
using Stage = uint4[ROWS + COLUMNS][ROW_CHUNKS];
static_assert(COLUMNS % 8 == 0, "a product takes eight rows of b");

// Each warp fills and empties a ring of its own, so it waits for no other until the end.
union WarpMemory {
  Stage stages[STAGES];
  // The padding spreads the rows over the banks.
  float sums[ROWS][COLUMNS + 8];
};

// A sum does not depend on the order of k, if a and b have the same. So a lane takes whole chunks,
// and needs no ldmatrix to put the elements in their order.
__device__ void add_products(float (&sums)[COLUMNS / 8][4], const Stage& stage) {
  const int row = threadIdx.x % 32 / 4;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int chunk = (threadIdx.x % 4 * 2 + half) ^ row;
    const uint4 upper = stage[row][chunk], lower = stage[row + 8][chunk];
#pragma unroll
    for (int i = 0; i < COLUMNS / 8; ++i) {
      const uint4 b = stage[ROWS + 8 * i + row][chunk];
      mma_16x8x16(sums[i], {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
      mma_16x8x16(sums[i], {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
    }
  }
}

__global__ void __launch_bounds__(WARPS * 32)
    few_rows(const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
             __nv_bfloat16* c, int m, int n, int k) {
  extern __shared__ __align__(1024) WarpMemory memory[];
  __shared__ uint64_t barriers[WARPS][STAGES];
  const int warp = warp_index(), lane = threadIdx.x % 32;
  const int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
  const int turns = ((k + DEPTH - 1) / DEPTH - warp + WARPS - 1) / WARPS;

  const auto full = [&](int turn) { return shared_address(&barriers[warp][turn % STAGES]); };
  const auto fetch = [&](int turn) {
    const Stage& stage = memory[warp].stages[turn % STAGES];
    const int column = (turn * WARPS + warp) * DEPTH;
    arrive_expecting(full(turn), sizeof stage);
    load_box(shared_address(stage[ROWS]), b_map, left, column, full(turn));
    load_box(shared_address(stage[0]), a_map, top, column, full(turn));
  };
  if (elected()) {
    prefetch_map(b_map), prefetch_map(a_map);
    for (int turn = 0; turn < STAGES; ++turn) init_barrier(full(turn), 1);
    publish_to_tma();
    for (int turn = 0; turn < STAGES && turn < turns; ++turn) fetch(turn);
  }
  __syncwarp();

  float sums[COLUMNS / 8][4] = {};
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    await_phase(full(turn), turn / STAGES % 2);
    add_products(sums, memory[warp].stages[turn % STAGES]);
    // Every lane must have read the stage before the TMA writes over it.
    publish_to_tma();
    __syncwarp();
    if (turn + STAGES < turns && elected()) fetch(turn + STAGES);
    __syncwarp();
  }

  // Of every eight columns, lane 4r + p holds pair p of row r, and then of row r + 8.
#pragma unroll
  for (int i = 0; i < COLUMNS / 8; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      memory[warp].sums[lane / 4 + j / 2 * 8][8 * i + lane % 4 * 2 + j % 2] = sums[i][j];
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < ROWS * COLUMNS; i += WARPS * 32) {
    const int row = i / COLUMNS, column = i % COLUMNS;
    float sum = 0;
#pragma unroll
    for (int each = 0; each < WARPS; ++each) sum += memory[each].sums[row][column];
    if (top + row < m && left + column < n) {
      c[size_t(top + row) * n + left + column] = __float2bfloat16(sum);
    }
  }
}
