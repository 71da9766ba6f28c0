// The instructions that mma.cu needs from sm_80. Each has a plain twin that spells out what it
// does. The CPU check runs the twins, and they let the file compile for older cards.
#pragma once
#include <cuda_bf16.h>

#if __CUDA_ARCH__ >= 800 && !defined(__GPUBENCH_HOST__)

// Loads four 8 × 8 matrices. Lanes 8i to 8i + 7 each give a row of matrix i.
__device__ inline void load_matrices(unsigned (&pairs)[4], const uint4* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
}

// Adds the product of 16 × 16 of a and 8 × 16 of b to 16 × 8 sums.
__device__ inline void mma_16x8x16(float (&sums)[4], const unsigned (&a)[4], unsigned b_low,
                                   unsigned b_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

// Starts to copy 16 bytes to shared memory, or to write zeros there.
__device__ inline void copy_async(uint4* to, const uint4* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(unsigned(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from)),
                 "r"(inside ? 16 : 0)
               : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's latest PENDING groups of copies.
template <int PENDING> __device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

#else

// Of each 8 × 8 matrix, lane 4r + p holds pair p of row r.
__device__ inline void load_matrices(unsigned (&pairs)[4], const uint4* row) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const size_t source = __shfl_sync(~0u, reinterpret_cast<size_t>(row), 8 * i + lane / 4);
    pairs[i] = reinterpret_cast<const unsigned*>(source)[lane % 4];
  }
}

// Two registers of another lane: four elements of one row.
__device__ inline unsigned long long quad_of(int lane, unsigned low, unsigned high) {
  return __shfl_sync(~0u, (unsigned long long)high << 32 | low, lane);
}

// A bfloat16 is the upper half of a float.
__device__ inline float dot(unsigned long long a, unsigned long long b) {
  float sum = 0;
  for (int i = 0; i < 4; ++i, a >>= 16, b >>= 16) {
    sum += __builtin_bit_cast(float, unsigned(a) << 16) *
           __builtin_bit_cast(float, unsigned(b) << 16);
  }
  return sum;
}

// a[0] and a[2] come from the upper eight rows, and a[1] and a[3] from the lower. Lane 4r + p gets
// pair p of the sums of row r, and then of row r + 8.
__device__ __noinline__ void mma_16x8x16(float (&sums)[4], const unsigned (&a)[4], unsigned b_low,
                                         unsigned b_high) {
  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  for (int pair = 0; pair < 4; ++pair) {
    const auto upper = quad_of(4 * row + pair, a[0], a[2]);
    const auto lower = quad_of(4 * row + pair, a[1], a[3]);
    const auto left = quad_of(4 * column + pair, b_low, b_high);
    const auto right = quad_of(4 * column + 4 + pair, b_low, b_high);
    sums[0] += dot(upper, left), sums[1] += dot(upper, right);
    sums[2] += dot(lower, left), sums[3] += dot(lower, right);
  }
}

__device__ inline void copy_async(uint4* to, const uint4* from, bool inside) {
  *to = inside ? *from : uint4{};
}

__device__ inline void commit_copies() {}

template <int PENDING> __device__ void await_copies() {}

#endif
