question: What does it take to catch cuBLAS?
params:
  n: [2048, 4096, 8192]
  tile_m: [128, 256]
  tile_n: [128, 256]
  stages: [3, 4]
  band: 2048   # rows of c that persistent blocks cover together, for the sake of L2
  blas: [cublas, cublaslt]
# The rows of c. These problems are square, and those in problems/ set this to their m.
rows: n
small:
  n: [67, 136]
# The sums of a larger tile would need all of an SM's registers.
where: tile_m * tile_n <= 128 * 256
variants:
  cublas:
    function: cublas
    requires: [gpu, torch]
  # The first two rungs are too slow to time at the larger sizes.
  naive:
    where: n <= 2048
    launch: {block: [8, 32], threads: [n, "${rows}"]}
  shared_tiles:
    parent: naive
    change: fetch tiles into shared memory
    kernel: shared_tiles<32>
    where: n <= 4096
    launch: {block: [32, 32], threads: [n, "${rows}"]}
  mma:
    parent: shared_tiles
    change: multiply on the tensor cores, with the sums of a large tile in registers
    source: mma.cu
    prepare: needs_ampere
    defines: {TILE_M: tile_m, TILE_N: tile_n}
    launch:
      block: 256
      grid: [ceil(n / tile_n), "ceil(${rows} / tile_m)"]
      shared: (tile_m + tile_n) * 128
  async_copies:
    parent: mma
    change: copy the next tiles while this one is multiplied
    source: mma.cu
    kernel: async_copies<{stages}>
    prepare: needs_ampere
    defines: {TILE_M: tile_m, TILE_N: tile_n}
    launch:
      block: 256
      grid: [ceil(n / tile_n), "ceil(${rows} / tile_m)"]
      shared: stages * (tile_m + tile_n) * 128
  wgmma:
    parent: async_copies
    change: copy with the TMA, and multiply straight from shared memory
    source: hopper.cu
    options: [-arch=sm_90a]
    prepare: tensor_maps
    defines: {TILE_M: tile_m, TILE_N: tile_n, STAGES: stages}
    launch:
      block: 256
      grid: ceil(${rows} / tile_m) * ceil(n / tile_n)
      # The stages, 32 KiB for the stores, and 1 KiB to align them.
      shared: stages * (tile_m + tile_n) * 128 + 33 * 1024
  specialised:
    parent: wgmma
    change: leave the fetching to a producer warp
    source: hopper.cu
    options: [-arch=sm_90a]
    prepare: tensor_maps
    defines: {TILE_M: tile_m, TILE_N: tile_n, STAGES: stages}
    launch:
      block: 384
      grid: ${variants.wgmma.launch.grid}
      shared: ${variants.wgmma.launch.shared}
  persistent:
    parent: specialised
    change: keep one block on each SM, and walk the tiles in patches
    source: hopper.cu
    kernel: specialised
    options: [-arch=sm_90a]
    prepare: tensor_maps
    defines: {TILE_M: tile_m, TILE_N: tile_n, STAGES: stages, BAND: band}
    launch:
      block: 384
      # The fewest blocks that finish in as few rounds as one on every SM would.
      grid: >-
        ceil(ceil(${rows} / tile_m) * ceil(n / tile_n)
        / ceil(ceil(${rows} / tile_m) * ceil(n / tile_n) / device.sm_count))
      shared: ${variants.wgmma.launch.shared}
  clusters:
    parent: persistent
    change: let two blocks fetch their tile of b once
    source: hopper.cu
    kernel: specialised
    options: [-arch=sm_90a]
    prepare: paired_tensor_maps
    defines: {TILE_M: tile_m, TILE_N: tile_n, STAGES: stages, BAND: band, CLUSTER: 2}
    launch:
      block: 384
      cluster: 2
      grid: >-
        2 * ceil(ceil(${rows} / tile_m / 2) * ceil(n / tile_n)
        / ceil(ceil(${rows} / tile_m / 2) * ceil(n / tile_n) / (device.sm_count // 2)))
      shared: ${variants.wgmma.launch.shared}
  late_stores:
    parent: clusters
    change: store each tile while the next is multiplied
    source: hopper.cu
    kernel: specialised
    options: [-arch=sm_90a]
    prepare: paired_tensor_maps
    defines: {TILE_M: tile_m, TILE_N: tile_n, STAGES: stages, BAND: band, CLUSTER: 2, OVERLAP: 1}
    launch: ${variants.clusters.launch}
  triton:
    function: with_triton
    prepare: needs_ampere
    requires: [gpu, torch, triton]
