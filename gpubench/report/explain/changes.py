"""What differs in the machine between a variant and its parent, for the page."""

from dataclasses import dataclass
from typing import NamedTuple

from gpubench.compile import sass
from gpubench.model import Row
from gpubench.report.explain.gap import is_profiled
from gpubench.report.explain.lines import ShownLine, shown_lines
from gpubench.report.explain.sass_diff import sass_diff
from gpubench.report.explain.statements import SourceFiles
from gpubench.report.explain.why import Step
from gpubench.report.words import amount, percent
from gpubench.store.columns import COUNTER_PREFIX, column
from gpubench.store.run import Run, source_lines

_COMPILED_COLUMNS = (
    *("registers", "spill_bytes", "stack_bytes", "shared_bytes", "occupancy", "blocks"),
    *("block_threads", "instructions", "global_loads", "load_width_bytes", "loads_in_flight"),
    *("global_stores", "shared_accesses", "local_accesses", "atomics", "barriers", "branches"),
    "special_reads",
)
# A reader looks for these, so they are shown even when they are equal.
_ALWAYS_SHOWN = ("registers", "spill_bytes", "occupancy", "instructions", "load_width_bytes")
_MOST_OPCODES = 10


class ChangedFigure(NamedTuple):
    title: str
    # The parent's figure and the child's. Empty where there is none.
    before: str
    after: str


@dataclass(frozen=True)
class Changes:
    compiled: list[ChangedFigure]
    counted: list[ChangedFigure]
    opcodes: list[ChangedFigure]
    # Empty if the listings are alike, or if one is missing.
    diff: list[str]
    # Those of the two rows that have no listing.
    unlisted: list[Row]
    # The source lines of each of the two that has any, by variant.
    sources: dict[str, list[ShownLine]]


def changes(run: Run, step: Step) -> Changes:
    compiled = {name: _change(step, name) for name in _COMPILED_COLUMNS}
    counted = []
    if is_profiled(step.parent) and is_profiled(step.child):
        counted = [_change(step, name) for name in step.child if name.startswith(COUNTER_PREFIX)]
    before, after = run.sass(step.parent), run.sass(step.child)
    return Changes(
        [
            change
            for name, change in compiled.items()
            if change.before != change.after or (name in _ALWAYS_SHOWN and change.before)
        ],
        [change for change in counted if change.before != change.after],
        _opcode_changes(before, after) if before and after else [],
        sass_diff(before, after) if before and after else [],
        [row for row, listing in ((step.parent, before), (step.child, after)) if not listing],
        _sources(run, step),
    )


def _change(step: Step, name: str) -> ChangedFigure:
    return ChangedFigure(
        column(name).heading, _figure(step.parent, name), _figure(step.child, name)
    )


def _figure(row: Row, name: str) -> str:
    # The profiler does not see which bytes an asynchronous copy uses, and reports none.
    if row[name] is None or (name.endswith("_efficiency") and row[name] < 1 / 32):
        return ""
    return percent(row[name]) if column(name).is_share else amount(row[name])


def _opcode_changes(before: str, after: str) -> list[ChangedFigure]:
    old, new = sass.opcodes(before), sass.opcodes(after)
    moved = ((old - new) + (new - old)).most_common(_MOST_OPCODES)
    return [ChangedFigure(opcode, f"{old[opcode]:,}", f"{new[opcode]:,}") for opcode, _ in moved]


def _sources(run: Run, step: Step) -> dict[str, list[ShownLine]]:
    marked = {place for reason in step.reasons for place in reason.blame.marked}
    slower = step.parent if any(reason.improved for reason in step.reasons) else step.child
    return {
        row["variant"]: shown_lines(lines, SourceFiles(run, lines), marked if row is slower else ())
        for row in (step.parent, step.child)
        if (lines := source_lines(run, row))
    }
