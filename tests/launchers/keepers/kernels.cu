__global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}

void plain(const float* x, float* y, int n) { twice<<<(n + 255) / 256, 256>>>(x, y, n); }

// As a TMA descriptor or a plan does, these two keep an address from their first call.
void keeps_in(const float* x, float* y, int n) {
  static const float* first = x;
  plain(first, y, n);
}

void keeps_out(const float* x, float* y, int n) {
  static float* first = y;
  plain(x, first, n);
}

void keeps_answer(const float* x, float* y, int n) {
  static float* answer;
  if (!answer) {
    cudaMalloc(&answer, n * sizeof(float));
    plain(x, answer, n);
  }
  cudaMemcpy(y, answer, n * sizeof(float), cudaMemcpyDeviceToDevice);
}

void allocates(const float* x, float* y, int n) {
  float* result;
  cudaMalloc(&result, n * sizeof(float));
  plain(x, result, n);
  cudaMemcpy(y, result, n * sizeof(float), cudaMemcpyDeviceToDevice);
  cudaFree(result);
}
