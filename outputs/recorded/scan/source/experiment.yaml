question: What does a single-pass prefix sum cost?
params:
  dtype: [float, double]
  n: [8192, 262144, 8388608, 50331648, 268435456]
small:
  n: [1001, 300007]
# The longest scan needs up to 16 GiB. A card with less room takes 50331648, and only such a card.
where: n != (50331648 if device.memory_bytes >= 21 * 2**30 else 268435456)
variants:
  three_passes:
    call: three_passes
    defines: {T: dtype}
  stream_scan:
    parent: three_passes
    change: read x once, and wait for the tile before
    call: stream_scan
    defines: {T: dtype}
  look_back:
    parent: stream_scan
    change: add up earlier tiles' sums instead of waiting for their prefix
    call: look_back
    defines: {T: dtype}
  padded:
    parent: look_back
    change: give each tile's post a sector of its own
    call: look_back
    defines: {T: dtype, PADDED: 1}
  prefetch:
    parent: padded
    change: prefetch a later tile into L2
    call: prefetch
    defines: {T: dtype, PADDED: 1}
  cumsum:
    call: cumsum
