"""Makes other inputs from the given ones. Integers never change, since they may be indices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpubench.check import floats
from gpubench.check.guards import upload
from gpubench.check.reference import Part, Reference
from gpubench.devices.arrays import EXPONENT_BIAS, Array, Variation, as_real, converted, is_float
from gpubench.devices.protocol import Device

# Work is a reduction if an input has so many elements for each element of the result.
LEAST_REDUCTION = 64
# As a share of the array's typical value.
_NOISE = 0.25


class Original:
    """A given array, on the device, from which others are made."""

    def __init__(self, device: Device, values: Array, is_weight: bool, result_size: int) -> None:
        self._device, self.values, self.is_weight = device, values, is_weight
        # How many of its elements there are for each element of the largest result.
        self.reduction = values.size / max(result_size, 1)

    @cached_property
    def _part(self) -> Part:
        return Reference(self._device, "", self.values).parts[0]

    @property
    def typical(self) -> float:
        """Zero if all its values are."""
        return self._part.sizes.rms

    @cached_property
    def is_mask(self) -> bool:
        """Bools, or floats that are either zero and one, or zero and a fill such as -inf."""
        if self.values.dtype.kind == "b":
            return True
        if not is_float(self.values.dtype) or self.values.size < 2:
            return False
        counts = self._part.exponents
        zeros, ones = counts[0], counts[EXPONENT_BIAS]
        if not 0 < zeros < self.values.size:
            return False
        if not self.typical:
            return True
        share_of_ones = ones / self.values.size
        return bool(zeros + ones == self.values.size and np.isclose(self.typical**2, share_of_ones))

    @property
    def is_data(self) -> bool:
        """Whether it holds floats that are neither weights nor a mask."""
        return floats.holds_floats(self.values.dtype) and not self.is_weight and not self.is_mask

    def varied(self, how: Variation, seed: int) -> Array:
        """Equal arrays stay equal, since the random numbers follow the content."""
        device = self._device
        seed = hash((seed, self._digest)) % 2**63
        new = device.varied(as_real(self.values), how, self._part.sizes.unit, seed)
        return new.reshape(-1).view(self.values.dtype).reshape(self.values.shape)

    @cached_property
    def _digest(self) -> int:
        return self._device.digest(self.values)

    def with_spikes(self, size: float, seed: int) -> Array:
        """A copy whose first and last elements, and one between them, are about so large."""
        rng = np.random.default_rng([seed, self._digest])
        result = upload(self._device, self.values)
        flat = result.reshape(-1)
        for index in (0, rng.integers(flat.size), flat.size - 1):
            spike = converted(size * rng.uniform(0.5, 1, 1), flat.dtype)
            self._device.write(flat[index : index + 1], upload(self._device, spike))
        return result

    def rolled(self) -> Array:
        return rolled(self._device, self.values, 1)

    def other_mask(self) -> Array:
        """Rolled, so that it keeps its count. One that is all the same has every third flipped."""
        if self.values.dtype.kind == "b":
            true_count, _ = self._device.mismatches(0, self.values.view(np.uint8))
            if true_count in (0, self.values.size):
                mask = self._device.to_host(self.values).reshape(-1)
                mask[1::3] ^= True
                return upload(self._device, mask.reshape(self.values.shape))
        return self.rolled()


def rolled(device: Device, values: Array, steps: int) -> Array:
    """A copy whose elements have moved so many places along, if it has more than one."""
    result, flat = upload(device, values), values.reshape(-1)
    if flat.size > 1:
        shift = 1 + (steps - 1) % (flat.size - 1)
        device.write(result.reshape(-1)[shift:], flat[:-shift])
        device.write(result.reshape(-1)[:shift], flat[-shift:])
    return result


# Returns an array's new values from a seed, or None to leave the array as it is.
Change = Callable[[Original, int], Array | None]


@dataclass(frozen=True)
class Recipe:
    """One kind of made-up inputs."""

    # Completes "It is wrong on ...".
    inputs: str
    # The first that the baseline can work on is used.
    changes: tuple[Change, ...]
    # Whether every value stays between zero and what it was, or only moves to another place.
    keeps_range: bool = False
    # Whether a result that stays the same shows that the variant ignores its inputs.
    changes_data: bool = True
    # Whether they may be so badly conditioned that only NaN and infinities say anything.
    may_be_extreme: bool = False


def _new_values(array: Original, seed: int) -> Array | None:
    if array.is_data:
        return array.varied(Variation(low=0.5, high=1), seed)
    is_8_bit_float = is_float(array.values.dtype) and array.values.itemsize == 1
    return array.rolled() if is_8_bit_float and not array.is_weight else None


def _new_weights(array: Original, seed: int) -> Array | None:
    if not array.is_weight or not floats.holds_floats(array.values.dtype) or array.is_mask:
        return None
    return array.varied(Variation(low=0.5, high=1, noise=0 if array.typical else _NOISE), seed)


def _new_mask(array: Original, seed: int) -> Array | None:
    return array.other_mask() if not array.is_weight and array.is_mask else None


def _is_bulk(array: Original) -> bool:
    """A lone float is a setting, such as a temperature, and keeps its sign and size."""
    return array.is_data and array.values.size > 1


def _both_signs(array: Original, seed: int) -> Array | None:
    if not _is_bulk(array):
        return None
    return array.varied(Variation(flips=True, noise=_NOISE * (array.typical or 1)), seed)


def _scaled(factor: float) -> Change:
    def change(array: Original, seed: int) -> Array | None:
        return array.varied(Variation(low=factor, high=factor), seed) if _is_bulk(array) else None

    return change


def _spikes(power: float) -> Change:
    """With a power of 1 the large elements dominate a sum, and with 0.5 a sum of squares."""

    def change(array: Original, seed: int) -> Array | None:
        if not _is_bulk(array) or array.reduction < LEAST_REDUCTION:
            return None
        return array.with_spikes(2 * array.typical * array.reduction**power, seed)

    return change


def nudged(rtol: float) -> Change:
    """Moves each value as far as rounding might, to see how much an answer depends on that."""

    def change(array: Original, seed: int) -> Array | None:
        how = Variation(low=1 - rtol, high=1 + rtol)
        return array.varied(how, seed) if floats.holds_floats(array.values.dtype) else None

    return change


NEW_VALUES = Recipe("other values in the same range", (_new_values,), keeps_range=True)
_RECIPES = (
    NEW_VALUES,
    Recipe("other weights", (_new_weights,), keeps_range=True, changes_data=False),
    Recipe("dense values of both signs", (_both_signs,)),
    Recipe("another mask", (_new_mask,), keeps_range=True, changes_data=False),
    Recipe("larger values", (_scaled(32), _scaled(4)), may_be_extreme=True),
    Recipe("smaller values", (_scaled(1 / 64),), keeps_range=True),
    Recipe("a few large elements", (_spikes(1), _spikes(0.5))),
)


def recipes(keep_range: bool) -> Iterator[Recipe]:
    return (recipe for recipe in _RECIPES if recipe.keeps_range or not keep_range)
