question: Where are this card's cliffs?
params:
  measure: [latency, whole_array, own_slice]
  kib: [1, 4, 16, 64, 128, 192, 256, 384, 512, 1024, 4096, 8192, 16384, 20480, 24576, 28672, 32768,
        36864, 40960, 49152, 57344, 65536, 98304, 131072, 262144]
  steps: 2048   # of the chase
  reads: 1024   # of 16 bytes, by each thread
small:
  kib: [1, 37, 4099]
  steps: 101
  reads: 5
launch: {grid: device.sm_count, block: 1024}
variants:
  warm_up:
    call: warm_up
    where: measure == 'latency'
  chase:
    call: chase
    parent: warm_up
    change: then follow the pointers, one load at a time
    where: measure == 'latency'
  whole_array:
    where: measure == 'whole_array' and kib <= 1024
  own_slice:
    # Where L2 is small, this starts lower, so that some of its sizes fit in L2.
    where: measure == 'own_slice' and kib > min(1024, device.l2_bytes // 1024 // 8)
