"""Chooses a job's device, and keeps other jobs off its card."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from gpubench.devices.cuda.cards import cards, why_no_card, why_unusable
from gpubench.devices.host.card import host_card
from gpubench.errors import InputError
from gpubench.model import Card

# Not under $TMPDIR, which differs between the jobs and users that must exclude each other.
LEASES = Path("/tmp/gpubench-leases")
_POLL_S = 0.05


@contextmanager
def lease(device: str, card: Card | None, say: Callable[[str], None]) -> Iterator[Card]:
    """Yields the given card, or else the first free one, or the CPU if there is none."""
    if card is None and (device == "host" or not cards()):
        _explain_missing_card(device, say)
        yield host_card()
        return
    with _first_free([card] if card else cards(), say) as free_card:
        yield free_card


def _explain_missing_card(device: str, say: Callable[[str], None]) -> None:
    """Raises `InputError` if the user asked for a GPU."""
    if device == "cuda":
        raise InputError(f"device=cuda needs a GPU. {why_no_card()} Or use device=host.")
    if device == "auto":
        why = why_unusable()
        opening = f"The GPU cannot be used. {why}\nUntil then," if why else "No GPU, so"
        say(f"{opening} kernels are checked on the CPU and not timed.")


@contextmanager
def _first_free(candidates: Sequence[Card], say: Callable[[str], None]) -> Iterator[Card]:
    """Waits for a card, and locks it. The system drops the lock however the job ends."""
    # Any user may add a lock here, or take one.
    with suppress(FileExistsError):
        LEASES.mkdir()
        LEASES.chmod(0o777)
    for attempt in count():
        for candidate in candidates:
            lock = FileLock(LEASES / f"{candidate.uuid}.lock", mode=0o666)
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                continue
            with held:
                yield candidate
            return
        if attempt == 0:
            say("Waiting for a GPU: other gpubench jobs have them all.")
        time.sleep(_POLL_S)
