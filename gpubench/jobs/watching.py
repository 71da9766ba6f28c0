"""Runs batches in a worker that one of NVIDIA's tools watches."""

from collections.abc import Callable, Iterable
from pathlib import Path

from gpubench.model import Card, Status
from gpubench.worker.messages import Batch, Outcome
from gpubench.worker.supervisor import CannotStart, Worker

# A problem's key, and a position in it.
Place = tuple[str, int]


def watch(
    card: Card, command: Callable[[Path], list[str]], logs: Path, batches: Iterable[Batch]
) -> tuple[dict[Place, Outcome], str]:
    """The outcomes under a tool, and why its worker could not start, if that ended them."""

    def wrapper() -> list[str]:
        logs.mkdir(exist_ok=True)
        log = logs / f"{len(list(logs.iterdir()))}.log"
        log.touch()
        return command(log)

    outcomes: dict[Place, Outcome] = {}
    try:
        with Worker(card, wrapper) as worker:
            for batch in batches:
                outcomes |= {(batch.problem, row): it for row, it in worker.run(batch).items()}
    except CannotStart as error:
        return outcomes, error.worded("Check that the tool can run a program on this card.")
    return outcomes, ""


def why_stopped(outcome: Outcome) -> str:
    """Why a row did not run to its end under a tool, or nothing if it did."""
    if outcome.status is Status.TIMEOUT:
        return "it outlasted timeout_s. Raise timeout_s."
    if outcome.status is Status.CHECKED:
        return ""
    return outcome.message.partition("\n")[0] or outcome.status.value


def texts(logs: Path) -> list[str]:
    return [log.read_text(errors="replace") for log in logs.iterdir()]
