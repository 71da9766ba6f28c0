question: Does the report name the cause that costs time, and not the decoy?
params:
  n: 33554432
small:
  n: 8192
launch: {threads: n, block: 256}
# A fast variant's `change` is the planted cause, then the decoy. benchmarks/causes.py reads them.
variants:
  slow_loads: {kernel: "triple<loads<32>, rarely<shared<true, 1, 1>>>"}
  fast_loads:
    kernel: triple<loads<1>>
    parent: slow_loads
    change: uncoalesced loads, not bank conflicts

  slow_many_loads: {kernel: "triple<loads<4>, stores<true, 1>>"}
  fast_many_loads:
    kernel: triple<loads<1>, stores<false, 1>>
    parent: slow_many_loads
    change: uncoalesced loads, not uncoalesced stores

  slow_stores: {kernel: "triple<stores<true, 16>, rarely<count<1>>>"}
  fast_stores:
    kernel: triple<stores<false, 16>>
    parent: slow_stores
    change: uncoalesced stores, not atomic contention

  slow_shared_loads: {kernel: "triple<shared<true, 16, 1>, rarely<array<true>>>"}
  fast_shared_loads:
    kernel: triple<shared<false, 16, 1>>
    parent: slow_shared_loads
    change: bank conflicts, not local memory

  slow_shared_stores: {kernel: "triple<shared<true, 1, 16>, rarely<count<1>>>"}
  fast_shared_stores:
    kernel: triple<shared<false, 1, 16>>
    parent: slow_shared_stores
    change: bank conflicts, not atomic contention

  slow_array: {kernel: "triple<array<true>, rarely<count<1>>>"}
  fast_array:
    kernel: triple<array<false>>
    parent: slow_array
    change: local memory, not atomic contention

  slow_rounds: {kernel: "triple<scramble<256>, rarely<shared<true, 1, 1>>>"}
  fast_rounds:
    kernel: triple<scramble<64>>
    parent: slow_rounds
    change: more instructions, not bank conflicts

  slow_turns: {kernel: "triple<turns<1>, rarely<array<true>>>"}
  fast_turns:
    kernel: triple<turns<32>>
    parent: slow_turns
    change: divergence, not local memory

  slow_neighbours: {kernel: "triple<neighbours<true>, rarely<shared<true, 1, 1>>>"}
  fast_neighbours:
    kernel: triple<neighbours<false>>
    parent: slow_neighbours
    change: more memory traffic

  slow_counters: {kernel: "triple<count<1>, rarely<array<true>>>"}
  fast_counters:
    kernel: triple<count<1024>>
    parent: slow_counters
    change: atomic contention, not local memory
