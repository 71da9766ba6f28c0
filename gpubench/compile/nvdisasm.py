"""Runs nvdisasm on many kernels at once, and caches each one's listing.

nvdisasm takes one cubin a run, and a third of a second to start. It also takes bare machine
code, so the kernels' code is laid end to end and the listing cut up afterwards.
"""

import re
import struct
import subprocess
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

from gpubench.compile import cache, nvrtc, toolkit
from gpubench.model import Kernel

# Wider than any immediate value, so that an operand this large can only be a code address.
_BASE = 0x7A00_0000_0000
_ADDRESS = re.compile(r"0x7a[0-9a-f]{10}\b")
_LINE = re.compile(r"/\*([0-9a-f]+)\*/([^;\n]*);")
_BEFORE_VOLTA = ("SM50", "SM52", "SM53", "SM60", "SM61", "SM62")
_SHORT_TARGET = re.compile(
    r"(?P<start>\b(?:BRA|CAL|SSY|PBK|PCNT|PRET|PEXIT)\b[^;\n]*?)0x(?P<offset>[0-9a-f]+)"
)
_LOCK = threading.Lock()
# So many take nvdisasm about as long to read as it takes to start.
_KERNELS_A_RUN = 32
# By cache entry, those that are being made.
_readers: dict[Path, Future[None]] = {}


def listing_of(kernel: Kernel, along: Iterable[Kernel]) -> str:
    """Starts on all that have no listing yet, and waits only for this one."""
    alike = {_entry(each): each for each in (kernel, *along) if _arch(each) == _arch(kernel)}
    threads = ThreadPoolExecutor()
    with _LOCK:
        unread = [
            entry for entry, each in alike.items() if entry not in _readers and not _saved(each)
        ]
        for start in range(0, len(unread), _KERNELS_A_RUN):
            part = {entry: alike[entry] for entry in unread[start : start + _KERNELS_A_RUN]}
            _readers.update(dict.fromkeys(part, threads.submit(_read, part)))
        reader = _readers.get(_entry(kernel))
    threads.shutdown(wait=False)
    if reader:
        reader.result()
    return _saved(kernel)


def _read(kernels: Mapping[Path, Kernel]) -> None:
    try:
        _save(list(kernels.values()))
    finally:
        with _LOCK:
            for entry in kernels:
                del _readers[entry]


def _saved(kernel: Kernel) -> str:
    return cache.load(_entry(kernel)) or ""


def _entry(kernel: Kernel) -> Path:
    key = cache.digest(kernel.cubin.name, kernel.symbol, nvrtc.fingerprint())
    return cache.root() / "listings" / key


def _arch(kernel: Kernel) -> str:
    return kernel.flags[0].replace("-arch=sm_", "SM")


def output_of(*arguments: str) -> str:
    """What the first installed nvdisasm that accepts the arguments prints, or "" if none does.

    That of CUDA 13, the only one in a wheel, refuses cards before Turing. A toolkit's may not.
    """
    for nvdisasm in toolkit.programs("nvdisasm"):
        # Out of Ctrl-C's reach, since the rows that are being saved then wait for their code.
        done = subprocess.run(
            [nvdisasm, *arguments], capture_output=True, errors="replace", process_group=0
        )
        if done.returncode == 0:
            return done.stdout
    return ""


def _in_later_style(output: str) -> str:
    """Maxwell's or Pascal's output without braces around pairs, and with whole branch targets."""

    def whole_target(branch: re.Match[str]) -> str:
        address = _BASE + int(branch["offset"], 16)
        # Every 32 bytes start with a word of scheduling bits, which is not listed.
        if address % 32 == 0:
            address += 8
        return f"{branch['start']}{address:#x}"

    return _SHORT_TARGET.sub(whole_target, output.replace("{", "").replace("}", ";"))


def _save(kernels: Sequence[Kernel]) -> None:
    codes = [machine_code(kernel.cubin, kernel.symbol) for kernel in kernels]
    starts = list(accumulate(map(len, codes), initial=_BASE))
    arch = _arch(kernels[0])
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(codes))
        file.flush()
        output = output_of("-ndf", "-b", arch, "-base", hex(_BASE), file.name)
    if not output:
        return
    if arch in _BEFORE_VOLTA:
        output = _in_later_style(output)
    lines: list[dict[int, str]] = [{} for _ in kernels]
    for address, text in _LINE.findall(output):
        owner = bisect_right(starts, int(address, 16)) - 1
        lines[owner][int(address, 16)] = text.strip()
    for kernel, own in zip(kernels, lines, strict=True):
        cache.save(_entry(kernel), _format(kernel.symbol, own))


def machine_code(cubin: Path, symbol: str) -> bytes:
    """A kernel's section of its cubin, in which ptxas also puts the functions that it calls.

    pyelftools would take longer to find it than nvdisasm takes to read it.
    """
    elf = cubin.read_bytes()
    table, entry_bytes, count, names_entry = struct.unpack_from("<40xQ10xHHH", elf)
    sections = [struct.unpack_from("<I20xQQ", elf, table + n * entry_bytes) for n in range(count)]
    names_start = sections[names_entry][1]
    wanted = f".text.{symbol}\0".encode()
    return next(
        elf[start : start + size]
        for name, start, size in sections
        if elf.startswith(wanted, names_start + name)
    )


def _format(symbol: str, lines: dict[int, str]) -> str:
    """A listing as nvdisasm writes one for a cubin: addresses from zero, and labels."""
    start = min(lines)
    targets = sorted({int(found, 16) for found in _ADDRESS.findall(" ".join(lines.values()))})
    labels = {address: f".L_x_{number}" for number, address in enumerate(targets)}
    listing = [f"{symbol}:"]
    for address, text in lines.items():
        if address in labels:
            listing.append(f"{labels[address]}:")
        guard, _, text = text.partition(" ") if text.startswith("@") else ("", "", text)
        listing.append(f"    /*{address - start:04x}*/ {guard:>6} {text} ;")
    return _ADDRESS.sub(lambda found: f"`({labels[int(found[0], 16)]})", "\n".join([*listing, ""]))
