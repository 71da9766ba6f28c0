// c = a bᵀ in bfloat16, with float32 sums: a is m × k, and b is n × k. Both are stored with the
// summed index last, as a linear layer stores its inputs and weights. These two rungs run on any
// card.
#include <cuda_bf16.h>

__global__ void naive(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int m, int n,
                      int k) {
  const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
  const size_t column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int i = 0; i < k; ++i) {
    sum += __bfloat162float(a[row * k + i]) * __bfloat162float(b[column * k + i]);
  }
  c[row * n + column] = __float2bfloat16(sum);
}

// A block fetches each element once, along its row, and SIDE threads then use it.
template <int SIDE>
__global__ void shared_tiles(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c,
                             int m, int n, int k) {
  // A warp reads down a column of b_tile. The padding spreads that over all the banks.
  __shared__ float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE + 1];
  const int x = threadIdx.x, y = threadIdx.y;
  const size_t top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;
  float sum = 0;
  for (int at = x; at - x < k; at += SIDE) {
    a_tile[y][x] = top + y < m && at < k ? __bfloat162float(a[(top + y) * k + at]) : 0;
    b_tile[y][x] = left + y < n && at < k ? __bfloat162float(b[(left + y) * k + at]) : 0;
    __syncthreads();
    for (int i = 0; i < SIDE; ++i) sum += a_tile[y][i] * b_tile[x][i];
    __syncthreads();
  }
  if (top + y < m && left + x < n) c[(top + y) * n + left + x] = __float2bfloat16(sum);
}
