// A stand-in for the CUDA runtime. It runs no kernel, and notes each call that a launcher makes.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char calls[4096];
static struct { char* start; size_t bytes; } blocks[4096];
static struct { const void* stub; const char* name; } kernels[4096];
static int block_count, kernel_count;
static struct { dim3 grid, block; size_t shared; cudaStream_t stream; } pushed;
static cudaError_t last_error;

static cudaError_t note(const char* what, const void* stream) {
  // Once it is full, snprintf adds nothing.
  size_t used = strlen(calls);
  snprintf(calls + used, sizeof calls - used, "%s@%ld ", what, (long)stream);
  return cudaSuccess;
}

extern "C" {
int is_capturing, kernels_reach_host;
const char* take_calls() {
  static char taken[sizeof calls];
  strcpy(taken, calls), *calls = 0;
  return taken;
}

void** __cudaRegisterFatBinary(void* code) { return (void**)code; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}
void __cudaInitModule() {}
void __cudaRegisterFunction(void**, const void* stub, char*, const char* name) {
  // PyTorch registers more than fit, before any of ours.
  kernels[kernel_count++ % 4096] = {stub, name};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  return pushed = {grid, block, shared, stream}, 0;
}
int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  return *grid = pushed.grid, *block = pushed.block, *stream = pushed.stream, *shared = 0;
}
int __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, 0; }

cudaError_t cudaLaunchKernel(const void* stub, dim3, dim3 block, void**, size_t, cudaStream_t on) {
  if (block.x > 1024) return last_error = cudaErrorInvalidConfiguration;
  int found = 0;
  while (kernels[found].stub != stub) found++;
  return note(kernels[found].name, on);
}
int __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void**, size_t, cudaStream_t on) {
  return cudaLaunchKernel(stub, grid, block, nullptr, 0, on);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* stub, void**) {
  return cudaLaunchKernel(stub, how->gridDim, how->blockDim, nullptr, 0, how->stream);
}

cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  return last_error = cudaSuccess, error;
}
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  return *value = which == cudaDevAttrPageableMemoryAccess && kernels_reach_host, cudaSuccess;
}
// Each kernel of habits.cu takes one pointer.
cudaError_t cudaFuncGetParamInfo(const void*, size_t index, size_t* offset, size_t* size) {
  if (index) return last_error = cudaErrorInvalidValue;
  return *offset = 0, *size = sizeof(int*), cudaSuccess;
}
const char* cudaGetErrorString(cudaError_t error) { return error == 9 ? "bad launch" : "other"; }
cudaError_t cudaDeviceReset() { return note("reset", nullptr); }
cudaError_t cudaDeviceSynchronize() { return note("wait", nullptr); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return note("wait", stream); }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = (cudaStream_t)99, cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = (cudaStreamCaptureStatus)is_capturing, cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  blocks[block_count++] = {(char*)(*address = malloc(bytes)), bytes};
  return note("malloc", nullptr);
}
cudaError_t cudaMallocAsync(void**, size_t, cudaStream_t) { return cudaErrorNotSupported; }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return cudaErrorNotSupported; }
cudaError_t cudaFree(void*) { return note("free", nullptr); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* about, const void* address) {
  about->type = cudaMemoryTypeUnregistered;
  for (auto& each : blocks)
    if (each.start <= address && address < each.start + each.bytes)
      about->type = cudaMemoryTypeDevice;
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t n, cudaMemcpyKind, cudaStream_t on) {
  return memcpy(to, from, n), note("copy", on);
}
cudaError_t cudaMemset(void* to, int byte, size_t n) { return cudaMemsetAsync(to, byte, n, 0); }
cudaError_t cudaMemsetAsync(void* to, int byte, size_t n, cudaStream_t on) {
  return memset(to, byte, n), note("set", on);
}

// See stand_in_cublas.h.
struct Handle { cudaStream_t stream; int mode; };
int cublasCreate_v2(Handle** handle) { return *handle = (Handle*)calloc(1, sizeof(Handle)), 0; }
int cublasSetStream_v2(Handle* handle, cudaStream_t on) { return handle->stream = on, 0; }
int cublasDestroy_v2(Handle* handle) { return free(handle), 0; }
int cublasSetWorkspace_v2() { return 0; }
int cublasSetMathMode(Handle* handle, int mode) { return handle->mode = mode, 0; }
void cublas_work(Handle* handle) { note(handle->mode == 1 ? "tuned" : "plain", handle->stream); }
}
