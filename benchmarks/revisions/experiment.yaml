question: Does against= find a little more work, and nothing where nothing has changed?
params:
  trial: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  work: [stream, chain]
  about_us: [10, 25, 60, 150, 400]
  # against.py plants more work by editing this line.
  percent: 100
small:
  trial: 0
  about_us: 1
launch:
  block: 256
  threads: about_us * 2**18 if work == 'stream' else 1024 * device.sm_count
variants:
  first: &unchanged
    kernel: "{work}"
    prepare: room_for_extra
    args:
      amount: about_us * (2**18 if work == 'stream' else 200)
  second: *unchanged
  edited:
    kernel: "{work}"
    prepare: room_for_extra
    launch:
      threads: about_us * 2**18 * percent // 100 if work == 'stream' else 1024 * device.sm_count
    args:
      amount: about_us * (2**18 if work == 'stream' else 200) * percent // 100
