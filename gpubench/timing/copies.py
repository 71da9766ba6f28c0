"""Decides how many launches each row has in a sample, and makes a copy of the data for each."""

from collections.abc import Sequence

from gpubench.devices.protocol import Device
from gpubench.findings.timing import OutgrowsL2, ShortSamples
from gpubench.model import CacheMode
from gpubench.timing import schedule
from gpubench.timing.measurement import Measurement
from gpubench.timing.workload import Buffer

COPIES_CAP_BYTES = 4 << 30
# With more copies than this in a sample, the copies themselves lie at enough different addresses.
_FEW_COPIES = 10


def make_copies(
    device: Device, rows: Sequence[Measurement], cache: CacheMode, tick_us: float, cap_bytes: int
) -> int:
    """Sets each row's `launches`, and extends its buffers. Returns the bytes that this adds."""
    l2_bytes = device.info.l2_bytes
    if cache == "hot":
        # Hot copies must stay in L2, of which half is near enough to any one SM.
        cap_bytes = min(cap_bytes, l2_bytes // 2)
    while True:
        launches = _launches(rows, cache, tick_us, cap_bytes)
        added_bytes = _added_bytes(rows, launches, cache)
        copies = _copies_needed(rows, launches, cache)
        try:
            _extend(copies)
            break
        except MemoryError:
            # Another process may have taken some memory since we looked.
            if not added_bytes:
                raise
            for buffer in copies:
                buffer.extend(1, 1)
            cap_bytes = added_bytes // 4

    for row, count in zip(rows, launches, strict=True):
        workload = row.workload
        row.launches = min(count, schedule.MOST_EAGER_LAUNCHES) if workload.own_clock else count
        if count * row.alone_us < schedule.SHORT_SAMPLE_US and not row.timed_alone:
            row.warnings.add(ShortSamples())
        if cache == "hot" and sum(buffer.size_bytes for buffer in workload.buffers) > l2_bytes:
            row.warnings.add(OutgrowsL2())
    return added_bytes


def _launches(
    rows: Sequence[Measurement], cache: CacheMode, tick_us: float, cap_bytes: int
) -> list[int]:
    def allowed(launches: Sequence[int]) -> list[int]:
        return [1 if row.timed_alone else count for row, count in zip(rows, launches, strict=True)]

    def fits(launches: Sequence[int]) -> bool:
        return _added_bytes(rows, allowed(launches), cache) <= cap_bytes

    return allowed(schedule.launches_per_sample([row.alone_us for row in rows], tick_us, fits))


def _copies_needed(
    rows: Sequence[Measurement], launches: Sequence[int], cache: CacheMode
) -> dict[Buffer, int]:
    """For each buffer, the most copies that any row needs. Hot launches share what they can."""
    needed: dict[Buffer, int] = {}
    for row, count in zip(rows, launches, strict=True):
        for buffer in row.workload.buffers:
            copies = count if buffer.consumed or cache == "cold" else 1
            needed[buffer] = max(needed.get(buffer, 1), copies)
    return needed


def _added_bytes(rows: Sequence[Measurement], launches: Sequence[int], cache: CacheMode) -> int:
    needed = _copies_needed(rows, launches, cache)
    added_bytes = sum(buffer.size_bytes * (copies - 1) for buffer, copies in needed.items())
    if cache == "hot":
        # Each launch of a sample returns arrays of its own, which L2 must hold too.
        pairs = zip(rows, launches, strict=True)
        added_bytes += max(row.workload.returned_bytes * (count - 1) for row, count in pairs)
    return added_bytes


def _extend(copies: dict[Buffer, int]) -> None:
    for buffer, count in copies.items():
        places = schedule.STAGES[-1] if count <= _FEW_COPIES else schedule.STAGES[0]
        buffer.extend(count, places)
