// c = a bᵀ for n × n bfloat16 matrices, with float32 sums. Both inputs are stored with the summed
// index last, as a linear layer stores its inputs and weights. These two rungs run on any card;
// mma.cu and hopper.cu hold the rest.
#include <cuda_bf16.h>

__global__ void naive(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c, int n) {
  const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
  const size_t column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) {
    sum += __bfloat162float(a[row * n + k]) * __bfloat162float(b[column * n + k]);
  }
  c[row * n + column] = __float2bfloat16(sum);
}

// A block fetches each element once, along its row, and SIDE threads then use it.
template <int SIDE>
__global__ void shared_tiles(const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* c,
                             int n) {
  // A warp reads down a column of b_tile. The padding spreads that over all the banks.
  __shared__ float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE + 1];
  const int x = threadIdx.x, y = threadIdx.y;
  const size_t top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;
  float sum = 0;
  for (int k = x; k - x < n; k += SIDE) {
    a_tile[y][x] = top + y < n && k < n ? __bfloat162float(a[(top + y) * n + k]) : 0;
    b_tile[y][x] = left + y < n && k < n ? __bfloat162float(b[(left + y) * n + k]) : 0;
    __syncthreads();
    for (int i = 0; i < SIDE; ++i) sum += a_tile[y][i] * b_tile[x][i];
    __syncthreads();
  }
  if (top + y < n && left + x < n) c[(top + y) * n + left + x] = __float2bfloat16(sum);
}
