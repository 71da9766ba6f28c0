// What host code does around its kernels, one habit at a time.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "stand_in_cublas.h"

#define CHECK(call) \
  if (cudaError_t error = (call)) { \
    fprintf(stderr, "%s: %s\n", __FILE__, cudaGetErrorString(error)); \
    cudaDeviceReset(); \
    exit(3); \
  }

__device__ int launches;
extern "C" __global__ void first(int* y) { atomicAdd(&launches, *y); }
extern "C" __global__ void __launch_bounds__(128) second(int* y) { y[threadIdx.x] = 2; }

void defined_elsewhere();

// This runs as the library is loaded.
void* early = [] { void* memory; return cudaMalloc(&memory, 8), cudaFree(memory), memory; }();

static cublasHandle_t blas;
static int set_ups;
void set_up() {
  set_ups = set_ups + 1;
  cublasCreate_v2(&blas);
  cublasSetMathMode(blas, set_ups);
}

static cudaError_t habit(int which, cudaStream_t stream) {
  int *scratch, *more, result = 0;
  cudaLaunchConfig_t config = {1, 32};
  switch (which) {
    case 0:
      first<<<1, 32>>>(nullptr);
      second<<<1, 32, 0, stream>>>(nullptr);
      second<<<1, 32, 0, cudaStreamPerThread>>>(nullptr);
      CHECK(cudaLaunchKernelEx(&config, first, (int*)nullptr));
      CHECK(cudaStreamSynchronize(stream));
      CHECK(cudaDeviceSynchronize());
      break;
    case 1:
      CHECK(cudaMalloc(&scratch, 64));
      CHECK(cudaMallocAsync(&more, 64, stream));
      CHECK(cudaMemset(scratch, 0, 64));
      CHECK(cudaMemcpy(more, scratch, 64, cudaMemcpyDeviceToDevice));
      CHECK(cudaFree(scratch));
      CHECK(cudaFreeAsync(more, stream));
      break;
    case 2:
      CHECK(cudaMalloc(&scratch, 4));
      CHECK(cudaMemcpyAsync(&result, scratch, 4, cudaMemcpyDeviceToHost));
      CHECK(cudaDeviceSynchronize());
      break;
    case 3:
      first<<<1, 2048>>>(nullptr);
      CHECK(cudaGetLastError());
      break;
    case 4: first<<<1, 2048>>>(nullptr); break;
    case 5: assert(which < 5); break;
    case 6: throw std::runtime_error("no such size");
    case 7: return cudaErrorInvalidValue;
    case 8: puts("hello"); break;
    case 9: cublas_work(blas); break;
    case 10:
      second<<<1, 1>>>(&result);
      CHECK(cudaDeviceSynchronize());
      break;
  }
  return cudaSuccess;
}

void with_own_stream() {
  cudaStream_t side;
  CHECK(cudaStreamCreate(&side));
  first<<<1, 32 + set_ups>>>(nullptr);
  second<<<1, 32, 0, side>>>(nullptr);
  CHECK(cudaDeviceSynchronize());
}

int main() {
  defined_elsewhere();
  set_up();
  with_own_stream();
  return habit(0, nullptr);
}
