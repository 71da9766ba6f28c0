// Every kernel adds up the same n amounts, which it computes, so that atomics are its only traffic.
// experiment.yaml defines STEPS, the extra multiply-adds between one atomic and the next.

// A hash of the index, from 0 to 15. The compiler does not know the multiplier, so it can fold
// neither the steps nor a loop over them.
__device__ unsigned amount(unsigned i, unsigned n, unsigned multiplier) {
  unsigned hash = i * multiplier;
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    hash = hash * multiplier + 1;
#if __CUDA_ARCH__ >= 1000
    // No instruction. Without it, the compiler for these chips spends minutes on a long chain.
    asm("" : "+r"(hash));
#endif
  }
  return i < n ? hash >> 28 : 0;
}

// All threads of a block make the same number of trips, so its warps stay whole.
#define FOR_EACH_INDEX(i, n) \
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i - threadIdx.x < n; \
       i += gridDim.x * blockDim.x)

// When it can see that a warp's lanes share an address, the compiler sums their amounts and issues
// one atomic. An offset that is zero only at run time hides that from it.
template <bool MERGED>
__device__ unsigned* as_seen(unsigned* counter, unsigned zero) {
  return MERGED ? counter : counter + (threadIdx.x & zero);
}

// Global atomics are carried out in L2, where those to one address take turns. A warp that ignores
// the result does not wait for it.
template <bool MERGED>
__global__ void one_counter(unsigned* total, unsigned n, unsigned multiplier, unsigned zero) {
  FOR_EACH_INDEX(i, n) atomicAdd(as_seen<MERGED>(total, zero), amount(i, n, multiplier));
}

__device__ unsigned warp_sum(unsigned value) {
  for (int apart = 16; apart > 0; apart /= 2) value += __shfl_xor_sync(0xffffffff, value, apart);
  return value;
}

// The merge, written by hand.
__global__ void warp_aggregated(unsigned* total, unsigned n, unsigned multiplier, unsigned zero) {
  FOR_EACH_INDEX(i, n) {
    const unsigned sum = warp_sum(amount(i, n, multiplier));
    if (threadIdx.x % 32 == 0) atomicAdd(as_seen<false>(total, zero), sum);
  }
}

// A warp that uses the counter's old value, as a queue does, stalls for the round trip to L2.
__global__ void waiting(unsigned* total, unsigned n, unsigned multiplier, unsigned zero) {
  FOR_EACH_INDEX(i, n) multiplier += atomicAdd(total, amount(i, n, multiplier)) & zero;
}

// SM numbers may have gaps, so an array of counters is sized by %nsmid, not by the count of SMs.
#ifdef __GPUBENCH_HOST__
__device__ unsigned sm_id() { return gpubench_sm_id(); }
__device__ unsigned sm_id_limit() { return 4; }
#else
__device__ unsigned sm_id() {
  unsigned id;
  asm("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}
__device__ unsigned sm_id_limit() {
  unsigned limit;
  asm("mov.u32 %0, %%nsmid;" : "=r"(limit));
  return limit;
}
#endif

__global__ void read_sm_id_limit(unsigned* limit) { *limit = sm_id_limit(); }

// No SM owns a counter, as a Mali core does. But L2 is built of slices that work independently, and
// counters far enough apart fall into different ones.
template <bool MERGED>
__global__ void per_sm(unsigned* counters, int spacing_bytes, unsigned n, unsigned multiplier,
                       unsigned zero) {
  unsigned* counter = counters + sm_id() * (spacing_bytes / 4);
  FOR_EACH_INDEX(i, n) atomicAdd(as_seen<MERGED>(counter, zero), amount(i, n, multiplier));
}

// One block sums the counters, and clears them for the next launch.
__global__ void collect(unsigned* counters, int spacing_bytes, unsigned* total) {
  unsigned sum = 0;
  for (unsigned id = threadIdx.x; id < sm_id_limit(); id += blockDim.x) {
    sum += counters[id * (spacing_bytes / 4)];
    counters[id * (spacing_bytes / 4)] = 0;
  }
  atomicAdd(total, sum);
}

// Shared-memory atomics never leave the SM.
template <bool MERGED>
__global__ void per_block(unsigned* total, unsigned n, unsigned multiplier, unsigned zero) {
  __shared__ unsigned counter;
  if (threadIdx.x == 0) counter = 0;
  __syncthreads();
  FOR_EACH_INDEX(i, n) atomicAdd(as_seen<MERGED>(&counter, zero), amount(i, n, multiplier));
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, counter);
}

// The cheapest counter is a register.
__global__ void private_sum(unsigned* total, unsigned n, unsigned multiplier) {
  unsigned sum = 0;
  FOR_EACH_INDEX(i, n) sum += amount(i, n, multiplier);
  atomicAdd(total, sum);
}
