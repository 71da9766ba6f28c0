"""Adds up what the profiler counted on each instruction, by source line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from gpubench.compile.lines import Origin, origins, python_files
from gpubench.compile.source.program import Sources
from gpubench.compile.symbols import stable_symbol
from gpubench.devices.cuda.profiler import Counts
from gpubench.model import Kernel
from gpubench.store.lines import Line

# Up to so many lines without instructions are kept between two that have some.
_MOST_BETWEEN = 8

# A file's name, and a line's number. Both are empty for what belongs to no line of the sources.
_LineKey = tuple[str, int]
# Builds a kernel again with line information, and returns that cubin.
WithLineInfo = Callable[[Kernel], Path | None]


def source_lines(
    counts_by_symbol: Mapping[str, Counts], kernels: Sequence[Kernel], with_line_info: WithLineInfo
) -> list[Line]:
    """The counted lines and the few between them, or nothing if no count can be traced."""
    texts: dict[str, list[str]] = {}
    # By line, then by opcode.
    totals: dict[_LineKey, dict[str, Counter[str]]] = defaultdict(dict)
    for symbol, counts in counts_by_symbol.items():
        by_offset: dict[int, Origin] = {}
        if kernel := _only_kernel_named(symbol, kernels):
            by_offset, own_texts = _origins_and_texts(kernel, with_line_info)
            texts |= own_texts
        # Code outside the kernel, such as printf's, leaves its first address in doubt.
        if any(offset not in by_offset for offset, name in counts if name == "instructions"):
            by_offset = {}
        for (offset, name), count in counts.items():
            opcode, file, number = by_offset.get(offset, Origin(""))
            totals[file, number].setdefault(opcode, Counter())[name] += count
    lines = []
    for file, number in _with_lines_between(sorted(totals)):
        text = "".join(texts.get(file, [])[number - 1 : number]).rstrip()
        by_opcode = {opcode: dict(own) for opcode, own in totals.get((file, number), {}).items()}
        lines.append(Line(file, number, text, by_opcode))
    return lines if any(line.file for line in lines) else []


def _only_kernel_named(symbol: str, kernels: Sequence[Kernel]) -> Kernel | None:
    """None also for two builds of one kernel, which the profiler's table cannot tell apart."""
    named = [kernel for kernel in kernels if stable_symbol(kernel.symbol) == stable_symbol(symbol)]
    return named[0] if len({kernel.cubin for kernel in named}) == 1 else None


def _origins_and_texts(
    kernel: Kernel, with_line_info: WithLineInfo
) -> tuple[dict[int, Origin], dict[str, list[str]]]:
    """Where each instruction comes from, by its offset, and the lines of each source file."""
    files = python_files(kernel)
    # Triton's kernels have line information already.
    cubin = kernel.cubin if files else with_line_info(kernel)
    if cubin is None:
        return {}, {}
    files = files or Sources(kernel.build).files
    return origins(kernel, cubin, files), {file.name: file.text.split("\n") for file in files}


def _with_lines_between(keys: Sequence[_LineKey]) -> Iterator[_LineKey]:
    yield from keys[:1]
    for (last_file, last_number), (file, number) in pairwise(keys):
        if file == last_file and number - last_number <= _MOST_BETWEEN + 1:
            yield from ((file, between) for between in range(last_number + 1, number))
        yield file, number
