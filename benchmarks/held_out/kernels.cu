// Every build transposes x, a tile of 32 by 32 at a time. `zero` is 0 at run time, so the compiler
// must keep the extra work, which changes no result.
enum Route { WRITE_COLUMNS, READ_COLUMNS, SQUARE_TILE, PADDED_TILE };
enum Extra { NONE, ONE_BIN, LANE_BINS };
// Done only for the tiles on the diagonal.
enum Decoy { NO_DECOY, TALLY, STACK, ONE_BANK };

template <Decoy DECOY>
__device__ unsigned on_the_diagonal(unsigned word, unsigned* tally, unsigned zero) {
  if (DECOY == TALLY && threadIdx.x == 0) atomicAdd(tally, 1u);
  if (DECOY == STACK) {
    unsigned parts[24];
#pragma unroll 1
    for (int k = 0; k < 24; ++k) parts[k] = word >> k;
    return parts[word % 24] * zero;
  }
  if (DECOY == ONE_BANK) {
    __shared__ volatile unsigned column[32][32];
    // The loop keeps the branch. The profiler would count instructions that are only masked off.
#pragma unroll 1
    for (int k = 0; k < 2; ++k) {
      column[threadIdx.x][threadIdx.y] = word;
      word += column[threadIdx.x][threadIdx.y];
    }
    return word * zero;
  }
  return 0;
}

template <Route ROUTE, Decoy DECOY = NO_DECOY, Extra EXTRA = NONE>
__global__ void transpose(const unsigned* x, unsigned* y, unsigned* tally, unsigned n,
                          unsigned zero) {
  __shared__ unsigned tile[32][ROUTE == SQUARE_TILE ? 32 : 33], bins[32];
  const unsigned lane = threadIdx.x, tiles = n / 32;
  if (EXTRA != NONE) {
    if (threadIdx.y == 0) bins[lane] = 0;
    __syncthreads();
  }
  for (unsigned top = blockIdx.y * 32; top < n; top += gridDim.y * 32) {
    for (unsigned across = blockIdx.x; across < tiles; across += gridDim.x) {
      const unsigned left = across * 32;
      unsigned words[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const unsigned row = threadIdx.y + 8 * k;
        words[k] = ROUTE == READ_COLUMNS ? x[(top + lane) * n + left + row]
                                         : x[(top + row) * n + left + lane];
      }
      if (top == left) words[0] += on_the_diagonal<DECOY>(words[0], tally, zero);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const unsigned row = threadIdx.y + 8 * k;
        if (EXTRA != NONE) atomicAdd(&bins[lane * (zero + (EXTRA == LANE_BINS))], words[k]);
        if (ROUTE == WRITE_COLUMNS) y[(left + lane) * n + top + row] = words[k];
        else if (ROUTE == READ_COLUMNS) y[(left + row) * n + top + lane] = words[k];
        else tile[row][lane] = words[k];
      }
      if (ROUTE < SQUARE_TILE) continue;
      __syncthreads();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const unsigned row = threadIdx.y + 8 * k;
        const unsigned nothing = EXTRA == NONE ? 0 : bins[lane] * zero;
        y[(left + row) * n + top + lane] = tile[lane][row] + nothing;
      }
      __syncthreads();
    }
  }
}
