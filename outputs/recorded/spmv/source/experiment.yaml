question: What makes a sparse matrix times a vector fast?
params:
  matrix: [banded, stencil, uniform, power_law]  # or the path of a Matrix Market file
  side: [88, 128]  # these four have side^3 rows
  algorithm: [1, 2]  # cuSPARSE's two for CSR
small:
  side: 11
# A side of 128 needs 9 GiB. A card with less room takes 88, and only such a card.
where: side != (88 if device.memory_bytes >= 13 * 2**30 else 128)
variants:
  csr_thread:
    call: csr_thread
  csr_warp:
    parent: csr_thread
    change: a warp a row
    call: csr_warp
  ell_rolled:
    parent: csr_thread
    change: store 32 rows step by step, and read one step at a time
    prepare: to_ell
    call: ell_rolled
  ell_compiler:
    parent: ell_rolled
    change: leave the unrolling to the compiler
    prepare: to_ell
    call: ell_compiler
  ell_remainder:
    parent: ell_rolled
    change: whole eights, then the rest one at a time
    prepare: to_ell
    call: ell_remainder
  ell_powers_of_two:
    parent: ell_remainder
    change: the rest in pieces of 4, 2 and 1
    prepare: to_ell
    call: ell_powers_of_two
  ell_predicated:
    parent: ell_remainder
    change: the rest as one more eight, masked
    prepare: to_ell
    call: ell_predicated
  balanced:
    parent: ell_predicated
    change: cut long rows, and sort the pieces by length
    prepare: to_balanced
    call: balanced
  diagonals:
    parent: balanced
    change: one offset for 32 column indices, where they lie on a diagonal
    prepare: to_diagonals
    call: diagonals_or_panels
  panels:
    parent: balanced
    change: sort a block's nonzeros by column, and sum in shared memory
    prepare: to_panels
    call: diagonals_or_panels
  adaptive:
    parent: diagonals
    change: use panels where the columns are scattered
    prepare: to_either
    call: diagonals_or_panels
  cusparse:
    call: cusparse
    requires: gpu
