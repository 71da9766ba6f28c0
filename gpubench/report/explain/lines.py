"""Points a cause at the source lines where the profiler counted it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpubench.devices.cuda.profiler import STALLS
from gpubench.report.explain.cause import WAITS, Cause
from gpubench.report.explain.gap import Evidence
from gpubench.report.explain.memory_rules import OPCODES
from gpubench.report.explain.statements import Place, SourceFiles
from gpubench.report.words import listing
from gpubench.store.lines import STALL_PREFIX, Line

_ALL_ACCESSES = [opcode for opcodes in OPCODES.values() for opcode in opcodes]
# The count that shows where each cause arises, and on which opcodes if not on all.
_TRACES: dict[Cause, tuple[str | tuple[str, ...], Collection[str]]] = {
    Cause.UNCOALESCED_LOADS: ("wasted_sectors", OPCODES["global load"]),
    Cause.UNCOALESCED_STORES: ("wasted_sectors", OPCODES["global store"]),
    Cause.BANK_CONFLICTS: ("conflicts", ()),
    Cause.REGISTER_SPILLS: ("instructions", OPCODES["local"]),
    Cause.LOCAL_MEMORY: ("instructions", OPCODES["local"]),
    Cause.ATOMIC_CONTENTION: ("instructions", ("ATOM", "ATOMG", "RED", "REDG")),
    Cause.DIVERGENCE: ("idle_lanes", ()),
    Cause.MEMORY_TRAFFIC: ("sectors", ()),
    Cause.INSTRUCTIONS: ("instructions", ()),
    Cause.NARROW_LOADS: ("instructions", OPCODES["global load"]),
    Cause.FEW_LOADS_IN_FLIGHT: (f"{STALL_PREFIX}long_scoreboard", ()),
    Cause.LOW_OCCUPANCY: (STALL_PREFIX, ()),
    Cause.L2_TRAFFIC: ("sectors", ()),
    Cause.ON_CHIP_ACCESSES: ("instructions", _ALL_ACCESSES),
    Cause.NO_TENSOR_CORES: ("instructions", ("FFMA", "DFMA", "HFMA2")),
    Cause.WARP_PRODUCTS: ("instructions", ("HMMA", "IMMA", "QMMA")),
    **{
        cause: (tuple(STALL_PREFIX + stall for stall in STALLS[counter]), ())
        for counter, cause in WAITS.items()
    },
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


@dataclass(frozen=True)
class Blame:
    """Where a cause arises, in the slower row's source."""

    lines: tuple[Place, ...] = ()
    # The lines that call those of them that are inline assembly.
    calls: tuple[Place, ...] = ()
    # Every line of all their statements.
    marked: frozenset[Place] = frozenset()

    def __str__(self) -> str:
        calls = f", called from {_worded(self.calls)}" if self.calls else ""
        return _worded(self.lines) + calls


@dataclass(frozen=True)
class ShownLine:
    line: Line
    # Of all the row's stalls.
    share: float
    waits_for: str
    is_marked: bool
    # Whether lines are left out before it, or it begins a file.
    is_first: bool


def blame(lines: Sequence[Line], files: SourceFiles, evidence: Evidence) -> Blame:
    """The few lines on which most of the cause was counted."""
    if evidence.cause not in _TRACES:
        return Blame()
    name, opcodes = _TRACES[evidence.cause]
    totals = Counter(
        {(line.file, line.number): line.total(name, evidence.opcodes or opcodes) for line in lines}
    )
    least = max(1, _LEAST_SHARE * totals.total())
    blamed, calls = set(), set()
    for place, count in totals.most_common(_MOST_BLAMED):
        if not place[0] or count < least:
            continue
        if files.is_assembly(place):
            # The compiler gives its instructions the line of its last operand.
            blamed.add(files.statement(place)[0])
            calls.update(files.calls(place))
        else:
            blamed.add(place)
    marked = frozenset(line for place in blamed | calls for line in files.statement(place))
    return Blame(tuple(sorted(blamed)), tuple(sorted(calls)), marked)


def _worded(places: Sequence[Place]) -> str:
    """Such as `kernels.cu:12 and 14`."""
    words, last_file = [], ""
    for file, number in places:
        words.append(str(number) if file == last_file else f"{file}:{number}")
        last_file = file
    return listing(words)


def shown_lines(
    lines: Sequence[Line], files: SourceFiles, marked: Collection[Place]
) -> list[ShownLine]:
    """The marked lines and those with the most stalls, each with the rest of its statement."""
    profiled = {(line.file, line.number): line for line in lines}
    stalls = {place: line.total(STALL_PREFIX) for place, line in profiled.items()}
    busiest = sorted(stalls, key=lambda place: -stalls[place])[:_MOST_SHOWN]
    places = {*marked, *(each for place in busiest for each in files.statement(place))}
    total = sum(stalls.values()) or 1
    shown = []
    # What belongs to no file comes last.
    for place in sorted(places, key=lambda place: (not place[0], place)):
        file, number = place
        line = profiled.get(place) or Line(file, number, files.text(place), {})
        share, is_first = stalls.get(place, 0) / total, (file, number - 1) not in places
        shown.append(ShownLine(line, share, _main_stall(line), place in marked, is_first))
    return shown


def _main_stall(line: Line) -> str:
    names = {name for counts in line.counts.values() for name in counts}
    stalls = sorted(name for name in names if name.startswith(STALL_PREFIX))
    main = max(stalls, key=line.total, default="").removeprefix(STALL_PREFIX)
    return _STALL_WORDS.get(main, main.replace("_", " "))
