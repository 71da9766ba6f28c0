"""What a timed row's work is made of: its kernels, its arithmetic, and what limits it."""

import re
from collections.abc import Sequence
from functools import cache
from math import inf

from gpubench.compile.symbols import demangled
from gpubench.devices.limits import occupancy
from gpubench.devices.protocol import Stopwatch
from gpubench.findings.finding import Finding
from gpubench.findings.worker import SlowsUnderLoad
from gpubench.model import DeviceInfo, Kernel, ObservedKernel, Row
from gpubench.timing.measurement import Measurement
from gpubench.variants.bound import BoundVariant

# From this share of the tensor cores' ceiling or, where `ops` is unknown, from this time.
_HEAVY_SHARE, _HEAVY_US = 0.3, 50
_MOST_SHARE = 1.05
_LONGEST_NAME = 200

# Libraries ship no PTX, but their kernels' names tell.
_PRODUCTS = re.compile(r"gemm|nvjet|xmma|tensorop|flash|fmha|_sdpa_|cutlass|fprop|[dw]grad")
_MMA = re.compile(r"\b(?:wgmma\.mma_async|tcgen05\.mma|mma\.sync|mma\.sp|wmma\.mma)\S*")
_TENSOR_TYPES = {
    "tensor tf32": r"tf32",
    "tensor float8": r"e4m3|e5m2|float8",
    "tensor int8": r"\b([su]8|i8|u?int8)\b",
    "tensor float16": r"f16|float16|m16n16k16|m32n8k16|m8n32k16",
}


def described(
    bound: BoundVariant, timed: Measurement, watch: Stopwatch
) -> tuple[Row, list[Finding]]:
    """Its columns, and its warnings."""
    columns: Row = {
        "load": "burst" if timed.burst_us is None else "sustained",
        "burst_us": timed.burst_us,
        "method": timed.method,
        "launches": timed.launches,
        "host_us": timed.host_us,
        "launch_floor_us": timed.overhead.floor_us,
        "setup_us": bound.arguments.setup_us,
    }
    if bound.own_clock:
        return columns | {"timer": bound.own_clock.timer}, []
    seen = (
        timed.replay.kernels(timed.replay.steps // timed.launches) if bound.runs_host_code else ()
    )
    if seen:
        bound.identify(seen)
    columns |= {"alone_us": timed.alone_us, **_kernel_columns(seen, bound.device.info)}
    columns |= _limits(bound, seen, timed, watch)
    time_us, share = timed.time_us, columns.get("peak_share")
    heavy = time_us >= _HEAVY_US if share is None else share >= _HEAVY_SHARE
    warnings = bound.remarks(time_us, timed.host_us)
    if heavy and columns["arithmetic"].startswith("tensor"):
        warnings.append(SlowsUnderLoad())
    return columns, warnings


def _limits(
    bound: BoundVariant, seen: Sequence[ObservedKernel], timed: Measurement, watch: Stopwatch
) -> Row:
    case, time_us = bound.context.data.case, timed.time_us
    arithmetic, dtype = arithmetic_of(bound, seen), _main_dtype(bound)
    if not case.ops:
        return {"arithmetic": arithmetic}
    gops_per_s = case.ops / (time_us * 1e3)
    # Where no kernel could be seen, only tensor cores explain such a rate.
    if not (seen or bound.launched) and gops_per_s > 2 * (watch.peak_gops_per_s("float32") or inf):
        arithmetic = _tensor_type(dtype)
    peak = arithmetic and watch.peak_gops_per_s(arithmetic)
    # Past the ceiling, either that is the wrong one or `ops` counts work that is not done.
    if not peak or gops_per_s > _MOST_SHARE * peak:
        return {"arithmetic": arithmetic}
    shares = {"arithmetic": gops_per_s / peak, "launch": (timed.overhead.floor_us or 0) / time_us}
    shares["memory"] = (case.bytes or 0) / (time_us * 1e3) / watch.copy_gb_per_s()
    limit = max(shares, key=shares.__getitem__) if case.bytes else ""
    return {"arithmetic": arithmetic, "peak_share": shares["arithmetic"], "bound": limit}


def _kernel_columns(seen: Sequence[ObservedKernel], device: DeviceInfo) -> Row:
    if not seen:
        return {}
    # By threads alone, the light kernel that adds up a split product would be the main one.
    main = max(
        seen, key=lambda each: each.launch.blocks * each.launch.block_threads * each.registers
    )
    return {
        "kernels": "\n".join(dict.fromkeys(readable(each.symbol) for each in seen)),
        "blocks": main.launch.blocks,
        "block_threads": main.launch.block_threads,
        "occupancy": occupancy(main, main.launch, device),
        "registers": max(each.registers for each in seen),
        "stack_bytes": max(each.stack_bytes for each in seen),
        "shared_bytes": max(each.shared_bytes + each.launch.shared_bytes for each in seen),
    }


@cache
def readable(symbol: str) -> str:
    return demangled(symbol).removeprefix("void ")[:_LONGEST_NAME]


def arithmetic_of(bound: BoundVariant, seen: Sequence[ObservedKernel]) -> str:
    """By its code where that is known, and else by its kernels' names and its largest input."""
    dtype = _main_dtype(bound)
    known = {kernel.symbol: kernel for kernel, _ in bound.launched.values()}
    code = "".join(map(_ptx_of, known.values()))
    others = " ".join(each.symbol for each in seen if each.symbol not in known)
    if instructions := _MMA.findall(code):
        return "" if ".f64" in instructions[0] else _tensor_type(" ".join(instructions))
    # With neither code nor names, its rate would be held against a ceiling that it can pass.
    if not (code or others) or re.search(r"fma\S*\.b?f16", code):
        return ""
    if _PRODUCTS.search(others):
        if re.search("tf32|tensorop_s1688gemm", others) or dtype != "float32":
            return _tensor_type("tf32" if dtype == "float32" else dtype)
        return "float32" if re.search(r"ffma|simt|sgemm", others) else ""
    if dtype in ("float64", "complex128"):
        return "float64"
    return "float32" if "float" in dtype or "complex" in dtype else ""


def _main_dtype(bound: BoundVariant) -> str:
    """That of its largest input or, for a closure, of its largest output."""
    data = bound.context.data
    inputs = [first for first in data.first_values.values() if first.ndim]
    arrays = inputs or [reference.values for reference in data.references.values()]
    return str(max(arrays, key=lambda array: array.nbytes).dtype.name) if arrays else ""


def _tensor_type(text: str) -> str:
    return next((name for name, signs in _TENSOR_TYPES.items() if re.search(signs, text)), "")


@cache
def _ptx_of(kernel: Kernel) -> str:
    _, _, rest = kernel.ptx.read_text().partition(f".entry {kernel.symbol}(")
    return rest.partition(".entry ")[0]
