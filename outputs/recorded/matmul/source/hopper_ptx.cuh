// The instructions that hopper.cu and few_rows.cu need from sm_90a, one to a function.
#pragma once
#include <cuda.h>

// An address in this block's shared memory.
using Shared = unsigned;

__device__ inline Shared shared_address(const void* pointer) {
  return Shared(__cvta_generic_to_shared(pointer));
}

// Taken from one lane, so that the compiler keeps what follows from it in uniform registers.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of the warp, and always the same one.
__device__ inline bool elected() {
  unsigned chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(chosen));
  return chosen;
}

// It orders no memory, which saves a fence across the whole card. publish_barriers() is enough.
__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
               :
               :
               : "memory");
}

// A warpgroup gives up registers, or waits until others have given up enough.
template <int COUNT> __device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(COUNT));
}

template <int COUNT> __device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(COUNT));
}

// Barriers. A phase ends when all its arrivals have come, and all the bytes that they announced.

__device__ inline void init_barrier(Shared barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(barrier), "r"(arrivals)
               : "memory");
}

__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void arrive(Shared barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(barrier) : "memory");
}

// Arrives at the barrier that has this address in the cluster's block of that rank.
__device__ inline void arrive_at(Shared barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
      :
      : "r"(barrier), "r"(rank)
      : "memory");
}

__device__ inline void arrive_expecting(Shared barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(barrier), "r"(bytes)
               : "memory");
}

// Waits for the end of the latest phase of this parity. For a new barrier, parity 1 has ended.
// A stage takes microseconds, so a wait of 2^30 ns is a deadlock, and a trap frees the card. The
// clock is read only after a first try, which itself waits a while, has failed.
__device__ inline void await_phase(Shared barrier, unsigned parity) {
  asm volatile(
      "{ .reg .pred p; .reg .u64 deadline, now;\n"
      "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "  @p bra DONE;\n"
      "  mov.u64 deadline, %%globaltimer;\n"
      "  add.u64 deadline, deadline, 0x40000000;\n"
      "AGAIN:\n"
      "  mov.u64 now, %%globaltimer;\n"
      "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
      "  @p bra DONE;\n"
      "  setp.lt.u64 p, now, deadline;\n"
      "  @p bra AGAIN;\n"
      "  trap;\n"
      "DONE: }"
      :
      : "r"(barrier), "r"(parity)
      : "memory");
}

// The tensor memory accelerator (TMA) copies a box of a matrix. Outside the matrix it loads zeros,
// which count towards the barrier's bytes, and it stores nothing. It takes the column first.

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map) : "memory");
}

__device__ inline void load_box(Shared to, const CUtensorMap& map, int row, int column,
                                Shared barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];"
      :
      : "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

// One read of L2 fills that address, and counts at that barrier, in each block of the mask.
__device__ inline void multicast_box(Shared to, const CUtensorMap& map, int row, int column,
                                     Shared barrier, unsigned short ranks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
      :
      : "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(ranks)
      : "memory");
}

__device__ inline void store_box(const CUtensorMap& map, int row, int column, Shared from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(column), "r"(row), "r"(from)
      : "memory");
}

// Waits until all but this thread's latest PENDING stores have read their shared memory.
template <int PENDING> __device__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(PENDING) : "memory");
}

// Without this, the TMA may not see what this thread has written to shared memory.
__device__ inline void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Stores four 8 × 8 matrices. Lanes 8i to 8i + 7 each give the address of a row of matrix i.
__device__ inline void store_matrices(Shared row, const unsigned* pairs) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(row), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

// wgmma: four warps multiply straight from shared memory, and go on without waiting for the sums.

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> __device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
}

// The compiler takes a sum to be ready once its wgmma is issued. This keeps its uses below a wait.
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum) : : "memory"); }

// wgmma names each register of its sums, so each width of tile needs its own list of operands.
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64 SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48)
#define SUMS_96 SUMS_64, SUMS_16(64), SUMS_16(80)
#define SUMS_112 SUMS_96, SUMS_16(96)
#define SUMS_128 SUMS_112, SUMS_16(112)
#define NAMES_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
  "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, " \
  "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_96 \
  NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
           ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_112 \
  NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103" \
           ", %104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_128 \
  NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119" \
            ", %120, %121, %122, %123, %124, %125, %126, %127"

// multiply() takes the product of 64 × 16 of a and WIDTH × 16 of b, and adds it to the sums or else
// puts it in their place. The last four operands say that neither input is negated or transposed.
#define DEFINE_MULTIPLY(WIDTH, COUNT, A, B, ADD)                                            \
  __device__ inline void multiply(float (&sums)[COUNT], uint64_t a, uint64_t b, bool add) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " ADD ", 0;"                               \
                 "  wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32.bf16.bf16"           \
                 "  {" NAMES_##COUNT "}, " A ", " B ", p, 1, 1, 0, 0; }"                    \
                 : SUMS_##COUNT                                                             \
                 : "l"(a), "l"(b), "r"(int(add)));                                          \
  }

DEFINE_MULTIPLY(128, 64, "%64", "%65", "%66")
DEFINE_MULTIPLY(192, 96, "%96", "%97", "%98")
DEFINE_MULTIPLY(224, 112, "%112", "%113", "%114")
DEFINE_MULTIPLY(256, 128, "%128", "%129", "%130")
