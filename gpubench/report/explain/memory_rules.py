"""The rules for the causes that lie in how a kernel uses memory."""

from collections.abc import Collection, Iterator
from math import inf

from gpubench.report.explain.cause import Cause, Source
from gpubench.report.explain.gap import (
    CLEAR_RATIO,
    PROPORTIONAL_RATIO,
    Evidence,
    Gap,
    as_text,
    is_profiled,
)
from gpubench.report.words import brief, percent
from gpubench.store.columns import COUNTER_PREFIX

# L1 looks up one scattered sector a cycle. Stores and spills go on to L2, which is slower.
_SECTOR_CYCLES = {"load": 1, "store": 1.5, "local": 1.5}
_SECTOR_BYTES = 32
# Two sectors are the least that DRAM moves.
_DRAM_ACCESS_BYTES = 64
# One address takes an atomic every 1.5 cycles on an H200, whose 132 SMs share about 96 L2 slices.
_ATOMIC_CYCLES, _L2_SLICES = 1.5, 96
OPCODES = {
    "global load": ("LDG", "LD", "LDGSTS"),
    "global store": ("STG", "ST"),
    "shared load": ("LDS", "LDSM"),
    "shared store": ("STS", "STSM"),
    "local": ("LDL", "STL"),
}
# The causes that move bytes which the algorithm does not need.
_NEEDLESS = (
    Cause.UNCOALESCED_LOADS,
    Cause.UNCOALESCED_STORES,
    Cause.REGISTER_SPILLS,
    Cause.LOCAL_MEMORY,
)


def evidence(gap: Gap) -> Iterator[Evidence]:
    """What all of these rules find."""
    for rule in (_uncoalesced, _bank_conflicts):
        yield from rule("load", gap)
        yield from rule("store", gap)
    for other in (_local_memory, _atomics, _shared_atomics, _traffic, _caches):
        yield from other(gap)
    yield from _loads_in_flight(gap)
    yield from _load_width(gap)


def _requests(gap: Gap, opcodes: Collection[str]) -> float:
    """How often these opcodes run. Without the SASS: enough to pass over half of the data."""
    data_bytes = gap.slow["bytes"] or min(gap.counted("dram_bytes") or [0])
    return gap.executions(opcodes) or data_bytes / 2 / 128


def _sectors_us(gap: Gap, sectors: float, access: str) -> float:
    """What needless sectors cost: in the caches, or in DRAM as far as its traffic rose."""
    moved = gap.counted("dram_bytes") or (0, 0)
    from_dram = min(moved[0] - moved[1], _DRAM_ACCESS_BYTES * sectors)
    return max(sectors * _SECTOR_CYCLES[access] / gap.sm_cycles_per_us, gap.dram_us(from_dram))


def _uncoalesced(access: str, gap: Gap) -> Iterator[Evidence]:
    sectors, used = gap.counted(f"sectors_per_{access}"), gap.counted(f"{access}_efficiency")
    if not (sectors and used and all(sectors) and all(used)):
        return
    # A wide access touches many sectors and wastes none. A broadcast wastes most of just one.
    if used[1] < CLEAR_RATIO * used[0] or sectors[0] <= 4:
        return
    if sectors[0] >= CLEAR_RATIO * sectors[1]:
        figure, values = f"sectors for each {access} {{}}", as_text(sectors)
    else:
        figure, values = "bytes used of each sector {}", (percent(used[0]), percent(used[1]))
    counted = gap.slow.get(f"{COUNTER_PREFIX}global_{access}_requests")
    requests = counted or _requests(gap, OPCODES[f"global {access}"])
    cost_us = _sectors_us(gap, requests * sectors[0] * (1 - used[0] / used[1]), access)
    cause = Cause.UNCOALESCED_LOADS if access == "load" else Cause.UNCOALESCED_STORES
    yield Evidence(cause, figure, *values, Source.PROFILER, cost_us)


def _bank_conflicts(access: str, gap: Gap) -> Iterator[Evidence]:
    name = f"{COUNTER_PREFIX}conflicts_per_shared_{access}"
    # A kernel without shared memory has no such figure, and no conflicts.
    conflicts = gap.slow.get(name) or 0, gap.fast.get(name) or 0
    if is_profiled(gap.fast) and 1 + conflicts[0] >= CLEAR_RATIO * (1 + conflicts[1]):
        # Each conflict takes a cycle.
        opcodes = OPCODES[f"shared {access}"]
        counted = gap.slow.get(f"{COUNTER_PREFIX}shared_{access}_requests")
        cycles = (conflicts[0] - conflicts[1]) * (counted or _requests(gap, opcodes))
        figure, cost_us = f"{{}} for each shared {access}", cycles / gap.sm_cycles_per_us
        yield Evidence(
            Cause.BANK_CONFLICTS,
            figure,
            *as_text(conflicts),
            Source.PROFILER,
            cost_us,
            opcodes=opcodes,
        )


def _local_memory(gap: Gap) -> Iterator[Evidence]:
    spilled = gap.both("spill_bytes") or (0, 0)
    cause = Cause.REGISTER_SPILLS if spilled[0] > spilled[1] else Cause.LOCAL_MEMORY
    if sectors := gap.counted("local_sectors"):
        if sectors[0] > CLEAR_RATIO * sectors[1]:
            cost_us = _sectors_us(gap, sectors[0] - sectors[1], "local")
            figure, values = "local memory sectors {}", as_text(sectors)
            yield Evidence(cause, figure, *values, Source.PROFILER, cost_us)
        return
    # Two words more or less are nothing.
    for column, slack in (("spill_bytes", 8), ("local_accesses", 2), ("stack_bytes", 8)):
        amounts = gap.both(column) or (0, 0)
        if amounts[0] + slack >= CLEAR_RATIO * (amounts[1] + slack):
            # At worst, every lane of an access has a sector of its own, which comes from DRAM.
            accesses = gap.executions(OPCODES["local"])
            most_us = inf if accesses is None else gap.dram_us(accesses * 32 * _SECTOR_BYTES)
            figure = f"{column.replace('_', ' ')} {{}}"
            yield Evidence(cause, figure, *as_text(amounts), Source.COMPILER, most_us=most_us)
            return


def _loads_in_flight(gap: Gap) -> Iterator[Evidence]:
    loads, stall = gap.both("loads_in_flight"), gap.slow.get(f"{COUNTER_PREFIX}memory_stall")
    # A warp that hardly waits for memory gains nothing from asking earlier.
    if not loads or gap.memory_is_saturated or (stall is not None and stall < 2):
        return
    if 0 < loads[0] <= loads[1] / 2:
        values, most_us = as_text(loads), gap.if_proportional_us(loads[1] / loads[0])
        yield Evidence(
            Cause.FEW_LOADS_IN_FLIGHT, "{} a thread", *values, Source.COMPILER, most_us=most_us
        )


def _atomics(gap: Gap) -> Iterator[Evidence]:
    if not (requests := gap.counted("atomic_requests")):
        return
    hotspot, busiest = gap.counted("atomic_hotspot"), gap.counted("busiest_atomic_cycles")
    if hotspot and hotspot[0] >= CLEAR_RATIO * hotspot[1]:
        figure, values = "busiest L2 slice {}× the mean", as_text(hotspot)
    elif requests[0] > CLEAR_RATIO * requests[1]:
        figure, values = "global atomics {}", as_text(requests)
    elif busiest and busiest[0] > CLEAR_RATIO * busiest[1]:
        figure, values = "atomics on the busiest L2 slice {}", as_text(busiest)
    else:
        return
    slow, fast = busiest or (
        count * (row.get(f"{COUNTER_PREFIX}atomic_hotspot") or 1) / _L2_SLICES
        for count, row in zip(requests, (gap.slow, gap.fast), strict=True)
    )
    cost_us = max(0, slow - fast) * _ATOMIC_CYCLES / gap.run.manifest["device"]["clock_mhz"]
    # Where only requests were counted, each may hold an atomic for each lane.
    most_us = 0 if busiest else 32 * cost_us
    yield Evidence(Cause.ATOMIC_CONTENTION, figure, *values, Source.PROFILER, cost_us, most_us)


def _shared_atomics(gap: Gap) -> Iterator[Evidence]:
    cycles = gap.counted("shared_atomic_cycles")
    if cycles and cycles[0] > CLEAR_RATIO * cycles[1]:
        figures = "cycles on shared atomics {}", *as_text(cycles), Source.PROFILER
        cost_us = (cycles[0] - cycles[1]) / gap.sm_cycles_per_us
        yield Evidence(Cause.ATOMIC_CONTENTION, *figures, cost_us, opcodes=["ATOMS"])


def _caches(gap: Gap) -> Iterator[Evidence]:
    """Each SM takes at most one sector a cycle from L2, and makes one pass through its L1."""
    for counter, cause, figure, others in (
        ("l2_sectors", Cause.L2_TRAFFIC, "L2 sectors {}", Cause.MEMORY_TRAFFIC),
        (
            "l1_cycles",
            Cause.ON_CHIP_ACCESSES,
            "cycles of L1 and shared memory {}",
            Cause.BANK_CONFLICTS,
        ),
    ):
        cycles = gap.counted(counter)
        if cycles and gap.is_bottleneck(cycles[0]) and cycles[0] >= PROPORTIONAL_RATIO * cycles[1]:
            cost_us = (cycles[0] - cycles[1]) / gap.sm_cycles_per_us
            includes = (*_NEEDLESS, Cause.ATOMIC_CONTENTION, others)
            yield Evidence(
                cause, figure, *as_text(cycles), Source.PROFILER, cost_us, includes=includes
            )


def _traffic(gap: Gap) -> Iterator[Evidence]:
    moved = gap.counted("dram_bytes")
    if moved and moved[0] > PROPORTIONAL_RATIO * moved[1]:
        figures = "DRAM {} MB", brief(moved[0] / 1e6), brief(moved[1] / 1e6)
        cost_us = gap.dram_us(moved[0] - moved[1])
        yield Evidence(Cause.MEMORY_TRAFFIC, *figures, Source.PROFILER, cost_us, includes=_NEEDLESS)


def _load_width(gap: Gap) -> Iterator[Evidence]:
    widths = gap.both("load_width_bytes")
    if widths and 0 < widths[0] < widths[1]:
        values, most_us = as_text(widths), gap.if_proportional_us(widths[1] / widths[0])
        yield Evidence(
            Cause.NARROW_LOADS, "widest {} bytes", *values, Source.COMPILER, most_us=most_us
        )
