"""Launches the kernels of tools.cu. One compile serves every dtype, as CuPy's would not."""

import functools
import math
from dataclasses import astuple
from pathlib import Path

import cupy
import numpy as np

from gpubench.compile import cache, nvrtc
from gpubench.devices.arrays import EXPONENTS, Errors, Variation, is_float
from gpubench.model import DeviceInfo

_KINDS = ("uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64")
_THREADS = 256


def compiled(arch: str) -> Path:
    source = Path(__file__).with_suffix(".cu").read_text()
    return cache.built(
        cache.root() / "kernels" / cache.digest(source, arch, nvrtc.fingerprint()),
        ".cubin",
        lambda: nvrtc.compile_program("tools.cu", source, {}, [f"-arch={arch}"], []).cubin,
    )


class Tools:
    def __init__(self, info: DeviceInfo) -> None:
        self._info = info
        module = cupy.RawModule(path=str(compiled(info.arch)))
        self.kernel = functools.cache(lambda name: module.get_function(f"gpubench_{name}"))
        self.kernel("poison_shared").max_dynamic_shared_size_bytes = info.shared_bytes_per_block
        self._result = cupy.empty(5, np.uint64)

    def over(self, name: str, items: int, *arguments: object, rows: int = 1) -> None:
        """Launches a kernel that strides over so many items, on at most a full card of threads."""
        full = self._info.sm_count * self._info.max_threads_per_sm // _THREADS
        blocks = max(1, min(full, math.ceil(items / _THREADS)))
        self.kernel(name)((blocks, rows), (_THREADS,), arguments)

    def _reduce(self, name: str, items: int, *arguments: object) -> np.ndarray:
        self._result.data.memset_async(0, self._result.nbytes)
        self.over(name, items, *arguments, self._result)
        return self._result.get()

    def mismatches(
        self, got: cupy.ndarray | int, want: cupy.ndarray, rtol: float = 0, atol: float = 0
    ) -> tuple[int, int]:
        got_kind = _kind(want.dtype if isinstance(got, int) else got.dtype)
        if isinstance(got, int):
            left = np.uint64(0), np.uint64(int.from_bytes(bytes([got]) * want.itemsize))
        else:
            left = np.uint64(got.data.ptr), np.uint64(0)
        sign = (want.dtype.kind == "i") << (8 * want.itemsize - 1)
        limits = np.uint64(sign), np.float64(rtol), np.float64(atol)
        arguments = *left, *_described(want), got_kind, *limits
        count, first = self._reduce("compare", want.size, *arguments)[:2]
        return int(count), int(~first) if count else 0

    def exponents(self, values: cupy.ndarray) -> np.ndarray:
        counts = cupy.zeros(EXPONENTS, np.int64)
        self.over("exponents", values.size, *_described(values), counts)
        return counts.get()

    def rms(self, values: cupy.ndarray, unit: float) -> float:
        sums = self._reduce("squares", values.size, *_described(values), np.float64(1 / unit))
        return unit * math.sqrt(sums.view(np.float64)[1] / sums[0])

    def errors(self, got: cupy.ndarray, want: cupy.ndarray, unit: float) -> Errors:
        arguments = _address(got), _kind(got.dtype), *_described(want), np.float64(1 / unit)
        sums = self._reduce("errors", want.size, *arguments)
        count = max(int(sums[0]), 1)
        miss_squares, largest_miss, squares, largest = sums[1:].view(np.float64).tolist()
        figures = math.sqrt(miss_squares / count), largest_miss, math.sqrt(squares / count), largest
        return Errors(*(unit * figure for figure in figures))

    def converted(self, values: cupy.ndarray, dtype: np.dtype) -> cupy.ndarray:
        target = _empty(values.shape, dtype)
        self.over("convert", values.size, _address(target), _kind(dtype), *_described(values))
        return target

    def varied(self, values: cupy.ndarray, how: Variation, unit: float, seed: int) -> cupy.ndarray:
        target = _empty(values.shape, values.dtype)
        amounts = map(np.float64, (unit, *astuple(how)))
        arguments = _address(target), *_described(values), np.uint64(seed), *amounts
        self.over("vary", values.size, *arguments)
        return target

    def digest(self, array: cupy.ndarray) -> int:
        size = math.gcd(array.nbytes, array.data.ptr, 8)
        words, kind = array.nbytes // size, np.int32(_KINDS.index(f"uint{8 * size}"))
        return int(
            self._reduce("digest", words, np.uint64(array.data.ptr), np.uint64(words), kind)[0]
        )

    def repeat(self, target: cupy.ndarray, pattern: cupy.ndarray, stride_bytes: int) -> None:
        copies = (target.nbytes - pattern.nbytes) // stride_bytes + 1
        sizes = np.uint64(pattern.nbytes), np.uint64(stride_bytes)
        self.over("repeat", pattern.nbytes // 16, target, pattern, *sizes, rows=copies)

    def poison_shared_memory(self, byte: int) -> None:
        size_bytes = self._info.shared_bytes_per_block
        arguments = np.uint32(byte * 0x01010101), np.int32(size_bytes // 4)
        grid = (2 * self._info.sm_count,)
        self.kernel("poison_shared")(grid, (_THREADS,), arguments, shared_mem=size_bytes)


def _empty(shape: tuple[int, ...], dtype: np.dtype) -> cupy.ndarray:
    """CuPy cannot make an array of every type directly."""
    return cupy.empty(math.prod(shape) * dtype.itemsize, np.uint8).view(dtype).reshape(shape)


def _address(array: cupy.ndarray) -> np.uint64:
    return np.uint64(array.data.ptr)


def _described(array: cupy.ndarray) -> tuple[np.uint64, np.uint64, np.int32]:
    return _address(array), np.uint64(array.size), _kind(array.dtype)


@functools.cache
def _kind(dtype: np.dtype) -> np.int32:
    return np.int32(_KINDS.index(dtype.name if is_float(dtype) else f"uint{8 * dtype.itemsize}"))
