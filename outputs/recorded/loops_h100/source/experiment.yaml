question: Why does a run-time trip count cost bandwidth?
params:
  count: [2, 7, 12, 17, 22, 27]         # words that each thread sums, at most 63
  width: [64, 257]                      # threads in a block, and words in a row
  blocks: 16384
  # The rest are swept only at count 17 and width 64.
  arithmetic: [0, 8, 16, 32, 64]        # multiply-adds on each word
  unroll: [1, 2, 4, 8, 16]              # loads that a thread issues before it waits
  warps: [4, 8, 16, 32, 64]             # resident on each SM
  pitch: [64, 65, 96, 128, 160]         # words from one row to the next
small:
  count: [7, 17, 63]
  blocks: 21
  arithmetic: [0, 3]
  unroll: [1, 4]
  warps: [4, 8]
  pitch: [64, 65]
where: arithmetic == 0 or (count == 17 and width == 64)
launch: {grid: blocks, block: width}
variants:
  static:
    kernel: static_count<{count}>
    defines: &packed {PITCH: width, STEPS: arithmetic}
  dynamic:
    parent: static
    change: read the count from the range word, and keep the loop rolled
    defines: *packed
  compiler:
    parent: dynamic
    change: let the compiler unroll the loop
    defines: *packed
    where: arithmetic == 0
  powers_of_two:
    parent: dynamic
    change: split the count into static pieces of 16, 8, 4, 2 and 1
    defines: *packed
    where: arithmetic == 0
  predicated:
    kernel: predicated<8>
    parent: dynamic
    change: load 8 rows at a time, masking those past the end
    defines: *packed
  remainder:
    kernel: remainder_loop
    parent: predicated
    change: take whole eights, then the rest one by one
    defines: *packed
  vector:
    kernel: vector_loads
    parent: predicated
    change: give each thread four columns, loaded as a uint4
    defines: *packed
    launch: {block: width // 4}
    where: arithmetic == 0 and width % 4 == 0
  specialised:
    parent: powers_of_two
    change: branch to one static piece of just the right length
    defines: *packed
    where: arithmetic == 0

  # Loads in flight, or memory channels? Each of these varies one suspect.
  unrolled:
    kernel: predicated<{unroll}>
    parent: dynamic
    change: vary the unroll depth
    defines: *packed
    where: &probe count == 17 and width == 64 and arithmetic == 0
  resident:
    kernel: resident<{unroll}>
    parent: unrolled
    change: vary the resident warps
    defines: *packed
    launch: {grid: device.sm_count * warps // 2}   # two warps a block
    where: count == 17 and width == 64 and arithmetic == 0
      and warps * 32 <= device.max_threads_per_sm
  static_pitched:
    kernel: static_count<{count}>
    parent: static
    change: vary the pitch
    defines: &pitched {PITCH: pitch, STEPS: arithmetic}
    prepare: spread_rows
    where: *probe
  dynamic_pitched:
    kernel: dynamic
    parent: dynamic
    change: vary the pitch
    defines: *pitched
    prepare: spread_rows
    where: *probe
