# The four projections of a layer of Llama 3 8B, and the rungs that they need. Its hidden size is
# 4,096 and its MLP's 14,336. It has 32 query heads and 8 each for keys and values, all of 128.
question: What does it take to catch cuBLAS on a model's shapes?
problems:
  - {name: "qkv, 16 tokens", m: 16, n: 6144, k: 4096}
  - {name: "output, 16 tokens", m: 16, n: 4096, k: 4096}
  - {name: "gate and up, 16 tokens", m: 16, n: 28672, k: 4096}
  - {name: "down, 16 tokens", m: 16, n: 4096, k: 14336}
  - {name: "qkv, 512 tokens", m: 512, n: 6144, k: 4096}
  - {name: "output, 512 tokens", m: 512, n: 4096, k: 4096}
  - {name: "gate and up, 512 tokens", m: 512, n: 28672, k: 4096}
  - {name: "down, 512 tokens", m: 512, n: 4096, k: 14336}
  - {name: "qkv, 8,192 tokens", m: 8192, n: 6144, k: 4096}
  - {name: "output, 8,192 tokens", m: 8192, n: 4096, k: 4096}
  - {name: "gate and up, 8,192 tokens", m: 8192, n: 28672, k: 4096}
  - {name: "down, 8,192 tokens", m: 8192, n: 4096, k: 14336}
rows: m
params:
  tile_m: 128
  tile_n: 256
  stages: 4
  width: [128, 192, 224]
  columns: [32, 48]
small: {m: 13, n: 264, k: 136}
variants:
  # The ladder goes on from the last rung of the squares.
  naive: {where: false}
  shared_tiles: {where: false}
  mma: {where: false}
  async_copies: {where: false}
  wgmma: {where: false}
  specialised: {where: false}
  persistent: {where: false}
  clusters: {where: false}
  triton: {where: false}
  late_stores: {parent: null, change: null}
  narrow_tiles:
    parent: late_stores
    change: make the tiles narrower, so that there are enough for every SM
    where: m <= 1024
    source: hopper.cu
    kernel: specialised
    options: [-arch=sm_90a]
    prepare: narrow_tensor_maps
    # As many stages as fit in 192 KiB.
    defines:
      TILE_M: 128
      TILE_N: width
      STAGES: 1536 // (128 + width)
      BAND: band
      CLUSTER: 2
      OVERLAP: 1
    launch:
      block: 384
      cluster: 2
      grid: 2 * min(ceil(m / 256) * ceil(n / width), device.sm_count // 2)
      shared: (192 + 33) * 1024
  few_rows:
    parent: late_stores
    change: make tiles of 16 rows, and split k among their warps
    where: m <= 32
    source: few_rows.cu
    prepare: few_rows_tensor_maps
    defines: {COLUMNS: columns, WARPS: 8, STAGES: 3}
    launch:
      block: 256
      grid: [ceil(n / columns), ceil(m / 16)]
      shared: 8 * 3 * (16 + columns) * 128
