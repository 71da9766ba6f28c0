// Comes after each of the user's files, whose macros are still in force: hence the long names.
// If the file uses cuBLAS, this puts its handles on the timer's stream. See launcher_runtime.h.
#ifdef CUBLAS_API_H_
// Each of a launcher's files has these definitions, and the linker keeps one.
#define WRAP_CUBLAS(name) __attribute__((weak)) cublasStatus_t __wrap_##name
extern "C" {

cudaStream_t gpubench_stream(cudaStream_t);
void* gpubench_workspace(cudaStream_t, size_t);
void gpubench_hold(void*, void (*)(void*));
bool gpubench_is_held(void*);
void gpubench_let_go(void*);
decltype(cublasCreate_v2) __real_cublasCreate_v2;
decltype(cublasDestroy_v2) __real_cublasDestroy_v2;
decltype(cublasSetStream_v2) __real_cublasSetStream_v2;

// A new handle costs milliseconds, and destroying one waits for the device, so one is kept.
__attribute__((weak)) cublasHandle_t gpubench_spare;

WRAP_CUBLAS(cublasSetStream_v2)(cublasHandle_t gpubench_handle, cudaStream_t gpubench_on) {
  gpubench_on = gpubench_stream(gpubench_on);
  cublasStatus_t gpubench_status = __real_cublasSetStream_v2(gpubench_handle, gpubench_on);
  // That has reset the workspace. Without one, cuBLAS would allocate inside the graph.
  // 32 MiB is what NVIDIA advises for Hopper.
  void* gpubench_memory = gpubench_workspace(gpubench_on, 32 << 20);
  if (gpubench_status || !gpubench_memory) return gpubench_status;
  return cublasSetWorkspace_v2(gpubench_handle, gpubench_memory, 32 << 20);
}

WRAP_CUBLAS(cublasCreate_v2)(cublasHandle_t* gpubench_handle) {
  *gpubench_handle = gpubench_spare;
  gpubench_spare = nullptr;
  if (!*gpubench_handle) {
    if (auto gpubench_status = __real_cublasCreate_v2(gpubench_handle)) return gpubench_status;
    gpubench_hold(*gpubench_handle, [](void* gpubench_held) {
      __real_cublasDestroy_v2(cublasHandle_t(gpubench_held));
    });
  }
  return __wrap_cublasSetStream_v2(*gpubench_handle, nullptr);
}

WRAP_CUBLAS(cublasDestroy_v2)(cublasHandle_t gpubench_handle) {
  // A global's destructor may come after the handle was destroyed with its row.
  if (!gpubench_is_held(gpubench_handle)) return CUBLAS_STATUS_SUCCESS;
  if (gpubench_spare) {
    gpubench_let_go(gpubench_handle);
    return __real_cublasDestroy_v2(gpubench_handle);
  }
  gpubench_spare = gpubench_handle;
  cublasSetMathMode(gpubench_handle, CUBLAS_DEFAULT_MATH);
  cublasSetAtomicsMode(gpubench_handle, CUBLAS_ATOMICS_NOT_ALLOWED);
  cublasSetPointerMode_v2(gpubench_handle, CUBLAS_POINTER_MODE_HOST);
  return cudaDeviceSynchronize() ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

// For a parameter, or a global that `main` would have set. It serves cuBLASLt too.
static cublasHandle_t gpubench_provided;
__attribute__((weak)) cublasHandle_t gpubench_runtime_cublas() {
  if (!gpubench_provided && __wrap_cublasCreate_v2(&gpubench_provided)) gpubench_provided = nullptr;
  return gpubench_provided;
}

#ifdef CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA
decltype(cublasLtMatmul) __real_cublasLtMatmul;

WRAP_CUBLAS(cublasLtMatmul)(
    cublasLtHandle_t gpubench_handle, cublasLtMatmulDesc_t gpubench_what,
    const void* gpubench_alpha, const void* gpubench_a, cublasLtMatrixLayout_t gpubench_a_layout,
    const void* gpubench_b, cublasLtMatrixLayout_t gpubench_b_layout, const void* gpubench_beta,
    const void* gpubench_c, cublasLtMatrixLayout_t gpubench_c_layout, void* gpubench_d,
    cublasLtMatrixLayout_t gpubench_d_layout, const cublasLtMatmulAlgo_t* gpubench_how,
    void* gpubench_memory, size_t gpubench_bytes, cudaStream_t gpubench_on) {
  return __real_cublasLtMatmul(gpubench_handle, gpubench_what, gpubench_alpha, gpubench_a,
                               gpubench_a_layout, gpubench_b, gpubench_b_layout, gpubench_beta,
                               gpubench_c, gpubench_c_layout, gpubench_d, gpubench_d_layout,
                               gpubench_how, gpubench_memory, gpubench_bytes,
                               gpubench_stream(gpubench_on));
}
#endif
}
#endif
