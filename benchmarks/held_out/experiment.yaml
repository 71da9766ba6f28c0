question: Does the report name the planted cause in kernels that its rules were not written for?
params:
  n: 8192
small:
  n: 64
launch: {grid: [n // 32, n // 32], block: [32, 8]}
# A fast variant's `change` is the planted cause, then the decoy. benchmarks/causes.py reads them.
variants:
  write_columns: {kernel: "transpose<WRITE_COLUMNS, ONE_BANK>"}
  write_rows:
    kernel: transpose<PADDED_TILE>
    parent: write_columns
    change: uncoalesced stores, not bank conflicts

  read_columns: {kernel: "transpose<READ_COLUMNS, STACK>"}
  read_rows:
    kernel: transpose<PADDED_TILE>
    parent: read_columns
    change: uncoalesced loads, not local memory

  square_tile: {kernel: "transpose<SQUARE_TILE, TALLY>"}
  padded_tile:
    kernel: transpose<PADDED_TILE>
    parent: square_tile
    change: bank conflicts, not atomic contention

  one_bin: {kernel: "transpose<PADDED_TILE, STACK, ONE_BIN>"}
  lane_bins:
    kernel: transpose<PADDED_TILE, NO_DECOY, LANE_BINS>
    parent: one_bin
    change: atomic contention, not local memory

  some_sms:
    kernel: transpose<PADDED_TILE>
    launch: {grid: [device.sm_count // 4, 1]}
  all_sms:
    kernel: transpose<PADDED_TILE>
    parent: some_sms
    change: idle SMs
    launch: {grid: [device.sm_count, 1]}
