"""Why one kernel is slower than another, from the profiler's counts or the compiler's report.

Each rule gives evidence only if a figure is clearly worse in the slow row, and says what that
costs. What the profiler has counted is never overruled by an inference.
"""

import re
from collections.abc import Callable, Iterator
from math import inf

from gpubench.model import Row
from gpubench.report.explain import memory_rules
from gpubench.report.explain.cause import WAITS, Cause, Source
from gpubench.report.explain.gap import (
    CLEAR_RATIO,
    PROPORTIONAL_RATIO,
    Evidence,
    Gap,
    Share,
    as_text,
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
# A smaller share of the samples is too uncertain.
_LEAST_WAIT = 0.1
_TENSOR_CAUSES = (Cause.NO_TENSOR_CORES, Cause.WARP_PRODUCTS)
# One instruction there replaces many, with their operands' loads. These are effects, not causes.
_SAVED_BY_TENSOR_CORES = (Cause.INSTRUCTIONS, Cause.ON_CHIP_ACCESSES)


def causes(gap: Gap) -> list[Share]:
    """Those that the figures support and that can account for the time, the largest first."""
    rules: list[Callable[[Gap], Iterator[Evidence]]] = [
        _tensor_cores,
        _many_launches,
        _many_blocks,
        _outside_kernels,
        _occupancy,
        _idle_sms,
        _too_few_blocks,
        memory_rules.evidence,
        _divergence,
        _instructions,
    ]
    found = [evidence for rule in rules for evidence in rule(gap)]
    if any(evidence.cause in _TENSOR_CAUSES for evidence in found):
        found = [evidence for evidence in found if evidence.cause not in _SAVED_BY_TENSOR_CORES]
    return gap.shares(found) or gap.shares(_waits(gap))


def _tensor_cores(gap: Gap) -> Iterator[Evidence]:
    """Tensor cores also save the fetching of operands, so they may account for all of a gap."""
    kinds = gap.slow["arithmetic"], gap.fast["arithmetic"]
    if not (kinds[0] and kinds[1].startswith("tensor")):
        return
    if not kinds[0].startswith("tensor"):
        yield Evidence(Cause.NO_TENSOR_CORES, "arithmetic {}", *kinds, Source.COMPILER, most_us=inf)
        return
    slow, fast = (_PRODUCT.search(gap.run.sass(row)) for row in (gap.slow, gap.fast))
    if slow and fast and fast["wide"] and not slow["wide"]:
        yield Evidence(Cause.WARP_PRODUCTS, "{}", slow[0], fast[0], Source.COMPILER, most_us=inf)


def _many_launches(gap: Gap) -> Iterator[Evidence]:
    kernels, floor_us = gap.counted("kernels"), gap.slow["launch_floor_us"]
    if kernels and floor_us and kernels[0] > kernels[1] > 0:
        figure = f"launches {{}}, each at least {duration(floor_us)}"
        cost_us = floor_us * (kernels[0] - kernels[1])
        # Kernels that wait for one another also drain and refill the card, at about the same cost.
        yield Evidence(
            Cause.LAUNCH_BOUND, figure, *as_text(kernels), Source.PROFILER, cost_us, 3 * cost_us
        )


def _many_blocks(gap: Gap) -> Iterator[Evidence]:
    blocks, sm_count = gap.both("blocks"), gap.run.manifest["device"]["sm_count"]
    start_ns = _block_start_ns(gap)
    if not (blocks and start_ns) or blocks[0] < max(CLEAR_RATIO * blocks[1], 8 * sm_count):
        return
    busy_us = gap.slow["time_us"] - (gap.slow["launch_floor_us"] or 0)
    start_us = start_ns / 1000 / sm_count
    # Further below the top rate, blocks start while others work, and cost nothing.
    if busy_us < 1.2 * blocks[0] * start_us:
        figure = f"blocks {{}}, as close as {brief(1000 * busy_us * sm_count / blocks[0], 2)} ns"
        cost_us = (blocks[0] - blocks[1]) * start_us
        yield Evidence(
            Cause.LAUNCH_BOUND, f"{figure} on an SM", *as_text(blocks), Source.TIMING, cost_us
        )


def _block_start_ns(gap: Gap) -> float | None:
    """The least time between the starts of two blocks on one SM, if it is known for this card."""
    device = gap.run.manifest["device"]
    if measured_ns := gap.run.manifest.get("block_start_ns"):
        return measured_ns
    if device["arch"] == "sm_90":
        return 1000 * _HOPPER_BLOCK_START_CYCLES / device["clock_mhz"]
    return None


def _occupancy(gap: Gap) -> Iterator[Evidence]:
    achieved = gap.counted("achieved_occupancy")
    shares = achieved or gap.both("occupancy")
    if shares and 0 < shares[0] <= shares[1] / CLEAR_RATIO and not gap.memory_is_saturated:
        figure, source = (
            ("achieved {}", Source.PROFILER)
            if achieved
            else ("resources allow {}", Source.COMPILER)
        )
        values = percent(shares[0]), percent(shares[1])
        most_us = gap.if_proportional_us(shares[1] / shares[0])
        yield Evidence(Cause.LOW_OCCUPANCY, figure, *values, source, most_us=most_us)


def _outside_kernels(gap: Gap) -> Iterator[Evidence]:
    if not (kernels_ns := gap.counted("kernel_ns")):
        return
    slow, fast = (
        max(0, row["time_us"] - time_ns / 1e3)
        for row, time_ns in zip((gap.slow, gap.fast), kernels_ns, strict=True)
    )
    if gap.slow["time_us"] > CLEAR_RATIO * kernels_ns[0] / 1e3 and slow > CLEAR_RATIO * fast:
        figures = "time outside kernels {}", duration(slow), duration(fast), Source.PROFILER
        yield Evidence(Cause.COPIES_OR_WAITS, *figures, slow - fast)


def _idle_sms(gap: Gap) -> Iterator[Evidence]:
    busy = gap.counted("sm_busy")
    if busy and 0 < busy[0] <= busy[1] / PROPORTIONAL_RATIO and not gap.memory_is_saturated:
        figures = (
            "SMs have work {} of the time",
            percent(busy[0]),
            percent(busy[1]),
            Source.PROFILER,
        )
        yield Evidence(Cause.IDLE_SMS, *figures, most_us=gap.if_proportional_us(busy[1] / busy[0]))


def _too_few_blocks(gap: Gap) -> Iterator[Evidence]:
    """Without the profiler, one kernel's grid still shows how many SMs get no block at all."""
    blocks, sm_count = gap.both("blocks"), gap.run.manifest["device"]["sm_count"]
    if not blocks or gap.counted("sm_busy") or len(gap.slow["kernels"].splitlines()) > 1:
        return
    slow, fast = (min(count, sm_count) for count in blocks)
    if 0 < slow <= fast / CLEAR_RATIO and not gap.memory_is_saturated:
        figures = f"blocks for {{}} of {sm_count} SMs", str(slow), str(fast), Source.COMPILER
        yield Evidence(Cause.IDLE_SMS, *figures, most_us=gap.if_proportional_us(fast / slow))


def _waits(gap: Gap) -> Iterator[Evidence]:
    """Where the warps spend the extra time. That is only a symptom if another cause is known."""
    for counter, cause in WAITS.items():
        if shares := gap.counted(counter):
            slow, fast = shares[0] * gap.slow["time_us"], shares[1] * gap.fast["time_us"]
            if slow >= CLEAR_RATIO * fast and shares[0] >= _LEAST_WAIT:
                figures = "{} of a launch", duration(slow), duration(fast), Source.PROFILER
                yield Evidence(cause, *figures, slow - fast)


def _issue_us(gap: Gap, instructions: float) -> float:
    return instructions / _ISSUES_PER_CYCLE / gap.sm_cycles_per_us


def _divergence(gap: Gap) -> Iterator[Evidence]:
    lanes = gap.counted("active_lanes")
    if lanes and 0 < lanes[0] <= lanes[1] / CLEAR_RATIO:
        issued = gap.slow.get(f"{COUNTER_PREFIX}instructions") or 0
        cost_us = _issue_us(gap, issued * (1 - lanes[0] / lanes[1]))
        # Lanes that take turns also wait for memory in turn.
        costs = cost_us, gap.if_proportional_us(lanes[1] / lanes[0])
        figure = "active lanes {} of 32"
        yield Evidence(Cause.DIVERGENCE, figure, *as_text(lanes), Source.PROFILER, *costs)


def _instructions(gap: Gap) -> Iterator[Evidence]:
    counted = gap.counted("instructions")
    issued = counted or (_straight_line_issues(gap.slow), _straight_line_issues(gap.fast))
    if not issued[1] or not gap.is_bottleneck(issued[0] / _ISSUES_PER_CYCLE):
        return
    if issued[0] >= PROPORTIONAL_RATIO * issued[1]:
        figures = (
            "warp instructions {}",
            *as_text(issued),
            Source.PROFILER if counted else Source.COMPILER,
        )
        cost_us = _issue_us(gap, issued[0] - issued[1])
        yield Evidence(Cause.INSTRUCTIONS, *figures, cost_us, includes=[Cause.DIVERGENCE])


def _straight_line_issues(row: Row) -> float:
    """The instructions that all warps run, if the code has no branch. Otherwise 0: unknown."""
    if row["branches"] != 0 or len(row["code"].split()) > 1:
        return 0
    return row["instructions"] * warps(row)
