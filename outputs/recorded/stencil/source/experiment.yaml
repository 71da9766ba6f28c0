question: Does sharing fetches between pixels pay?
params:
  n: [2048, 9215, 9216, 16383, 16384]
  block: [256, 512]
small:
  n: [1, 260, 503]
# The largest images need 6 GiB. A card with less room takes 9215 and 9216, and only such a card.
where: not (n in [9215, 9216] if device.memory_bytes >= 8 * 2**30 else n in [16383, 16384])
launch: {block: block, threads: [n, (n + 11) // 12]}
variants:
  pixel:
    launch: {block: [block // 4, 4], threads: [n, n]}
  partial_sums:
    parent: pixel
    change: twelve pixels a thread, which share their rows' sums
    kernel: partial_sums<12>
    launch: {block: [block // 2, 2]}
  shared_tile:
    parent: partial_sums
    change: take the neighbours from a tile in shared memory
    kernel: shared_tile<12, {block}>
  aligned_stores:
    parent: shared_tile
    change: shift each row's stores onto a 32-byte boundary
    kernel: aligned_stores<12, {block}>
    launch: {grid: [(n + 6) // (block - 16) + 1, (n + 11) // 12]}
  shuffles:
    parent: partial_sums
    change: load four columns at once, and take the neighbours by shuffle
    kernel: shuffles<4>
    where: n % 4 == 0
    launch: {block: [block // 4, 4], threads: [n // 4, (n + 3) // 4]}
  ndimage:
    call: correlate
    requires: gpu
