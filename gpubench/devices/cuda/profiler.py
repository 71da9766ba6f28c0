"""How to run Nsight Compute, and what its metrics say of each kernel and each instruction."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from gpubench.findings.nvidia_tools import ToolComplaint

BACKEND = "gpubench.devices.cuda.observed:ProfiledDevice"
_REMEDIES = {
    "ERR_NVGPUCTRPERM": (
        "Run as root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0. Under "
        "WSL2, allow GPU performance counters in the NVIDIA Control Panel's developer settings."
    ),
    "resource was unavailable": "Stop whatever else reads the counters, such as DCGM.",
    "memory": "Try a smaller size, or free the card's memory.",
    "": "Check that `ncu` can profile a program on this card.",
}
# It notes in every run that the clocks are not fixed.
_WARNING = r"==WARNING== *(?! |Note:)(.*)"
_MARKER = "gpubench_empty"

_L1 = "l1tex__t_{}_pipe_lsu_mem_{}_op_{}.sum".format
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum".format
_SHARED = "smsp__inst_executed_op_shared_{}.sum".format
_USED = "smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.pct".format
_INSTRUCTIONS = "smsp__inst_executed.sum"
_ATOMIC_CYCLES = "lts__d_atomic_input_cycles_active"
_DURATION = "gpu__time_duration.sum"

# Over a variant's kernels: the sum of these metrics,
_SUMS = {
    "local_sectors": (_L1("sectors", "local", "ld"), _L1("sectors", "local", "st")),
    "instructions": (_INSTRUCTIONS,),
    "global_load_requests": (_L1("requests", "global", "ld"),),
    "global_store_requests": (_L1("requests", "global", "st"),),
    "shared_load_requests": (_SHARED("ld"),),
    "shared_store_requests": (_SHARED("st"),),
    "atomic_requests": (_L1("requests", "global", "atom"), _L1("requests", "global", "red")),
    # The names of its two halves differ from chip to chip.
    "dram_bytes": ("dram__bytes.sum",),
    "l2_sectors": ("lts__t_sectors_srcunit_tex.sum",),
    "l1_cycles": ("l1tex__data_pipe_lsu_wavefronts.sum",),
    "shared_atomic_cycles": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",),
    "busiest_atomic_cycles": (f"{_ATOMIC_CYCLES}.max",),
    "kernel_ns": (_DURATION,),
}
# the sum of the first over the sum of the second,
_RATIOS = {
    "sectors_per_load": (_L1("sectors", "global", "ld"), _L1("requests", "global", "ld")),
    "sectors_per_store": (_L1("sectors", "global", "st"), _L1("requests", "global", "st")),
    "conflicts_per_shared_load": (_CONFLICTS("ld"), _SHARED("ld")),
    "conflicts_per_shared_store": (_CONFLICTS("st"), _SHARED("st")),
    "active_lanes": ("smsp__thread_inst_executed.sum", _INSTRUCTIONS),
    "atomic_hotspot": (f"{_ATOMIC_CYCLES}.max", f"{_ATOMIC_CYCLES}.avg"),
    "sm_busy": ("sm__cycles_active.sum", "sm__cycles_elapsed.sum"),
}
# and the mean of the first, weighted by the second.
_MEANS = {
    "load_efficiency": (_USED("ld"), _L1("sectors", "global", "ld")),
    "store_efficiency": (_USED("st"), _L1("sectors", "global", "st")),
    "achieved_occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active", _DURATION),
    "memory_stall": (
        "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio",
        _INSTRUCTIONS,
    ),
}
_METRICS = sorted({name for names in (_SUMS | _RATIOS | _MEANS).values() for name in names})
# The share of the sampled warps that were stalled for these reasons.
STALLS = {
    "wait_memory": ("long_scoreboard", "lg_throttle", "tex_throttle", "drain"),
    "wait_barrier": ("barrier", "membar", "sleeping"),
    "wait_shared": ("short_scoreboard", "mio_throttle"),
    "wait_arithmetic": ("math_pipe_throttle", "wait", "gmma"),
    "wait_code": ("no_instructions", "branch_resolving"),
}
_SAMPLED = "smsp__pcsamp_warps_issue_stalled_"

# For each instruction: the first of these metrics, less the second.
_BY_INSTRUCTION = {
    "instructions": ("inst_executed", ""),
    "sectors": ("memory_l2_theoretical_sectors_global", ""),
    "wasted_sectors": (
        "memory_l2_theoretical_sectors_global",
        "memory_l2_theoretical_sectors_global_ideal",
    ),
    "conflicts": ("memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"),
}
# A warp that was selected did not stall, and the samples that are "not issued" are in the rest too.
_STALL = re.compile(rf"{_SAMPLED}(?!selected$)(\w+)(?<!_not_issued)")

# By an instruction's offset in its kernel, and the name of the count.
Counts = Counter[tuple[int, str]]


@dataclass(frozen=True)
class Profile:
    """Both are empty if no kernel was launched."""

    counters: dict[str, float]
    # By the kernel's symbol.
    by_instruction: dict[str, Counts]


def command(program: Path, log: Path) -> list[str]:
    return [
        # ncu writes its numbers in the locale's style.
        *("env", "LC_ALL=C", str(program), "--clock-control", "none"),
        *("--profile-from-start", "off"),
        *("--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log)),
        *("--section", "SourceCounters", "--print-metric-instances", "details"),
        *("--print-kernel-base", "mangled"),
        # One pattern matches those that the chip has. In a list, a name that it lacks may fail all.
        *("--metrics", f"regex:^({'|'.join(map(re.escape, _METRICS))})$"),
    ]


def complaint(log: str) -> ToolComplaint | None:
    """The first thing that went wrong with the profiler, if any did, with the remedy."""
    said = re.search(r"==ERROR== *(.*)", log) or re.search(_WARNING, log)
    if not said:
        return None
    remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign.lower() in said[1].lower())
    return ToolComplaint("Nsight Compute", said[1], remedy)


def profiles(log: str) -> dict[int, Profile]:
    """By mark. A mark is left out if the profiler failed on any of its kernels."""
    kernels: dict[int, list[dict[str, float]]] = {}
    counts: dict[int, dict[str, Counts]] = {}
    mark = None
    for row in _rows(log):
        if (symbol := row["Kernel Name"]).startswith(_MARKER):
            mark = int(row["Grid Size"].strip("()").split(",")[0]) - 1
            kernels[mark], counts[mark] = [], {}
        elif symbol and mark is not None:
            metrics = {name: _number(name, row.get(name, "")) for name in _METRICS}
            kernels[mark].append(metrics | _waits(row))
            counts[mark].setdefault(symbol, Counter()).update(_by_instruction(row))
    return {
        mark: Profile(_combined(launches) if launches else {}, counts[mark])
        for mark, launches in kernels.items()
        if not any(all(map(math.isnan, launch.values())) for launch in launches)
    }


def _rows(log: str) -> Iterator[dict[str, str]]:
    # The csv module refuses the long cells of a large kernel.
    import pandas as pd

    if table := "".join(re.findall(r'^".*"\n', log, re.MULTILINE)):
        frame = pd.read_csv(StringIO(table), dtype=object, na_filter=False)
        yield from (dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy())


def _by_instruction(row: Mapping[str, str]) -> Counts:
    def values(metric: str) -> Counter[int]:
        """From a cell such as `7 (0x7f00: 3; 0x7f10: 4)`."""
        pairs = re.findall(r"(0x[0-9a-f]+|\d+): ([\d,]+)", row.get(metric, ""))
        return Counter({int(address, 0): int(value.replace(",", "")) for address, value in pairs})

    found = {name: values(all_) - values(less) for name, (all_, less) in _BY_INSTRUCTION.items()}
    lanes = Counter({address: 32 * count for address, count in found["instructions"].items()})
    if busy_lanes := values("thread_inst_executed"):
        found["idle_lanes"] = lanes - busy_lanes
    found |= {f"stall_{it[1]}": +values(it[0]) for it in map(_STALL.fullmatch, row) if it}
    # A kernel's first instruction always runs.
    start = min(found["instructions"], default=0)
    return Counter({(at - start, name): n for name, it in found.items() for at, n in it.items()})


def _waits(row: Mapping[str, str]) -> dict[str, float]:
    reasons = [it[1] for it in map(_STALL.fullmatch, row) if it]
    samples = {it: _number(it, row.get(_SAMPLED + it) or "0") for it in (*reasons, "selected")}
    total = sum(samples.values()) or math.nan
    return {name: sum(samples.get(it, 0) for it in own) / total for name, own in STALLS.items()}


def _number(metric: str, text: str) -> float:
    try:
        return float(text.partition(" ")[0].replace(",", "")) / (100 if ".pct" in metric else 1)
    except ValueError:
        return math.nan


def _combined(launches: Sequence[Mapping[str, float]]) -> dict[str, float]:
    def total(*factors: str) -> float:
        return sum(math.prod(launch[name] for name in factors) for launch in launches)

    def over(amount: float, base: str) -> float:
        return amount / total(base) if total(base) else math.nan

    return {
        "kernels": len(launches),
        **{name: sum(map(total, metrics)) for name, metrics in _SUMS.items()},
        **{name: over(total(top), base) for name, (top, base) in _RATIOS.items()},
        **{name: over(total(value, base), base) for name, (value, base) in _MEANS.items()},
        **{name: over(total(name, _DURATION), _DURATION) for name in STALLS},
    }
