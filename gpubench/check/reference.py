"""The right answer for one array, and how a result departs from it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from gpubench.check import accuracy, tolerance
from gpubench.check.accuracy import Leeway, Magnitudes, Truth
from gpubench.check.guards import poison_for, tools_for
from gpubench.check.tolerance import DEFAULT_RTOL, Limit
from gpubench.devices.arrays import Array, as_bits, as_bytes, as_real, is_float
from gpubench.devices.protocol import Device
from gpubench.errors import Failure
from gpubench.findings.wrong import (
    ChangesInput,
    LateWrite,
    LessAccurate,
    Mismatch,
    SmallValuesLost,
    WouldPass,
)
from gpubench.model import Status

# A result is near if a tolerance up to this would pass it.
_NEAR_RTOL, _NEAR_STEPS = 0.1, 2


class Reference:
    """An expected output. `values` lie on the device, in C order, and never change.

    Each member of an array of structs is a part of its own, which is compared on the host.
    """

    def __init__(
        self,
        device: Device,
        name: str,
        values: Array,
        mask: np.ndarray | None = None,
        truth: Truth | None = None,
    ) -> None:
        self._device, self.name = device, name
        self.values, self.mask, self.truth = values, mask, truth

    @cached_property
    def parts(self) -> "list[Part]":
        masks = {} if self.mask is None else _members(self.name, self.mask)
        return [
            Part(self._device, name, values, masks.get(name), self.truth)
            for name, values in self.split(self.values).items()
        ]

    def split(self, array: Array) -> dict[str, Array]:
        """A result by the names of the parts."""
        return _members(self.name, self._device.to_host(array) if array.dtype.names else array)

    def on_host(self, result: Array) -> np.ndarray:
        """A copy of a result, with the expected values in its masked places."""
        copy = self._device.to_host(result)
        if self.mask is not None:
            expected = self._device.to_host(self.values)
            copy = np.asarray(np.ma.masked_array(copy, self.mask).filled(cast(Any, expected)))
        return copy


class Part:
    """An array of plain numbers, compared where it lies."""

    def __init__(
        self, device: Device, name: str, values: Array, mask: np.ndarray | None, truth: Truth | None
    ) -> None:
        self._device, self.name, self._truth = device, name, truth
        self._xp = np if isinstance(values, np.ndarray) else device.xp
        self._tools = tools_for(device, values)
        self._shown = as_real(values)
        self.dtype: np.dtype = self._shown.dtype
        self.size: int = self._shown.size
        self._mask = None
        if mask is not None:
            mask = np.stack([mask, mask], -1) if values.dtype.kind == "c" else mask
            self._mask, self.size = self._xp.asarray(mask), int(np.count_nonzero(~mask))
        self._want = self._comparable(values)

    def _comparable(self, array: Array) -> Array:
        """Zero where it is masked, and in a type that every device can compare."""
        array = as_real(array)
        dtype = array.dtype
        if self._mask is not None:
            array = (as_bits(array) * ~self._mask).view(dtype)
        if is_float(dtype) and dtype.itemsize == 1:
            every = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
            return self._xp.asarray(every)[as_bits(array)]
        return as_bits(array) if dtype.kind == "b" else array

    @cached_property
    def exponents(self) -> np.ndarray:
        """As `arrays.exponents`, without the masked values."""
        counts: np.ndarray = self._tools.exponents(self._want)
        counts[0] -= self._want.size - self.size
        return counts

    @property
    def not_finite_count(self) -> int:
        return self.size - int(self.exponents.sum()) if is_float(self.dtype) else 0

    @cached_property
    def sizes(self) -> Magnitudes:
        counts = self.exponents
        if (top := tolerance.top_size(counts)) is None:
            return Magnitudes(1, 0, 0)
        rms = self._tools.rms(self._want, top) * (self._want.size / max(self.size, 1)) ** 0.5
        # Twice as much, since a wider answer may lie just above the largest value.
        return Magnitudes(min(2 * top, 2.0**1023), rms, tolerance.upper_quartile(counts))

    @cached_property
    def leeway(self) -> Leeway | None:
        """None if there is no true answer to judge by."""
        if not self._truth or self.dtype.name not in DEFAULT_RTOL:
            return None
        truth = replace(self._truth, values=self._comparable(self._truth.values))
        if truth.baseline is not None:
            truth = replace(truth, baseline=self._comparable(truth.baseline))
        return accuracy.leeway(self._tools, truth, self.dtype, self.sizes)

    def limit(self, rtol: float | None = None, atol: float | None = None) -> Limit:
        """The default for its type stands in for what is None."""
        if is_float(self.dtype):
            return tolerance.float_limit(self.dtype, self.sizes.rms, rtol, atol)
        return Limit(rtol or 0, atol or 0)

    def unprotected(self, limit: Limit) -> float:
        """The share of the values other than zero for which zero would pass."""
        if limit == Limit():
            return 0
        if limit == self.limit() and self.leeway and self.leeway.small_limit:
            limit = self.leeway.small_limit
        nonzero, protected = (self._differing(0, each)[0] for each in (Limit(), limit))
        return 1 - protected / nonzero if nonzero else 0

    def _differing(self, got: Array | int, limit: Limit) -> tuple[int, int]:
        return cast(
            tuple[int, int], self._tools.mismatches(got, self._want, limit.rtol, limit.atol)
        )

    def passes(self, result: Array, limit: Limit) -> bool:
        """By the tolerance alone."""
        return not self._differing(self._comparable(result), limit)[0]

    def distance(self, result: Array) -> float:
        """From the expected values: the relative rms of floats, or the share that differs."""
        got = self._comparable(result)
        if is_float(self.dtype):
            return float(self._tools.errors(got, self._want, self.sizes.unit).relative)
        return self._differing(got, Limit())[0] / max(self.size, 1)

    def error(self, result: Array) -> float | None:
        """The relative rms error of floats: from the truth, or else from the expected values."""
        if not is_float(self.dtype) or (self.leeway and self.leeway.is_noise):
            return None
        want = self.leeway.truth if self.leeway else self._want
        errors = self._tools.errors(self._comparable(result), want, self.sizes.unit)
        return float(errors.relative) if errors.answer_rms else None

    def check(self, result: Array, limit: Limit, poison: int) -> None:
        """Raises `Failure` unless the result is right."""
        got = self._comparable(result)
        count, index = self._differing(got, limit)
        if count and not self._is_near_truth(got, limit):
            mismatch = self._mismatch(result, index, count, poison)
            remedies = list(self._tolerance_that_passes(got, limit))
            # Both would then describe other values than those that were refused.
            if self._differing(self._comparable(result), limit) != (count, index):
                raise Failure(Status.WRONG, LateWrite(self.name))
            raise Failure(Status.WRONG, mismatch, *remedies)
        # A tolerance from the user says all that they want of the result.
        if self.leeway and limit == self.limit():
            self._check_accuracy(result, self.leeway, poison)

    def _is_near_truth(self, got: Array, limit: Limit) -> bool:
        if not self.leeway:
            return False
        default, atol = self.limit(), limit.atol
        if limit.rtol >= default.rtol and limit.atol >= default.atol:
            atol = max(atol, self.leeway.slack)
        return not self._tools.mismatches(got, self.leeway.truth, limit.rtol, atol)[0]

    def _check_accuracy(self, result: Array, allowed: Leeway, poison: int) -> None:
        if small := allowed.small_limit:
            got = self._comparable(result)
            count, index = self._tools.mismatches(got, allowed.truth, small.rtol, small.atol)
            if count and allowed.small_may_be_noise:
                more_zeros = int(self._tools.exponents(got)[0] - self.exponents[0])
                count = min(count, more_zeros)
            if count > allowed.most_small_misses:
                mismatch = self._mismatch(result, index, count, poison)
                raise Failure(Status.WRONG, mismatch, SmallValuesLost())
        if allowed.most_error < np.inf and (error := self.error(result) or 0) > allowed.most_error:
            raise Failure(Status.WRONG, LessAccurate(self.name, error, allowed.baseline_error))

    def _mismatch(self, result: Array, index: int, count: int, poison: int) -> Mismatch:
        value = _element(self._device, as_real(result), index)
        return Mismatch(
            place=_place(self.name, self._shown, index),
            value=str(value[0]),
            expected=str(_element(self._device, self._shown, index)[0]),
            count=count,
            size=self.size,
            is_nan=bool(value != value),
            is_poison=set(value.tobytes()) == {poison_for(self.dtype, poison)},
        )

    def _tolerance_that_passes(self, got: Array, limit: Limit) -> Iterator[WouldPass]:
        """For a small error, the tolerance that would pass it and what that would cost."""
        if is_float(self.dtype):
            default = self.limit()
            rtol, atol = max(limit.rtol, default.rtol), max(limit.atol, default.atol)
            factors = [2**n for n in range(40) if rtol * 2**n <= _NEAR_RTOL]
            wider = [Limit(*(float(f"{x * f:.2g}") for x in (rtol, atol))) for f in factors]
        else:
            steps = range(1, _NEAR_STEPS + 1) if self.dtype.kind in "iu" else ()
            wider = [Limit(limit.rtol, limit.atol + step) for step in steps]
        if not wider or self._differing(got, wider[-1])[0]:
            return
        passing = next(each for each in wider if not self._differing(got, each)[0])
        if (unprotected := self.unprotected(passing)) > 0.5:
            return
        types: tuple[str, ...] = ()
        if is_float(self.dtype) and self.dtype.itemsize > 2:
            types = tuple(n for n, own in DEFAULT_RTOL.items() if rtol < own / 4 <= passing.rtol)
        yield WouldPass(self.name, passing.rtol, passing.atol, unprotected, types)


def is_near(device: Device, values: Array, answer: Array) -> bool:
    """Whether they differ no more than two launches may, when their sums vary in order."""
    if (values.dtype, values.shape) != (answer.dtype, answer.shape):
        return False
    reference = Reference(device, "", answer)
    results = reference.split(values)
    return all(part.passes(results[part.name], part.limit()) for part in reference.parts)


def check_unchanged(device: Device, name: str, result: Array, first: Array) -> None:
    """Raises `Failure` unless the input has the same bits as before the launch."""
    size = first.itemsize
    word = np.dtype(f"u{size}" if size in (2, 4, 8) else "u1")
    words = as_bytes(result).view(word), as_bytes(first).view(word)
    count, index = tools_for(device, first).mismatches(*words)
    if count:
        index = index * word.itemsize // size
        now, before = (str(_element(device, each, index)[0]) for each in (result, first))
        place = _place(name, first, index)
        raise Failure(Status.WRONG, ChangesInput(name, place, now, before, count, words[0].size))


def _members(name: str, array: Array) -> dict[str, Array]:
    if not array.dtype.names:
        return {name: array}
    return {
        part: values
        for member in array.dtype.names
        for part, values in _members(f"{name}.{member}", array[member].copy()).items()
    }


def _element(device: Device, array: Array, index: int) -> np.ndarray:
    one = array.reshape(-1)[index : index + 1]
    return one if isinstance(one, np.ndarray) else device.to_host(one)


def _place(name: str, array: Array, index: int) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(index, array.shape)))}]"
