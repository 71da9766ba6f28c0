// Bound by memory. Elements past the first n are extra work, whose results nobody reads.
__global__ void stream(const float* x, float* y, float* extra, unsigned n, unsigned amount) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
  else if (i < amount) extra[i - n] = 2 * x[i];
}

// Bound by arithmetic. With one = 1 and zero = 0, the answer is the same after any number of steps.
__global__ void chain(const float* x, float* y, float* extra, unsigned n, unsigned amount,
                      float one, float zero) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = x[i % n];
  for (unsigned step = 0; step < amount; ++step) value = fmaf(value, one, zero);
  if (i < n) y[i] = 2 * value;
  // Never true, but it keeps the compiler from dropping the other threads' work.
  else if (value < 0) extra[0] = value;
}
