#include "../common/factor.cuh"

__global__ void several(const float* x, float* y, int n) {
  const int first = blockIdx.x * blockDim.x * EACH + threadIdx.x;
#pragma unroll
  for (int step = 0; step < EACH; ++step) {
    const int i = first + step * blockDim.x;
    if (i < n) y[i] = FACTOR * x[i];
  }
}
