question: Can starting threads cost more than their work?
params:
  n: [1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864, 268435456]
  work: [true, false]   # false starts the same n threads, and gives work to only one
  block: [256, 64, 1024]
  per_thread: [2, 4, 8, 16]
small:
  n: [3, 4099]
# The largest buffer needs 9 GiB.
where: n != 268435456 or device.memory_bytes >= 12 * 2**30
launch: {threads: n, block: 256}
variants:
  one_each:
    launch: {block: block}
  adjacent:
    kernel: adjacent<{per_thread}>
    parent: one_each
    change: give each thread several adjacent elements
    launch: {threads: (n + per_thread - 1) // per_thread}
    where: work
  block_apart:
    kernel: block_apart<{per_thread}>
    parent: adjacent
    change: put a thread's elements a block-width apart
    launch: {threads: (n + per_thread - 1) // per_thread}
    where: work
  vector:
    parent: one_each
    change: move one float4 in each thread
    launch: {threads: (n + 3) // 4}
    where: work
  grid_stride:
    parent: one_each
    change: start only the threads that fit on the card, and loop
    launch: {threads: "min(n, device.sm_count * device.max_threads_per_sm)"}
    where: work
  cupy_multiply:
    call: multiply
    where: work
  device_copy:
    prepare: double_beforehand
    call: copy
    where: work
