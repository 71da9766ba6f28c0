"""Points a cause at the source lines where the profiler counted it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpubench.devices.cuda.profiler import STALLS
from gpubench.report.explain.causes import WAITS
from gpubench.report.explain.gap import Evidence
from gpubench.report.explain.memory import OPCODES
from gpubench.report.words import listing
from gpubench.store.lines import STALL_PREFIX, Line

_MEMORY_STALL = f"{STALL_PREFIX}long_scoreboard"
# The count that shows where each cause arises, and on which opcodes if not on all.
_TRACES: dict[str, tuple[str | tuple[str, ...], Collection[str]]] = {
    "uncoalesced loads": ("wasted_sectors", OPCODES["global load"]),
    "uncoalesced stores": ("wasted_sectors", OPCODES["global store"]),
    "bank conflicts": ("conflicts", ()),
    "register spills": ("instructions", OPCODES["local"]),
    "local memory": ("instructions", OPCODES["local"]),
    "atomic contention": ("instructions", ("ATOM", "ATOMG", "RED", "REDG")),
    "divergence": ("idle_lanes", ()),
    "more memory traffic": ("sectors", ()),
    "more instructions": ("instructions", ()),
    "narrow loads": ("instructions", OPCODES["global load"]),
    "few loads in flight": (_MEMORY_STALL, ()),
    "low occupancy": (STALL_PREFIX, ()),
    "more L2 traffic": ("sectors", ()),
    "more on-chip accesses": ("instructions", [name for own in OPCODES.values() for name in own]),
    **{WAITS[it]: (tuple(STALL_PREFIX + name for name in STALLS[it]), ()) for it in WAITS},
}
# Nsight Compute's reasons for a stall. Any other keeps its own name.
_STALL_WORDS = {
    "long_scoreboard": "global memory",
    "lg_throttle": "memory queue",
    "short_scoreboard": "shared memory or special unit",
    "mio_throttle": "shared-memory queue",
    "math_pipe_throttle": "arithmetic unit",
    "wait": "last result",
    "not_selected": "its turn",
    "drain": "its stores",
    "imc_miss": "constant cache",
    "no_instructions": "instruction cache",
    "branch_resolving": "branch",
}
_LEAST_SHARE = 0.1
_MOST_BLAMED = 3
_MOST_SHOWN = 200

Place = tuple[str, int]


@dataclass(frozen=True)
class Annotated:
    line: Line
    # Of all the row's stalls.
    share: float
    waits_for: str
    # Whether lines are left out before it, or it begins a file.
    is_first: bool


def blamed(lines: Sequence[Line], evidence: Evidence) -> tuple[Place, ...]:
    if evidence.cause not in _TRACES:
        return ()
    name, opcodes = _TRACES[evidence.cause]
    totals = Counter(
        {(it.file, it.number): it.total(name, evidence.opcodes or opcodes) for it in lines}
    )
    least = max(1, _LEAST_SHARE * totals.total())
    largest = totals.most_common(_MOST_BLAMED)
    return tuple(sorted(place for place, count in largest if place[0] and count >= least))


def worded(places: Sequence[Place]) -> str:
    """Such as `kernels.cu:12 and 14`."""
    befores = ["", *(file for file, _ in places)]
    return listing(
        f"{file}:" * (file != before) + str(number)
        for (file, number), before in zip(places, befores, strict=False)
    )


def annotated(lines: Sequence[Line], kept: Collection[Place]) -> list[Annotated]:
    """Of a long source, the lines with the most stalls, and those that are to be kept."""
    stalls = {(it.file, it.number): it.total(STALL_PREFIX) for it in lines}
    shown = {*sorted(stalls, key=lambda place: -stalls[place])[:_MOST_SHOWN], *kept}
    total = sum(stalls.values()) or 1
    return [
        Annotated(
            line,
            stalls[line.file, line.number] / total,
            _main_stall(line),
            (line.file, line.number - 1) not in shown,
        )
        for line in sorted(lines, key=lambda line: not line.file)
        if (line.file, line.number) in shown
    ]


def _main_stall(line: Line) -> str:
    names = {name for it in line.counts.values() for name in it if name.startswith(STALL_PREFIX)}
    main = max(sorted(names), key=line.total, default="").removeprefix(STALL_PREFIX)
    return _STALL_WORDS.get(main, main.replace("_", " "))
