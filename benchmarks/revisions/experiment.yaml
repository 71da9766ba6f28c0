question: Does against= find a little more work, and nothing where nothing has changed?
params:
  work: [stream, chain]
  about_us: [10, 25, 60, 150, 400]
  trial: 0
  # against.py plants more work by editing this line.
  percent: 100
small:
  about_us: 1
variants:
  stream:
    where: work == 'stream'
    prepare: overflow
    launch: {block: 256, threads: about_us * 2**18 * percent // 100}
    args: {count: about_us * 2**18 * percent // 100}
  chain:
    where: work == 'chain'
    launch: {block: 256, grid: 4 * device.sm_count}
    args: {steps: about_us * 200 * percent // 100}
