"""Adds up what the profiler counted on each instruction, by source line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from gpubench.compile.lines import Origin, origins, python_files
from gpubench.compile.ptx import stable_symbol
from gpubench.compile.source.program import Sources
from gpubench.devices.cuda.profiler import Counts
from gpubench.model import Kernel
from gpubench.store.lines import Line

# Up to so many lines without instructions are kept between two that have some.
_MOST_BETWEEN = 8


def source_lines(
    counted: Mapping[str, Counts],
    kernels: Sequence[Kernel],
    annotate: Callable[[Kernel], Path | None],
) -> list[Line]:
    """`counted` is by symbol. `annotate` builds a kernel again, with line information."""
    texts: dict[str, list[str]] = {"": [""]}
    totals: dict[tuple[str, int], dict[str, Counter[str]]] = defaultdict(dict)
    for symbol, counts in counted.items():
        own = {
            kernel.cubin: kernel
            for kernel in kernels
            if stable_symbol(kernel.symbol) == stable_symbol(symbol)
        }
        places: dict[int, Origin] = {}
        # Two builds of one kernel cannot be told apart in the profiler's table.
        for kernel in own.values() if len(own) == 1 else ():
            files = python_files(kernel)
            if cubin := kernel.cubin if files else annotate(kernel):
                files = files or Sources(kernel.build).files
                places = origins(kernel, cubin, files)
                texts |= {file.name: file.text.split("\n") for file in files}
        # Code outside the kernel, such as printf's, leaves its first address in doubt.
        if any(offset not in places for offset, name in counts if name == "instructions"):
            places = {}
        for (offset, name), count in counts.items():
            opcode, file, number = places.get(offset, Origin(""))
            totals[file, number].setdefault(opcode, Counter())[name] += count
    lines = [
        Line(
            file,
            number,
            "".join(texts[file][number - 1 : number]).rstrip(),
            {opcode: dict(counts) for opcode, counts in totals.get((file, number), {}).items()},
        )
        for file, number in _with_context(sorted(totals))
    ]
    return lines if any(line.file for line in lines) else []


def _with_context(places: Sequence[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    yield from places[:1]
    for (before, last), (file, number) in pairwise(places):
        is_near = file == before and number - last <= _MOST_BETWEEN + 1
        yield from ((file, each) for each in range(last + 1 if is_near else number, number + 1))
