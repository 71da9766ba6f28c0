"""The job's side of the worker: hands it batches, and replaces it when a kernel brings it down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gpubench.child import Child, ChildDied
from gpubench.errors import InputError
from gpubench.findings.finding import Finding
from gpubench.findings.worker import DeviceFailed, ProcessEnded, SetUpTimedOut, TimedOut
from gpubench.model import Activity, Card, Status
from gpubench.worker import head_start
from gpubench.worker.messages import Batch, Finished, Outcome
from gpubench.worker.process import serve, serve_with_pytorch

# Long enough for a profiler to write what it gathered.
_TOOL_EXIT_S = 120
_REMEDIES = {
    "busy or unavailable": (
        "In exclusive-process mode a card takes one process: stop the one that nvidia-smi lists."
    ),
    "out of memory": "Free the card's memory: nvidia-smi lists what holds it.",
}


class CannotStart(InputError):
    """Its arguments are the card's name, and the error that making the device gave."""

    def worded(self, otherwise: str) -> str:
        name, cause = self.args
        remedy = next(
            (advice for sign, advice in _REMEDIES.items() if sign in cause.lower()), otherwise
        )
        return f"Could not start work on {name} ({cause}). {remedy}"

    def __str__(self) -> str:
        return self.worded("`gpubench doctor` checks the set-up.")


@dataclass(frozen=True)
class Stop:
    """Why a batch ended before all its rows had outcomes."""

    # What the worker had last announced.
    activity: Activity
    status: Status
    causes: tuple[Finding, ...]
    # Whether the worker stopped by itself, and so has given any row to blame its outcome.
    is_explained: bool = False


class Worker:
    """`wrapper` gives the command, if any, under which each new process runs.

    A `lazy` one leaves the card alone until its first batch.
    """

    def __init__(
        self, card: Card, wrapper: Callable[[], Sequence[str]] | None = None, lazy: bool = False
    ) -> None:
        self._card, self._wrapper, self._lazy = card, wrapper, lazy
        self._child: Child | None = None
        # The next process, if it has been started ahead. It has not touched the card.
        self._successor: Child | None = None
        self._ready = False
        self.facts: dict[str, Any] = {}
        # By problem, why its `case()` failed.
        self.case_errors: dict[str, tuple[Finding, ...]] = {}

    def __enter__(self) -> Self:
        # Started at once, so that the device comes up while the job compiles.
        if not self._lazy:
            self._start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.stop(gently=error_type is None)
        if self._successor:
            self._successor.close()

    def run(self, batch: Batch) -> dict[int, Outcome]:
        """An outcome for each of the batch's rows."""
        outcomes: dict[int, Outcome] = {}
        while pending := (batch := batch.without(outcomes)).rows:
            if not (stop := self._attempt(batch, outcomes)):
                continue
            last, crash = stop.activity, (stop.activity.row, stop.activity.trial)
            if last.trial and crash not in batch.crashes:
                # The row is right on the given inputs, so it runs again, without these.
                batch = replace(batch, crashes=batch.crashes | {crash})
            elif stop.is_explained and any(row in outcomes for row in pending):
                continue
            elif last.shared and not batch.careful:
                batch = replace(batch, careful=True)
            else:
                culprits = pending if last.row is None or last.row in outcomes else [last.row]
                for row in culprits:
                    outcomes.setdefault(row, Outcome(row, stop.status, stop.causes))
        return outcomes

    def _attempt(self, batch: Batch, outcomes: dict[int, Outcome]) -> Stop | None:
        """Gathers outcomes until the batch ends. Returns why, if that was too early."""
        child = self._ready_child()
        child.send(batch)
        if batch.extension_folders and self._card.info.kind == "cuda" and not self._successor:
            # A process that loads an extension is replaced, and most of a start is imports.
            self._successor = Child(serve_with_pytorch)
        last = Activity("starting", allowance_s=None)
        timeout_s, setup_timeout_s = batch.settings.timeout_s, batch.settings.setup_timeout_s
        limit_s = None
        try:
            while True:
                new_outcomes, message = child.receive(limit_s)
                outcomes.update((outcome.row, outcome) for outcome in new_outcomes)
                match message:
                    case Activity(allowance_s=None) as last:
                        limit_s = setup_timeout_s
                    case Activity(allowance_s=allowance_s) as last:
                        limit_s = timeout_s + (allowance_s or 0)
                    case Finished() as finished:
                        break
        except TimeoutError:
            self.stop()
            if last.allowance_s is None:
                return Stop(last, Status.TIMEOUT, (SetUpTimedOut(setup_timeout_s or 0),))
            return Stop(last, Status.TIMEOUT, (TimedOut(last.doing, timeout_s),))
        except ChildDied as death:
            self.stop()
            return Stop(last, Status.CRASHED, (ProcessEnded(last.doing, str(death)),))
        if finished.corrupted or finished.is_declined:
            self.stop(gently=True)
        return self._note(batch, finished, last)

    def _note(self, batch: Batch, finished: Finished, last: Activity) -> Stop | None:
        self.facts |= finished.facts
        if finished.bad_case:
            self.case_errors[batch.problem] = finished.causes
        if not finished.corrupted:
            return None
        causes = DeviceFailed(last.doing), *finished.causes
        return Stop(last, Status.CRASHED, causes, is_explained=True)

    def _start(self) -> Child:
        if self._wrapper:
            self._child = Child(serve, self._wrapper())
        else:
            self._child = self._successor or head_start.take() or Child(serve)
            self._successor = None
        self._ready = False
        self._child.send(self._card)
        return self._child

    def _ready_child(self) -> Child:
        child = self._child or self._start()
        if not self._ready:
            try:
                error = child.receive(None)
            except ChildDied as death:
                error = str(death)
            if error:
                # A tool writes its reason as it exits.
                self.stop(gently=True)
                raise CannotStart(self._card.info.name, error)
            self._ready = True
        return child

    def stop(self, gently: bool = False) -> None:
        if self._child:
            self._child.close(_TOOL_EXIT_S if gently and self._wrapper else 0)
            self._child = None
