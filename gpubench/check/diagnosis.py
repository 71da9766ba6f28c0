"""Finds out why an output holds NaN or the poison, by a launch on zeros."""

from collections.abc import Callable

from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.findings.wrong import ComputedNaN, Mismatch, NeedsZeros, NeverWritten, ReadsUnwritten
from gpubench.model import Status


def diagnosed(failure: Failure, verify: Callable[[int], None]) -> Failure:
    """The failure with its cause, if that can be told. `verify` checks a launch under a poison."""
    first, *others = failure.causes
    if not isinstance(first, Mismatch) or not (first.is_nan or first.is_poison):
        return failure
    return Failure(failure.status, first, *_cause(first, verify), *others)


def _cause(first: Mismatch, verify: Callable[[int], None]) -> list[Finding]:
    try:
        verify(0)
    except Failure as failure:
        if failure.status is Status.CRASHED:
            raise
        second = failure.causes[0]
    else:
        return [NeedsZeros()]
    if not isinstance(second, Mismatch):
        return []
    if second.is_nan:
        return [ComputedNaN()]
    if second.is_poison:
        return [NeverWritten()]
    # An integer such as -1 can have the poison's bytes by chance.
    return [] if (second.place, second.value) == (first.place, first.value) else [ReadsUnwritten()]
