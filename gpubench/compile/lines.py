"""Finds the source line of each instruction, in a second build that has line information."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gpubench.compile.nvdisasm import output_of
from gpubench.compile.source.includes import File
from gpubench.compile.symbols import stable_symbol
from gpubench.model import Kernel

# A source line; an instruction's offset and opcode; or the label that begins a function.
_ITEM = re.compile(
    r'^\s*//## File "(.*?)", line (\d+)|^\s*/\*([0-9a-f]{4,})\*/\s*(?:@\S+\s+)?(\w+)|^[^.\s]\S*:$',
    re.MULTILINE,
)
# So many instructions in a row must agree between two builds, and such stretches must cover this.
_STRETCH, _LEAST_MATCHED_SHARE = 8, 0.8


class Origin(NamedTuple):
    opcode: str
    # Empty for code that comes from no line of the user's, such as the slow path of a division.
    file: str = ""
    number: int = 0


def origins(kernel: Kernel, annotated: Path, files: Sequence[File]) -> dict[int, Origin]:
    """The source line of each instruction, by its offset in the kernel's code.

    `annotated` is a cubin with line information. ptxas may order a few instructions otherwise in
    a second build, and those get no line. If many differ, nothing is returned.
    """
    timed = _listed_origins(_listing(kernel, kernel.cubin), files)
    known = list(_listed_origins(_listing(kernel, annotated), files).values())
    offsets = list(timed)
    twins = _twins([each.opcode for each in timed.values()], [each.opcode for each in known])
    if len(twins) < _LEAST_MATCHED_SHARE * len(timed):
        return {}
    return timed | {offsets[own]: known[other] for own, other in twins.items()}


def _twins(opcodes: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """For each position that lies in a stretch of code that both have, that in `others`."""
    if opcodes == others:
        return {position: position for position in range(len(opcodes))}
    own, other = (
        list(zip(*(code[skipped:] for skipped in range(_STRETCH)), strict=False))
        for code in (opcodes, others)
    )
    blocks = SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks()
    return {
        block.a + step: block.b + step
        for block in blocks
        if block.size
        for step in range(block.size + _STRETCH - 1)
    }


def _listed_origins(listing: str, files: Sequence[File]) -> dict[int, Origin]:
    found: dict[int, Origin] = {}
    # The calls that were inlined here, the innermost first.
    chain: list[tuple[str, int]] = []
    is_new = True
    for path, number, offset, opcode in _ITEM.findall(listing):
        if offset:
            place = next((each for each in chain if each[0]), ("", 0))
            found[int(offset, 16)], is_new = Origin(opcode, *place), True
        elif path:
            chain = [*([] if is_new else chain), (_name(Path(path), files), int(number))]
            is_new = False
        else:
            chain = []
    return found


def python_files(kernel: Kernel) -> list[File]:
    """The Python files that the kernel's own line information names, as Triton's does."""
    if b".py\0" not in kernel.cubin.read_bytes():
        return []
    named = {Path(item[0]) for item in _ITEM.findall(_listing(kernel, kernel.cubin))}
    paths = sorted(path for path in named if path.suffix == ".py" and path.is_file())
    names = [path.name for path in paths]
    return [
        File(
            path,
            f"{path.parent.name}/{path.name}" if names.count(path.name) > 1 else path.name,
            path.read_text("utf-8-sig", errors="replace"),
        )
        for path in paths
    ]


def _listing(kernel: Kernel, cubin: Path) -> str:
    """The kernel's listing in that cubin, if it has one."""
    by_symbol = {stable_symbol(symbol): listing for symbol, listing in _sections(cubin).items()}
    return by_symbol.get(stable_symbol(kernel.symbol), "")


@lru_cache(maxsize=32)
def _sections(cubin: Path) -> dict[str, str]:
    # No dataflow analysis, code only, and the lines of inlined calls too.
    listing = output_of("-ndf", "-c", "-gi", str(cubin))
    _, *parts = re.split(r"(?m)^\s*\.section\s+\.text\.([^,\s]+).*$", listing)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _name(path: Path, files: Sequence[File]) -> str:
    """The name of the user's file that a recorded path stands for. Empty for any other file.

    Compilers record files under folders of their own, so only the end of the path is compared.
    """

    def likeness(file: File) -> int:
        pairs = zip(reversed(path.parts), reversed(file.path.parts), strict=False)
        return sum(takewhile(bool, (one == other for one, other in pairs)))

    best = max(files, key=likeness)
    # A library's header may be named like one of the user's.
    is_other = "include" in path.parts and path.is_file() and not path.samefile(best.path)
    return best.name if likeness(best) and not is_other else ""
