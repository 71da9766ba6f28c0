// Each block reads one range word, and each of its threads sums one column of that range's rows.
// The kernels differ only in how they loop over the rows.
// experiment.yaml defines PITCH, the words from one row to the next, and STEPS.

struct Column {
  const unsigned* top;
  int count;

  __device__ unsigned operator[](int row) const { return __ldg(top + row * PITCH); }
};

// A range word holds the first row in its low 26 bits, and the count of rows in its high 6.
__device__ Column column_of(unsigned range, const unsigned* words, int x) {
  return {words + size_t(range & 0x3ffffff) * PITCH + x, int(range >> 26)};
}

// The arithmetic on each word: STEPS multiply-adds, which the compiler cannot fold together
// because it does not know the multiplier.
__device__ unsigned work(unsigned word, unsigned multiplier) {
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    word = word * multiplier + 1;
#if __CUDA_ARCH__ >= 1000
    // No instruction. Without it, the compiler for these chips spends minutes on a long chain.
    asm("" : "+r"(word));
#endif
  }
  return word;
}

// A warp runs on past a load, and stalls only at the first instruction that needs the result.
// With no branch between them, these N loads can all be on their way at once.
template <int N>
__device__ unsigned sum_rows(Column column, int first, unsigned multiplier) {
  unsigned sum = 0;
#pragma unroll
  for (int k = 0; k < N; ++k) sum += work(column[first + k], multiplier);
  return sum;
}

template <int COUNT>
__global__ void static_count(const unsigned* ranges, const unsigned* words, unsigned* sums,
                             unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum_rows<COUNT>(column, 0, multiplier);
}

// The add needs its word before the loop can go round, so each row costs a full trip to memory.
__global__ void dynamic(const unsigned* ranges, const unsigned* words, unsigned* sums,
                        unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  unsigned sum = 0;
#pragma unroll 1
  for (int row = 0; row < column.count; ++row) sum += work(column[row], multiplier);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// Without the pragma the compiler unrolls the loop, and adds smaller loops for the rows left over.
__global__ void compiler(const unsigned* ranges, const unsigned* words, unsigned* sums,
                         unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  unsigned sum = 0;
  for (int row = 0; row < column.count; ++row) sum += work(column[row], multiplier);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// One trip to memory for each bit that is set in the count.
__global__ void powers_of_two(const unsigned* ranges, const unsigned* words, unsigned* sums,
                              unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  const int count = column.count;
  unsigned sum = 0;
#pragma unroll 1
  for (int row = 0; row + 16 <= count; row += 16) sum += sum_rows<16>(column, row, multiplier);
  if (count & 8) sum += sum_rows<8>(column, count & ~15, multiplier);
  if (count & 4) sum += sum_rows<4>(column, count & ~7, multiplier);
  if (count & 2) sum += sum_rows<2>(column, count & ~3, multiplier);
  if (count & 1) sum += sum_rows<1>(column, count & ~1, multiplier);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// A masked load moves no bytes and needs no branch, so the last, partial group is still one trip.
// The arithmetic is done for masked rows too, and thrown away.
template <int UNROLL>
__device__ unsigned sum_masked(Column column, unsigned multiplier) {
  unsigned sum = 0;
#pragma unroll 1
  for (int row = 0; row < column.count; row += UNROLL) {
    const int left = column.count - row;
    unsigned word[UNROLL];
#pragma unroll
    for (int k = 0; k < UNROLL; ++k) word[k] = k < left ? column[row + k] : 0;
#pragma unroll
    for (int k = 0; k < UNROLL; ++k) sum += work(word[k], multiplier) * (k < left);
  }
  return sum;
}

template <int UNROLL>
__global__ void predicated(const unsigned* ranges, const unsigned* words, unsigned* sums,
                           unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum_masked<UNROLL>(column, multiplier);
}

// No arithmetic is wasted, but each of up to seven last rows is a trip of its own.
__global__ void remainder_loop(const unsigned* ranges, const unsigned* words, unsigned* sums,
                               unsigned multiplier) {
  const Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  unsigned sum = 0;
  int row = 0;
#pragma unroll 1
  for (; row + 8 <= column.count; row += 8) sum += sum_rows<8>(column, row, multiplier);
#pragma unroll 1
  for (; row < column.count; ++row) sum += work(column[row], multiplier);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// A quarter as many threads, each with four columns. Rows must start on 16-byte boundaries.
// The launch bounds free the compiler to spend 32 registers on the eight loads.
__global__ void __launch_bounds__(256, 1)
    vector_loads(const unsigned* ranges, const unsigned* words, uint4* sums) {
  const Column column = column_of(ranges[blockIdx.x], words, 4 * threadIdx.x);
  uint4 sum = {};
#pragma unroll 1
  for (int row = 0; row < column.count; row += 8) {
    const uint4* top = reinterpret_cast<const uint4*>(column.top + row * PITCH);
    uint4 four[8] = {};
#pragma unroll
    for (int k = 0; k < 8; ++k)
      if (row + k < column.count) four[k] = __ldg(top + k * (PITCH / 4));
#pragma unroll
    for (int k = 0; k < 8; ++k)
      sum = {sum.x + four[k].x, sum.y + four[k].y, sum.z + four[k].z, sum.w + four[k].w};
  }
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// A binary search for the static piece of just the right length, among SPAN from FEWEST up.
template <int FEWEST, int SPAN>
__device__ unsigned sum_exactly(Column column, unsigned multiplier) {
  constexpr int HALF = SPAN / 2;
  if constexpr (SPAN == 1) return sum_rows<FEWEST>(column, 0, multiplier);
  else if (column.count < FEWEST + HALF) return sum_exactly<FEWEST, HALF>(column, multiplier);
  else return sum_exactly<FEWEST + HALF, HALF>(column, multiplier);
}

// Five branches, which a whole block takes together, lead to the very loads that static_count has.
// The price is code: there is a piece for each count below 32.
__global__ void specialised(const unsigned* ranges, const unsigned* words, unsigned* sums,
                            unsigned multiplier) {
  Column column = column_of(ranges[blockIdx.x], words, threadIdx.x);
  unsigned sum = 0;
  if (column.count >= 32) {
    sum = sum_rows<32>(column, 0, multiplier);
    column = {column.top + 32 * PITCH, column.count - 32};
  }
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum + sum_exactly<0, 32>(column, multiplier);
}

// The grid fits on the card at once and shares out the ranges, so its size sets the resident warps.
// Reserving shared memory would limit them too, but would also shrink the L1 that loads land in.
template <int UNROLL>
__global__ void resident(const unsigned* ranges, const unsigned* words, unsigned* sums,
                         unsigned multiplier, int blocks) {
  for (int range = blockIdx.x; range < blocks; range += gridDim.x) {
    const Column column = column_of(ranges[range], words, threadIdx.x);
    sums[range * blockDim.x + threadIdx.x] = sum_masked<UNROLL>(column, multiplier);
  }
}
