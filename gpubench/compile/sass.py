"""Disassembles a kernel, and counts what its machine code does."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gpubench.compile import cache
from gpubench.compile.nvdisasm import listing_of
from gpubench.model import Kernel

_LINE = re.compile(r"^[ \t]*/\*[0-9a-f]{4,}\*/([^;\n]*);|^(\S+):\s*$", re.MULTILINE)
_TARGET = re.compile(r"`\((.*?)\)")
_TEXTURE_LOADS = {"TEX", "TLD", "TLD4", "TXD"}
# LD and ST take generic addresses, which are global unless the program says otherwise.
_GLOBAL_LOADS = {"LDG", "LD", "LDGSTS", "SULD", *_TEXTURE_LOADS, "UTMALDG"}
# The tensor memory accelerator's copies of plain bytes count as its copies of tensors do.
_BULK_COPIES = {"S.G": "UTMALDG", "G.S": "UTMASTG"}
_BRANCHES = {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"}
_JUMPS = {*_BRANCHES, "CALL", "RET"}
_COUNTED = {
    "global_loads": _GLOBAL_LOADS,
    "global_stores": {"STG", "ST", "SUST", "UTMASTG"},
    "shared_accesses": {"LDS", "STS", "LDSM", "STSM"},
    "local_accesses": {"LDL", "STL"},
    "atomics": {"ATOM", "ATOMG", "ATOMS", "RED", "REDG", "UTMAREDG", "UBLKRED"},
    "barriers": {"BAR"},
    "branches": _BRANCHES,
}


class _Instruction(NamedTuple):
    # The predicate, such as `@!P0`, or nothing.
    guard: str
    opcode: str
    modifiers: list[str]
    operands: list[str]

    @property
    def width_bytes(self) -> int:
        """What one thread moves, if this is a memory access."""
        if self.opcode == "UTMALDG":
            # It moves any multiple of this.
            return 16
        sizes = (re.fullmatch(r"[USF]?(8|16|64|128|256)", part) for part in self.modifiers)
        return next((int(size[1]) // 8 for size in sizes if size), 4)


def disassemble(kernel: Kernel, along: Iterable[Kernel] = ()) -> str:
    """The listing of the kernel and of what it calls, or "" without nvdisasm.

    Starting nvdisasm costs far more than a listing does, so name in `along` those needed later.
    """
    return listing_of(kernel, along)


def instructions(listing: str) -> list[str]:
    """The instructions without addresses or padding. Labels are numbered in order: L0, L1, ..."""
    texts, places = _read(listing)
    return _relabelled(texts, {name: rank for rank, name in enumerate(places)})


def opcodes(listing: str) -> Counter[str]:
    """How often each operation stands in the code, without its modifiers."""
    return Counter(_parse(text).opcode for text in _read(listing)[0])


def facts(listing: str) -> dict[str, int | str]:
    """The columns of the results that come from the machine code; none for an empty listing."""
    texts, places = _read(listing)
    if not texts:
        return {}
    code = [_as_counted(_parse(text)) for text in texts]
    # ptxas leaves placeholders under a predicate that is never true.
    live = [one for one in code if one.guard != "@!PT"]
    counts = Counter(one.opcode for one in live)
    loads = [one for one in live if one.opcode in _GLOBAL_LOADS]
    register_reads = [one for one in live if one.opcode in ("S2R", "S2UR", "CS2R", "CS2UR")]
    return {
        "sass_hash": cache.digest(_relabelled(texts, places))[:12],
        "instructions": len(code),
        **{column: sum(counts[name] for name in names) for column, names in _COUNTED.items()},
        "load_width_bytes": max((load.width_bytes for load in loads), default=0),
        "loads_in_flight": _loads_in_flight(code, set(places.values())),
        "special_reads": sum(one.operands[-1].startswith("SR_") for one in register_reads),
    }


def _read(listing: str) -> tuple[list[str], dict[str, int]]:
    """The instructions, and the position of each label that one of them names."""
    texts: list[str] = []
    places = {}
    for text, label in _LINE.findall(listing):
        if label:
            places[label] = len(texts)
        else:
            texts.append(" ".join(text.split()))
    # The code ends in a branch to itself that is never reached, then NOPs up to a cache line.
    while texts[-1:] == ["NOP"]:
        texts.pop()
    trap = re.fullmatch(rf"BRA {_TARGET.pattern}", texts[-1]) if texts else None
    if trap and places.get(trap[1]) == len(texts) - 1:
        texts.pop()
    named = set(_TARGET.findall(" ".join(texts)))
    return texts, {label: place for label, place in places.items() if label in named}


def _relabelled(texts: list[str], numbers: dict[str, int]) -> list[str]:
    code = _TARGET.sub(lambda label: f"L{numbers.get(label[1], '')}", "\n".join(texts))
    return code.splitlines()


# The builds of a sweep share most of their lines.
@lru_cache(maxsize=2**16)
def _parse(text: str) -> _Instruction:
    guard, _, text = text.partition(" ") if text.startswith("@") else ("", "", text)
    name, _, operands = text.partition(" ")
    opcode, *modifiers = name.split(".")
    return _Instruction(guard, opcode, modifiers, operands.split(", "))


def _as_counted(one: _Instruction) -> _Instruction:
    if one.opcode != "UBLKCP":
        return one
    return one._replace(opcode=_BULK_COPIES.get(".".join(one.modifiers[:2]), one.opcode))


def _loads_in_flight(code: list[_Instruction], targets: set[int]) -> int:
    """The most loads, within straight-line code, whose results nothing has needed yet."""
    most = 0
    # The registers that each such load will fill. An asynchronous copy fills none.
    pending: list[set[int]] = []
    for position, one in enumerate(code):
        if position in targets or one.opcode in _JUMPS:
            pending = []
        if one.opcode == "DEPBAR":
            pending = [registers for registers in pending if registers]
        is_load = one.opcode in _GLOBAL_LOADS
        if not (is_load or pending):
            continue
        filled, needed = _load_registers(one) if is_load else (set(), _needed_registers(one))
        pending = [registers for registers in pending if not registers & needed]
        if is_load and one.guard != "@!PT":
            pending.append(filled)
            most = max(most, len(pending))
    return most


def _registers(operands: list[str], count: int = 1) -> set[int]:
    """The registers that operands name. Each is the first of `count`, or of a `.64` pair."""
    found = re.findall(r"\bR(\d+)(\.64)?", " ".join(operands))
    return {int(first) + n for first, pair in found for n in range(2 if pair else count)}


def _load_registers(load: _Instruction) -> tuple[set[int], set[int]]:
    """The registers that a load fills, and those that it reads."""
    if load.opcode in _TEXTURE_LOADS:
        return _registers(load.operands[:2]), _registers(load.operands[2:])
    results = [operand for operand in load.operands if re.fullmatch(r"R\d+", operand)]
    addresses = [operand for operand in load.operands if "[" in operand]
    count = max(1, load.width_bytes // 4 // max(1, len(results)))
    return _registers(results, count), _registers(addresses)


def _needed_registers(one: _Instruction) -> set[int]:
    """The registers that an instruction must wait for: those it reads, or surely overwrites."""
    addresses = [operand for operand in one.operands if "[" in operand and "c[" not in operand[:3]]
    if addresses:
        data = [operand for operand in one.operands if operand not in addresses]
        return _registers(addresses) | _registers(data, max(1, one.width_bytes // 4))
    # `@!P0 MOV R4, RZ` beside `@P0 LDG R4` supplies the masked lanes, and uses no result.
    operands = one.operands[1:] if one.guard else one.operands
    if "WIDE" in one.modifiers:
        return _registers(operands) | _registers(operands[-1:], 2)
    is_double = one.opcode in ("DADD", "DMUL", "DFMA", "DSETP")
    return _registers(operands, 2 if is_double or one.opcode.endswith("MMA") else 1)
