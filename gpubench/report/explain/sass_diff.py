"""The difference between two kernels' machine code, with that of their main loops first."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby

from gpubench.compile import sass
from gpubench.report.explain.mix import opcodes_and_loops

# A diff's cost grows with the square of this.
_MOST_INSTRUCTIONS = 1200
_MOST_LOOP_LINES, _MOST_OTHER_LINES = 600, 300
# So many added or removed instructions of one kind in a row are shown as one, with their number.
_LEAST_REPEATS = 4
# One more register or branch renumbers all those after it.
_NUMBERING = re.compile(r"\b(U?[RP]|S?B|L)\d+\b|\.reuse")
# The opcodes that do a loop's work: products on tensor cores, arithmetic and memory accesses.
_WORK = re.compile(r"\w*MMA|[FDH](FMA|ADD|MUL)2?|MUFU|LD(?!C)\w*|ST\w*|UTMA\w*|ATOM\w*|REDG?|TEX")


def sass_diff(before: str, after: str) -> list[str]:
    """The lines of a diff of two listings. Empty if only their register numbers differ."""
    old, new = sass.instructions(before), sass.instructions(after)
    if _without_numbers(old) == _without_numbers(new):
        return []
    old_loop, new_loop = _main_loop(before), _main_loop(after)
    if not (old_loop or new_loop):
        return _diff(old, new, _MOST_LOOP_LINES)
    # A kernel without a loop does its work in all of its code.
    old_loop, new_loop = old_loop or slice(0, len(old)), new_loop or slice(0, len(new))
    old_body, new_body = old[old_loop], new[new_loop]
    lines = [
        "@@ the main loop's arithmetic and memory accesses, in one turn @@",
        *_work_diff(old_body, new_body),
        "",
        f"@@ the main loop: {len(old_body):,} instructions before, {len(new_body):,} after @@",
        *(_diff(old_body, new_body, _MOST_LOOP_LINES) or ["@@ it is unchanged @@"]),
    ]
    del old[old_loop], new[new_loop]
    if rest := _diff(old, new, _MOST_OTHER_LINES):
        lines += ["", "@@ outside the main loop @@", *rest]
    return lines


def _main_loop(listing: str) -> slice | None:
    """The loop that is densest in work, of those with at least half as much as any other.

    If the code uses tensor cores, only their products count as work.
    """
    opcodes, loops = opcodes_and_loops(listing)
    is_work = [opcode.endswith("MMA") for opcode in opcodes]
    if not any(is_work):
        is_work = [bool(_WORK.fullmatch(opcode)) for opcode in opcodes]
    work = {(first, last): sum(is_work[first : last + 1]) for first, last in loops.items()}
    if not any(work.values()):
        return None
    least = max(work.values()) / 2
    busy = (loop for loop in work if work[loop] >= least)
    first, last = min(busy, key=lambda loop: (loop[1] - loop[0]) / work[loop])
    return slice(first, last + 1)


def _mnemonic(instruction: str) -> str:
    """Its opcode with the modifiers, such as `LDG.E.128`."""
    return next(word for word in instruction.split() if not word.startswith("@"))


def _work_diff(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """How many there are of each instruction that does work, such as `-  128  HMMA.16816`."""
    before, after = (
        Counter(name for name in map(_mnemonic, code) if _WORK.fullmatch(name.partition(".")[0]))
        for code in (old, new)
    )
    lines = []
    for name in sorted(before | after, key=lambda name: ("MMA" not in name, -before[name], name)):
        counts = {"-": before[name], "+": after[name]}
        if before[name] == after[name]:
            counts = {" ": before[name]}
        lines += [f"{sign}{number:5,}  {name}" for sign, number in counts.items() if number]
    return lines


def _without_numbers(code: Sequence[str]) -> list[str]:
    return [_NUMBERING.sub(r"\1", instruction) for instruction in code]


def _diff(old: Sequence[str], new: Sequence[str], most_lines: int) -> list[str]:
    was, now = (_without_numbers(code[:_MOST_INSTRUCTIONS]) for code in (old, new))
    # Matching lines that are common takes long, so in long code difflib matches the rare ones.
    matcher = SequenceMatcher(None, was, now, autojunk=len(new) > 400)
    lines = []
    for hunk in matcher.get_grouped_opcodes():
        lines.append(f"@@ instruction {hunk[0][1] + 1} before, {hunk[0][3] + 1} after @@")
        for kind, first, last, start, end in hunk:
            if kind == "equal":
                lines += [f" {line}" for line in new[start:end]]
            else:
                lines += _signed("-", old[first:last]) + _signed("+", new[start:end])
    if len(lines) > most_lines or max(len(old), len(new)) > _MOST_INSTRUCTIONS:
        lines[most_lines:] = ["@@ cut short: compiled/ has both listings whole @@"]
    return lines


def _signed(sign: str, code: Sequence[str]) -> list[str]:
    lines = []
    for _, group in groupby(code, _mnemonic):
        alike = [sign + instruction for instruction in group]
        if len(alike) >= _LEAST_REPEATS:
            alike = [f"{alike[0]}   (and {len(alike) - 1:,} more like it)"]
        lines += alike
    return lines
