"""Why one kernel is slower than another, from the profiler's counts or the compiler's report.

Each cause gives evidence only if a figure is clearly worse in the slow row, and says what that
costs. What the profiler has counted is never overruled by an inference.
"""

import re
from collections.abc import Callable
from math import inf

from gpubench.model import Row
from gpubench.report.explain import memory
from gpubench.report.explain.gap import (
    CLEAR,
    COMPILED,
    COUNTED,
    PROPORTIONAL,
    TIMED,
    Clues,
    Evidence,
    Gap,
    Share,
    briefly,
    warps,
)
from gpubench.report.words import brief, duration, percent
from gpubench.store.columns import COUNTER_PREFIX

# For runs that did not measure it: Hopper starts empty blocks this far apart on each SM.
_HOPPER_BLOCK_START_CYCLES = 157
# Each of an SM's four schedulers can issue an instruction every cycle.
_ISSUES_PER_CYCLE = 4
# Those of a warpgroup, such as HGMMA, run in the background, straight from shared memory.
_PRODUCT = re.compile(r"\b[HIQ](?P<wide>G)?MMA\b")
WAITS = {
    "wait_memory": "waits for global memory",
    "wait_barrier": "waits for other threads",
    "wait_shared": "waits for shared memory or special units",
    "wait_arithmetic": "waits for arithmetic",
    "wait_code": "waits for instructions",
}
# A smaller share of the samples is too uncertain.
_LEAST_WAIT = 0.1


def causes(gap: Gap) -> list[Share]:
    """Those that the figures support and that can account for the time, the largest first."""
    rules: list[Callable[[Gap], Clues]] = [
        _tensor_cores,
        _many_launches,
        _many_blocks,
        _outside_kernels,
        _occupancy,
        _idle_sms,
        memory.clues,
        _divergence,
        _instructions,
    ]
    return gap.shares(each for rule in rules for each in rule(gap)) or gap.shares(_waits(gap))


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
        yield Evidence("launch-bound", figure, *briefly(kernels), COUNTED, cost_us, 3 * cost_us)


def _many_blocks(gap: Gap) -> Clues:
    blocks, sm_count = gap.both("blocks"), gap.run.manifest["device"]["sm_count"]
    start_ns = _block_start_ns(gap)
    if not (blocks and start_ns) or blocks[0] < max(CLEAR * blocks[1], 8 * sm_count):
        return
    busy_us = gap.slow["time_us"] - (gap.slow["launch_floor_us"] or 0)
    start_us = start_ns / 1000 / sm_count
    # Further below the top rate, blocks start while others work, and cost nothing.
    if busy_us < 1.2 * blocks[0] * start_us:
        figure = f"blocks {{}}, as close as {brief(1000 * busy_us * sm_count / blocks[0], 2)} ns"
        cost_us = (blocks[0] - blocks[1]) * start_us
        yield Evidence("launch-bound", f"{figure} on an SM", *briefly(blocks), TIMED, cost_us)


def _block_start_ns(gap: Gap) -> float | None:
    """The least time between the starts of two blocks on one SM, if it is known for this card."""
    device = gap.run.manifest["device"]
    if measured_ns := gap.run.manifest.get("block_start_ns"):
        return measured_ns
    if device["arch"] == "sm_90":
        return 1000 * _HOPPER_BLOCK_START_CYCLES / device["clock_mhz"]
    return None


def _occupancy(gap: Gap) -> Clues:
    achieved = gap.counted("achieved_occupancy")
    shares = achieved or gap.both("occupancy")
    if shares and 0 < shares[0] <= shares[1] / CLEAR and not gap.saturated:
        figure, source = ("achieved {}", COUNTED) if achieved else ("resources allow {}", COMPILED)
        values = percent(shares[0]), percent(shares[1])
        most_us = gap.if_proportional_us(shares[1] / shares[0])
        yield Evidence("low occupancy", figure, *values, source, most_us=most_us)


def _outside_kernels(gap: Gap) -> Clues:
    if not (kernels_ns := gap.counted("kernel_ns")):
        return
    slow, fast = (
        max(0, row["time_us"] - time_ns / 1e3)
        for row, time_ns in zip((gap.slow, gap.fast), kernels_ns, strict=True)
    )
    if gap.slow["time_us"] > CLEAR * kernels_ns[0] / 1e3 and slow > CLEAR * fast:
        figures = "time outside kernels {}", duration(slow), duration(fast), COUNTED
        yield Evidence("copies or waits", *figures, slow - fast)


def _idle_sms(gap: Gap) -> Clues:
    busy = gap.counted("sm_busy")
    if busy and 0 < busy[0] <= busy[1] / PROPORTIONAL and not gap.saturated:
        figures = "SMs have work {} of the time", percent(busy[0]), percent(busy[1]), COUNTED
        yield Evidence("idle SMs", *figures, most_us=gap.if_proportional_us(busy[1] / busy[0]))


def _waits(gap: Gap) -> Clues:
    """Where the warps spend the extra time. That is only a symptom if another cause is known."""
    for counter, cause in WAITS.items():
        if shares := gap.counted(counter):
            slow, fast = shares[0] * gap.slow["time_us"], shares[1] * gap.fast["time_us"]
            if slow >= CLEAR * fast and shares[0] >= _LEAST_WAIT:
                figures = "{} of a launch", duration(slow), duration(fast), COUNTED
                yield Evidence(cause, *figures, slow - fast)


def _issue_us(gap: Gap, instructions: float) -> float:
    return instructions / _ISSUES_PER_CYCLE / gap.sm_cycles_per_us


def _divergence(gap: Gap) -> Clues:
    lanes = gap.counted("active_lanes")
    if lanes and 0 < lanes[0] <= lanes[1] / CLEAR:
        issued = gap.slow.get(f"{COUNTER_PREFIX}instructions") or 0
        cost_us = _issue_us(gap, issued * (1 - lanes[0] / lanes[1]))
        # Lanes that take turns also wait for memory in turn.
        costs = cost_us, gap.if_proportional_us(lanes[1] / lanes[0])
        figure = "active lanes {} of 32"
        yield Evidence("divergence", figure, *briefly(lanes), COUNTED, *costs)


def _instructions(gap: Gap) -> Clues:
    counted = gap.counted("instructions")
    issued = counted or (_straight_line_issues(gap.slow), _straight_line_issues(gap.fast))
    if not issued[1] or not gap.is_binding(issued[0] / _ISSUES_PER_CYCLE):
        return
    if issued[0] >= PROPORTIONAL * issued[1]:
        figures = "warp instructions {}", *briefly(issued), COUNTED if counted else COMPILED
        cost_us = _issue_us(gap, issued[0] - issued[1])
        yield Evidence("more instructions", *figures, cost_us, includes=["divergence"])


def _straight_line_issues(row: Row) -> float:
    """Without a branch, each warp runs the listing once. With one there is no telling: 0."""
    if row["branches"] != 0 or len(row["code"].split()) > 1:
        return 0
    return row["instructions"] * warps(row)
