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
# The worker launches this kernel before each row's. Its grid gives the row's number, or "mark".
_MARKER = "gpubench_empty"

# These give a metric's name, as in `_L1("sectors", "global", "ld")`.
_L1 = "l1tex__t_{}_pipe_lsu_mem_{}_op_{}.sum".format
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum".format
_SHARED = "smsp__inst_executed_op_shared_{}.sum".format
_USED = "smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.pct".format
_INSTRUCTIONS = "smsp__inst_executed.sum"
_ATOMIC_CYCLES = "lts__d_atomic_input_cycles_active"
_DURATION = "gpu__time_duration.sum"

# Our counters that are the sum of some metrics, over all of a row's kernels.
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
# Those that are the sum of the first metric, divided by the sum of the second.
_RATIOS = {
    "sectors_per_load": (_L1("sectors", "global", "ld"), _L1("requests", "global", "ld")),
    "sectors_per_store": (_L1("sectors", "global", "st"), _L1("requests", "global", "st")),
    "conflicts_per_shared_load": (_CONFLICTS("ld"), _SHARED("ld")),
    "conflicts_per_shared_store": (_CONFLICTS("st"), _SHARED("st")),
    "active_lanes": ("smsp__thread_inst_executed.sum", _INSTRUCTIONS),
    "atomic_hotspot": (f"{_ATOMIC_CYCLES}.max", f"{_ATOMIC_CYCLES}.avg"),
    "sm_busy": ("sm__cycles_active.sum", "sm__cycles_elapsed.sum"),
}
# Those that are the mean of the first metric, weighted by the second.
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

# Our counts for each instruction: the first metric, minus the second if there is one.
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
    """What the profiler counted for one row. It is empty if the row launched no kernel."""

    counters: dict[str, float]
    # By the kernel's symbol.
    by_instruction: dict[str, Counts]


def command(program: Path, log: Path) -> list[str]:
    """The words to put before a command, to run it under the profiler."""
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
    """Each row's profile, by its mark. Rows on which the profiler failed are left out."""
    kernels: dict[int, list[dict[str, float]]] = {}
    counts: dict[int, dict[str, Counts]] = {}
    mark = None
    for row in _rows(log):
        if (symbol := row["Kernel Name"]).startswith(_MARKER):
            mark = int(row["Grid Size"].strip("()").split(",")[0]) - 1
            kernels[mark], counts[mark] = [], {}
        elif symbol and mark is not None:
            metrics = {name: _number(name, row.get(name, "")) for name in _METRICS}
            kernels[mark].append(metrics | _stall_shares(row))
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
    """The counts for each instruction of one launch."""

    def by_address(metric: str) -> Counter[int]:
        """Reads a cell such as `7 (0x7f00: 3; 0x7f10: 4)`."""
        pairs = re.findall(r"(0x[0-9a-f]+|\d+): ([\d,]+)", row.get(metric, ""))
        return Counter({int(address, 0): int(value.replace(",", "")) for address, value in pairs})

    counts = {
        name: by_address(total) - by_address(ideal)
        for name, (total, ideal) in _BY_INSTRUCTION.items()
    }
    lanes = Counter({address: 32 * count for address, count in counts["instructions"].items()})
    if busy_lanes := by_address("thread_inst_executed"):
        counts["idle_lanes"] = lanes - busy_lanes
    for reason in _stall_reasons(row):
        counts[f"stall_{reason}"] = by_address(_SAMPLED + reason)
    # A kernel's first instruction always runs.
    start = min(counts["instructions"], default=0)
    return Counter(
        {
            (address - start, name): count
            for name, addresses in counts.items()
            for address, count in addresses.items()
            if count > 0
        }
    )


def _stall_reasons(row: Mapping[str, str]) -> list[str]:
    return [match[1] for match in map(_STALL.fullmatch, row) if match]


def _stall_shares(row: Mapping[str, str]) -> dict[str, float]:
    """For each group of `STALLS`, its share of the warps that were sampled in one launch."""
    samples = {
        reason: _number(reason, row.get(_SAMPLED + reason) or "0")
        for reason in (*_stall_reasons(row), "selected")
    }
    total = sum(samples.values()) or math.nan
    return {
        group: sum(samples.get(reason, 0) for reason in reasons) / total
        for group, reasons in STALLS.items()
    }


def _number(metric: str, text: str) -> float:
    """A cell's value, with a percentage as a share of 1. NaN if the cell holds no number."""
    try:
        return float(text.partition(" ")[0].replace(",", "")) / (100 if ".pct" in metric else 1)
    except ValueError:
        return math.nan


def _combined(launches: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """A row's counters, from the metrics of each of its launches."""

    def total(*factors: str) -> float:
        """The product of these metrics, summed over the launches."""
        return sum(math.prod(launch[name] for name in factors) for launch in launches)

    def divided(amount: float, base: str) -> float:
        return amount / total(base) if total(base) else math.nan

    return {
        "kernels": len(launches),
        **{name: sum(map(total, metrics)) for name, metrics in _SUMS.items()},
        **{name: divided(total(top), base) for name, (top, base) in _RATIOS.items()},
        **{name: divided(total(value, base), base) for name, (value, base) in _MEANS.items()},
        **{name: divided(total(name, _DURATION), _DURATION) for name in STALLS},
    }
