# The space that benchmarks/search_card.py searches.
question: Which tiling makes the fastest float32 matrix product?
params:
  n: 2048
  threads_x: [8, 16, 32]
  threads_y: [8, 16, 32]
  each_x: [2, 4, 8, 16]
  each_y: [2, 4, 8, 16]
  depth: [8, 16, 32]
  unroll: [2, 8, 32]
  width: [1, 2, 4]
  pad: [0, 4]
  buffers: [1, 2]
small:
  n: 256
# Tiles divide the matrix. The sums fit in registers, and the tiles in static shared memory.
# Each thread fetches a whole number of loads.
where: >-
  threads_x * each_x <= 256 and threads_y * each_y <= 256
  and n % (threads_x * each_x) == 0 and n % (threads_y * each_y) == 0
  and each_x * each_y <= 128 and threads_x * threads_y * each_x * each_y <= 32768
  and buffers * depth * (threads_x * each_x + threads_y * each_y + pad) * 4 <= 49152
  and each_x * depth % (threads_y * width) == 0 and each_y * depth % (threads_x * width) == 0
  and unroll <= depth
launch:
  block: [threads_x, threads_y]
  threads: [n // each_x, n // each_y]
variants:
  sgemm:
    defines:
      THREADS_X: threads_x
      THREADS_Y: threads_y
      EACH_X: each_x
      EACH_Y: each_y
      DEPTH: depth
      UNROLL: unroll
      WIDTH: width
      PAD: pad
      BUFFERS: buffers
