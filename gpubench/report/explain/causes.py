"""Why one kernel is slower than another, from the profiler's counts or the compiler's report.

Each cause gives evidence only if a figure is clearly worse in the slow row, and says what that
costs. What the profiler has counted is never overruled by an inference.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from math import inf

from gpubench.model import Row
from gpubench.report.explain.gap import COMPILED, COUNTED, TIMED, Evidence, Gap, Share, warps
from gpubench.report.words import amount, brief, duration, percent
from gpubench.store.columns import COUNTER_PREFIX

# Smaller ratios than this are common between kernels that run equally fast.
_CLEAR = 1.5
# Traffic and instructions cost time in proportion, so less of a change counts.
_PROPORTIONAL = 1.15
# At about the copy bandwidth, memory is busy, and more requests in flight cannot help.
_SATURATED = (0.95, 1.15)
# An H200 starts empty blocks this far apart on each SM.
_BLOCK_START_CYCLES = 157
# Each of an SM's four schedulers can issue an instruction every cycle.
_ISSUES_PER_CYCLE = 4
# L1 looks up one scattered sector a cycle. Stores and spills go on to L2, which is slower.
_SECTOR_CYCLES = {"load": 1, "store": 1.5, "local": 1.5}
_SECTOR_BYTES = 32
# Two sectors are the least that DRAM moves.
_DRAM_ACCESS_BYTES = 64
# One address takes an atomic every 1.5 cycles on an H200, whose 132 SMs share about 96 L2 slices.
_ATOMIC_CYCLES = 1.5 * 132 / 96
OPCODES = {
    "global load": ("LDG", "LD", "LDGSTS"),
    "global store": ("STG", "ST"),
    "shared load": ("LDS", "LDSM"),
    "shared store": ("STS", "STSM"),
    "local": ("LDL", "STL"),
}
# Those of a warpgroup, such as HGMMA, run in the background, straight from shared memory.
_PRODUCT = re.compile(r"\b[HIQ](?P<wide>G)?MMA\b")

Clues = Iterator[Evidence]


def causes(gap: Gap) -> list[Share]:
    """Those that the figures support and that can account for the time, the largest first."""
    rules: list[Callable[[Gap], Clues]] = [
        _tensor_cores,
        _many_launches,
        _many_blocks,
        partial(_uncoalesced, "load"),
        partial(_uncoalesced, "store"),
        partial(_bank_conflicts, "load"),
        partial(_bank_conflicts, "store"),
        _local_memory,
        _occupancy,
        _loads_in_flight,
        _atomics,
        _divergence,
        _traffic,
        _load_width,
        _instructions,
    ]
    return gap.shares(each for rule in rules for each in rule(gap))


def profiled(row: Row) -> bool:
    return any(name.startswith(COUNTER_PREFIX) and row[name] is not None for name in row)


def _briefly(pair: tuple[float, float]) -> tuple[str, str]:
    return amount(pair[0], 2), amount(pair[1], 2)


def _saturated(gap: Gap) -> bool:
    """Not if the fast row goes far past the copy, for then that is no ceiling."""
    shares = gap.both("copy_share")
    return shares is not None and _SATURATED[0] < shares[0] and shares[1] < _SATURATED[1]


def _requests(gap: Gap, opcodes: Collection[str]) -> float:
    """Without machine code to count them in, enough to pass once over half of the data."""
    data_bytes = gap.slow["bytes"] or min(gap.counted("dram_bytes") or [0])
    return gap.runs(opcodes) or data_bytes / 2 / 128


def _sectors_us(gap: Gap, sectors: float, access: str) -> float:
    """What needless sectors cost: in the caches, or in DRAM as far as its traffic rose."""
    moved = gap.counted("dram_bytes") or (0, 0)
    from_dram = min(moved[0] - moved[1], _DRAM_ACCESS_BYTES * sectors)
    return max(sectors * _SECTOR_CYCLES[access] / gap.sm_cycles_per_us, gap.dram_us(from_dram))


def _tensor_cores(gap: Gap) -> Clues:
    """Besides the arithmetic, they save the fetching of its operands, so there is no limit."""
    kinds = gap.slow["arithmetic"], gap.fast["arithmetic"]
    if not (kinds[0] and kinds[1].startswith("tensor")):
        return
    if not kinds[0].startswith("tensor"):
        yield Evidence("no tensor cores", "arithmetic {}", *kinds, COMPILED, most_us=inf)
        return
    slow, fast = (_PRODUCT.search(gap.run.sass(row)) for row in (gap.slow, gap.fast))
    if slow and fast and fast["wide"] and not slow["wide"]:
        yield Evidence("warp-level products", "{}", slow[0], fast[0], COMPILED, most_us=inf)


def _many_launches(gap: Gap) -> Clues:
    kernels, floor_us = gap.counted("kernels"), gap.slow["launch_floor_us"]
    if kernels and floor_us and kernels[0] > kernels[1] > 0:
        figure = f"launches {{}}, each at least {duration(floor_us)}"
        cost_us = floor_us * (kernels[0] - kernels[1])
        # Kernels that wait for one another also drain and refill the card, at about the same cost.
        yield Evidence("launch-bound", figure, *_briefly(kernels), COUNTED, cost_us, 3 * cost_us)


def _many_blocks(gap: Gap) -> Clues:
    blocks, sm_count = gap.both("blocks"), gap.run.manifest["device"]["sm_count"]
    if not blocks or blocks[0] < max(_CLEAR * blocks[1], 8 * sm_count):
        return
    busy_us = gap.slow["time_us"] - (gap.slow["launch_floor_us"] or 0)
    start_us = _BLOCK_START_CYCLES / gap.sm_cycles_per_us
    # Further below the top rate, blocks start while others work, and cost nothing.
    if busy_us < 1.2 * blocks[0] * start_us:
        figure = f"blocks {{}}, as close as {brief(1000 * busy_us * sm_count / blocks[0], 2)} ns"
        cost_us = (blocks[0] - blocks[1]) * start_us
        yield Evidence("launch-bound", f"{figure} on an SM", *_briefly(blocks), TIMED, cost_us)


def _uncoalesced(access: str, gap: Gap) -> Clues:
    sectors, used = gap.counted(f"sectors_per_{access}"), gap.counted(f"{access}_efficiency")
    if not (sectors and used and all(sectors) and all(used)):
        return
    # A wide access touches many sectors and wastes none. A broadcast wastes most of just one.
    if used[1] < _CLEAR * used[0] or sectors[0] <= 4:
        return
    if sectors[0] >= _CLEAR * sectors[1]:
        figure, values = f"sectors for each {access} {{}}", _briefly(sectors)
    else:
        figure, values = "bytes used of each sector {}", (percent(used[0]), percent(used[1]))
    counted = gap.slow.get(f"{COUNTER_PREFIX}global_{access}_requests")
    requests = counted or _requests(gap, OPCODES[f"global {access}"])
    cost_us = _sectors_us(gap, requests * sectors[0] * (1 - used[0] / used[1]), access)
    yield Evidence(f"uncoalesced {access}s", figure, *values, COUNTED, cost_us, unit="memory")


def _bank_conflicts(access: str, gap: Gap) -> Clues:
    name = f"{COUNTER_PREFIX}conflicts_per_shared_{access}"
    # A kernel without shared memory has no such figure, and no conflicts.
    conflicts = gap.slow.get(name) or 0, gap.fast.get(name) or 0
    if profiled(gap.fast) and 1 + conflicts[0] >= _CLEAR * (1 + conflicts[1]):
        # Each conflict takes a cycle.
        opcodes = OPCODES[f"shared {access}"]
        counted = gap.slow.get(f"{COUNTER_PREFIX}shared_{access}_requests")
        cycles = (conflicts[0] - conflicts[1]) * (counted or _requests(gap, opcodes))
        figure, cost_us = f"{{}} for each shared {access}", cycles / gap.sm_cycles_per_us
        yield Evidence(
            "bank conflicts", figure, *_briefly(conflicts), COUNTED, cost_us, opcodes=opcodes
        )


def _local_memory(gap: Gap) -> Clues:
    spilled = gap.both("spill_bytes") or (0, 0)
    cause = "register spills" if spilled[0] > spilled[1] else "local memory"
    if sectors := gap.counted("local_sectors"):
        if sectors[0] > _CLEAR * sectors[1]:
            cost_us = _sectors_us(gap, sectors[0] - sectors[1], "local")
            figure, values = "local memory sectors {}", _briefly(sectors)
            yield Evidence(cause, figure, *values, COUNTED, cost_us, unit="memory")
        return
    # Two words more or less are nothing.
    for column, slack in (("spill_bytes", 8), ("local_accesses", 2), ("stack_bytes", 8)):
        amounts = gap.both(column) or (0, 0)
        if amounts[0] + slack >= _CLEAR * (amounts[1] + slack):
            # At worst, every lane of an access has a sector of its own, which comes from DRAM.
            accesses = gap.runs(OPCODES["local"])
            most_us = inf if accesses is None else gap.dram_us(accesses * 32 * _SECTOR_BYTES)
            figure = f"{column.replace('_', ' ')} {{}}"
            yield Evidence(cause, figure, *_briefly(amounts), COMPILED, most_us=most_us)
            return


def _occupancy(gap: Gap) -> Clues:
    achieved = gap.counted("achieved_occupancy")
    shares = achieved or gap.both("occupancy")
    if shares and 0 < shares[0] <= shares[1] / _CLEAR and not _saturated(gap):
        figure, source = ("achieved {}", COUNTED) if achieved else ("resources allow {}", COMPILED)
        values = percent(shares[0]), percent(shares[1])
        most_us = gap.if_proportional_us(shares[1] / shares[0])
        yield Evidence("low occupancy", figure, *values, source, most_us=most_us)


def _loads_in_flight(gap: Gap) -> Clues:
    loads, stall = gap.both("loads_in_flight"), gap.slow.get(f"{COUNTER_PREFIX}memory_stall")
    # A warp that hardly waits for memory gains nothing from asking earlier.
    if not loads or _saturated(gap) or (stall is not None and stall < 2):
        return
    if 0 < loads[0] <= loads[1] / 2:
        values, most_us = _briefly(loads), gap.if_proportional_us(loads[1] / loads[0])
        yield Evidence("few loads in flight", "{} a thread", *values, COMPILED, most_us=most_us)


def _atomics(gap: Gap) -> Clues:
    if not (requests := gap.counted("atomic_requests")):
        return
    hotspot = gap.counted("atomic_hotspot")
    if hotspot and hotspot[0] >= _CLEAR * hotspot[1]:
        figure, values = "busiest L2 slice {}× the mean", _briefly(hotspot)
    elif requests[0] > _CLEAR * requests[1]:
        figure, values = "global atomics {}", _briefly(requests)
    else:
        return
    slow, fast = (
        row[f"{COUNTER_PREFIX}atomic_requests"] * (row.get(f"{COUNTER_PREFIX}atomic_hotspot") or 1)
        for row in (gap.slow, gap.fast)
    )
    cost_us = max(0, slow - fast) * _ATOMIC_CYCLES / gap.sm_cycles_per_us
    # A request may hold an atomic for each lane.
    yield Evidence("atomic contention", figure, *values, COUNTED, cost_us, 32 * cost_us)


def _issue_us(gap: Gap, instructions: float) -> float:
    return instructions / _ISSUES_PER_CYCLE / gap.sm_cycles_per_us


def _divergence(gap: Gap) -> Clues:
    lanes = gap.counted("active_lanes")
    if lanes and 0 < lanes[0] <= lanes[1] / _CLEAR:
        issued = gap.slow.get(f"{COUNTER_PREFIX}instructions") or 0
        cost_us = _issue_us(gap, issued * (1 - lanes[0] / lanes[1]))
        # Lanes that take turns also wait for memory in turn.
        costs = cost_us, gap.if_proportional_us(lanes[1] / lanes[0])
        figure = "active lanes {} of 32"
        yield Evidence("divergence", figure, *_briefly(lanes), COUNTED, *costs, unit="issue")


def _traffic(gap: Gap) -> Clues:
    moved = gap.counted("dram_bytes")
    if moved and moved[0] > _PROPORTIONAL * moved[1]:
        figures = "DRAM {} MB", brief(moved[0] / 1e6), brief(moved[1] / 1e6)
        cost_us = gap.dram_us(moved[0] - moved[1])
        yield Evidence("more memory traffic", *figures, COUNTED, cost_us, unit="memory", total=True)


def _load_width(gap: Gap) -> Clues:
    widths = gap.both("load_width_bytes")
    if widths and 0 < widths[0] < widths[1]:
        values, most_us = _briefly(widths), gap.if_proportional_us(widths[1] / widths[0])
        yield Evidence("narrow loads", "widest {} bytes", *values, COMPILED, most_us=most_us)


def _instructions(gap: Gap) -> Clues:
    counted = gap.counted("instructions")
    issued = counted or (_straight_line_issues(gap.slow), _straight_line_issues(gap.fast))
    # Far below the top rate, the instructions hide behind whatever the warps wait for.
    if not issued[1] or _issue_us(gap, issued[0]) < gap.slow["time_us"] / 3:
        return
    if issued[0] >= _PROPORTIONAL * issued[1]:
        figures = "warp instructions {}", *_briefly(issued), COUNTED if counted else COMPILED
        cost_us = _issue_us(gap, issued[0] - issued[1])
        yield Evidence("more instructions", *figures, cost_us, unit="issue", total=True)


def _straight_line_issues(row: Row) -> float:
    """Without a branch, each warp runs the listing once. With one there is no telling: 0."""
    if row["branches"] != 0 or len(row["code"].split()) > 1:
        return 0
    return row["instructions"] * warps(row)
