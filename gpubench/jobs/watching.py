"""Runs batches in a worker that one of NVIDIA's tools watches."""

from collections.abc import Callable, Iterable
from pathlib import Path

from gpubench.findings.finding import Finding
from gpubench.findings.jobs import ToolCannotStart, TooSlowUnderTool
from gpubench.model import Card, Status
from gpubench.worker.messages import Batch, Outcome
from gpubench.worker.supervisor import CannotStart, Worker

# A problem's key, and a row's position in it.
RowAddress = tuple[str, int]


def run_under_tool(
    card: Card, command: Callable[[Path], list[str]], logs: Path, batches: Iterable[Batch]
) -> tuple[dict[RowAddress, Outcome], Finding | None]:
    """Returns the outcomes, and why the worker could not start, if that cut them short.

    `command` takes the file that the tool shall write to. Each new worker gets one in `logs`.
    """

    def command_with_new_log() -> list[str]:
        logs.mkdir(exist_ok=True)
        log = logs / f"{len(list(logs.iterdir()))}.log"
        log.touch()
        return command(log)

    outcomes: dict[RowAddress, Outcome] = {}
    try:
        with Worker(card, command_with_new_log) as worker:
            for batch in batches:
                for position, outcome in worker.run(batch).items():
                    outcomes[batch.problem, position] = outcome
    except CannotStart as error:
        remedy = "Check that the tool can run a program on this card."
        return outcomes, ToolCannotStart(error.worded(remedy))
    return outcomes, None


def why_stopped(outcome: Outcome) -> tuple[Finding, ...]:
    """Why a row did not run to its end under a tool, or nothing if it did."""
    if outcome.status is Status.TIMEOUT:
        return (TooSlowUnderTool(),)
    return outcome.causes[:1]


def read_logs(logs: Path) -> list[str]:
    return [log.read_text(errors="replace") for log in logs.iterdir()]
