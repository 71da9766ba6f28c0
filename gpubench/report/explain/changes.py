"""What differs in the machine between a variant and its parent, for the page."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from gpubench.compile import sass
from gpubench.report.explain.gap import profiled
from gpubench.report.explain.lines import Annotated, Place, annotated
from gpubench.report.explain.why import Step
from gpubench.report.words import amount, percent
from gpubench.store.columns import COUNTER_PREFIX
from gpubench.store.run import Run, source_lines

_FACTS = {
    "registers": "registers a thread",
    "spill_bytes": "spilled bytes",
    "stack_bytes": "stack bytes",
    "shared_bytes": "shared bytes a block",
    "occupancy": "occupancy allowed",
    "blocks": "blocks",
    "block_threads": "threads a block",
    "instructions": "instructions",
    "global_loads": "global loads",
    "load_width_bytes": "widest load, bytes",
    "loads_in_flight": "loads in flight",
    "global_stores": "global stores",
    "shared_accesses": "shared accesses",
    "local_accesses": "local accesses",
    "atomics": "atomics",
    "barriers": "barriers",
    "branches": "branches",
    "special_reads": "special-register reads",
}
# A reader looks for these, so they are shown even when they are equal.
_ALWAYS = ("registers", "spill_bytes", "occupancy", "instructions", "load_width_bytes")
_MOST_OPCODES = 10
# A diff's cost grows with the square of this.
_MOST_INSTRUCTIONS = 1200
_MOST_DIFF_LINES = 600
# One more register or branch renumbers all those after it.
_NUMBERING = re.compile(r"\b(U?[RP]|S?B|L)\d+\b|\.reuse")

# What was measured, the parent's figure and the child's.
Contrast = tuple[str, str, str]


@dataclass(frozen=True)
class Changes:
    compiled: list[Contrast]
    counted: list[Contrast]
    opcodes: list[Contrast]
    # None if either listing is missing.
    diff: list[str] | None
    # For each of the two that has source lines: its variant, those, and the ones that causes name.
    sources: list[tuple[str, list[Annotated], set[Place]]]


def changes(run: Run, step: Step) -> Changes:
    compiled = [(key, _change(step, key, title)) for key, title in _FACTS.items()]
    both = profiled(step.parent) and profiled(step.child)
    counters = [name for name in step.child if both and name.startswith(COUNTER_PREFIX)]
    counted = [_change(step, n, n.removeprefix(COUNTER_PREFIX).replace("_", " ")) for n in counters]
    before, after = run.sass(step.parent), run.sass(step.child)
    blamed = {place for reason in step.reasons for place in reason.lines}
    slow = step.parent if any(reason.improved for reason in step.reasons) else step.child
    marked = [(row, blamed if row is slow else set()) for row in (step.parent, step.child)]
    return Changes(
        [c for key, c in compiled if c[1] != c[2] or (key in _ALWAYS and c[1])],
        [c for c in counted if c[1] != c[2]],
        _mix(before, after) if before and after else [],
        _diff(before, after) if before and after else None,
        [
            (row["variant"], annotated(lines, marks), marks)
            for row, marks in marked
            if (lines := source_lines(run, row))
        ],
    )


def _change(step: Step, key: str, title: str) -> Contrast:
    write = percent if key.endswith(("occupancy", "efficiency")) else amount
    before, after = (
        "" if row[key] is None else write(row[key]) for row in (step.parent, step.child)
    )
    return title, before, after


def _mix(before: str, after: str) -> list[Contrast]:
    old, new = sass.opcodes(before), sass.opcodes(after)
    moved = ((old - new) + (new - old)).most_common(_MOST_OPCODES)
    return [(opcode, f"{old[opcode]:,}", f"{new[opcode]:,}") for opcode, _ in moved]


def _diff(before: str, after: str) -> list[str]:
    old, new = sass.instructions(before), sass.instructions(after)
    was, now = ([_NUMBERING.sub(r"\1", line) for line in code] for code in (old, new))
    if was == now:
        return []
    # Matching lines that are common takes long, so in long code difflib matches the rare ones.
    matcher = SequenceMatcher(
        None, was[:_MOST_INSTRUCTIONS], now[:_MOST_INSTRUCTIONS], autojunk=len(new) > 400
    )
    lines = []
    for hunk in matcher.get_grouped_opcodes():
        lines.append(f"@@ instruction {hunk[0][1] + 1} before, {hunk[0][3] + 1} after @@")
        for kind, first, last, start, end in hunk:
            if kind != "equal":
                lines += [f"-{line}" for line in old[first:last]]
            lines += [(" " if kind == "equal" else "+") + line for line in new[start:end]]
    if len(lines) > _MOST_DIFF_LINES or max(len(old), len(new)) > _MOST_INSTRUCTIONS:
        lines[_MOST_DIFF_LINES:] = ["@@ cut short: compiled/ has both listings whole @@"]
    return lines
