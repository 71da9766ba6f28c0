"""What the tensor memory accelerator (TMA) asks of an array and its box."""

from numbers import Integral

from gpubench.case import TensorMap
from gpubench.devices.arrays import Array
from gpubench.devices.limits import require_hopper
from gpubench.errors import Failure
from gpubench.findings.limits import BadTensorMap, UnalignedTensorRows
from gpubench.model import DeviceInfo, Status

SIZE_BYTES = 128
_MOST_AXES, _LONGEST_SIDE, _UNIT_BYTES = 5, 256, 16


def check_map(wanted: TensorMap, array: Array, device: DeviceInfo) -> None:
    """Raises `Failure` with the rule that the map breaks. The driver would not say which."""
    require_hopper("a TensorMap", device)
    if rule := _broken_rule(wanted, array):
        raise Failure(Status.INVALID, BadTensorMap(wanted.name, wanted.box, rule))
    row_bytes = array.shape[-1] * array.itemsize
    if not array.size or (array.ndim > 1 and row_bytes % _UNIT_BYTES):
        finding = UnalignedTensorRows(wanted.name, str(array.dtype), array.shape)
        raise Failure(Status.SKIPPED, finding)


def _broken_rule(wanted: TensorMap, array: Array) -> str:
    box = wanted.sides
    if array.ndim > _MOST_AXES or array.itemsize not in (1, 2, 4, 8):
        return f"give an array of at most {_MOST_AXES} axes, with elements of 1, 2, 4 or 8 bytes."
    if len(box) != array.ndim or not all(
        isinstance(side, Integral) and 1 <= int(side) <= _LONGEST_SIDE for side in box
    ):
        return f"give a whole number from 1 to {_LONGEST_SIDE} for each axis of {array.shape}."
    if wanted.swizzle not in (0, 32, 64, 128):
        return f"swizzle is {wanted.swizzle!r}. Give 0, 32, 64 or 128."
    if wanted.l2_promotion not in (0, 64, 128, 256):
        return f"l2_promotion is {wanted.l2_promotion!r}. Give 0, 64, 128 or 256."
    side_bytes = box[-1] * array.itemsize
    if side_bytes % _UNIT_BYTES or side_bytes > (wanted.swizzle or side_bytes):
        most = f", and at most the swizzle's {wanted.swizzle}" if wanted.swizzle else ""
        return f"its last side is {side_bytes} bytes. Make that a multiple of {_UNIT_BYTES}{most}."
    return ""
