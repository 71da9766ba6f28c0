"""The worker and the builds of a job that has no process but the caller's."""

import gc
import random
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from gpubench.check.seeds import GlobalGenerators
from gpubench.config.job import Job
from gpubench.devices.cuda.cards import BACKEND
from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import compiler, generators
from gpubench.errors import Failure
from gpubench.findings.worker import AfterCrash
from gpubench.findings.wrong import OnMadeUpInputs
from gpubench.jobs.builds import Builds
from gpubench.model import Activity, Card, DeviceInfo, Status
from gpubench.timing.second_measurement import other_threads_exist
from gpubench.worker.batch import BatchRunner
from gpubench.worker.messages import Batch, Outcome
from gpubench.worker.supervisor import Stop, Worker

# Python 3.12 starts with some hundreds of frozen objects. A program that freezes has far more.
_FROZEN_BY_PYTHON = 2000


@contextmanager
def borrowed(card: Card) -> Iterator[GlobalGenerators]:
    """The device, with its generators. Afterwards the caller's process is as it was."""
    with ExitStack() as undo:
        # Rewinding a generator would repeat the numbers that another thread has drawn meanwhile.
        are_shared = other_threads_exist()
        if not are_shared:
            undo.callback(random.setstate, random.getstate())
            undo.callback(np.random.set_state, np.random.get_state())
        undo.enter_context(generators.rewinding(card=card.backend == BACKEND))
        undo.enter_context(compiler.borrowing())
        if card.backend == BACKEND:
            from gpubench.devices.cuda.visit import visiting

            device: Device = undo.enter_context(visiting(card))
        else:
            device = resolve_name(card.backend)(card)
        undo.callback(_set_switches, device, device.switches.read())
        # So that a collection need not search the user's objects, which takes a tenth of a second.
        # A caller who has frozen some has seen to that, and unfreezing would undo it.
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            gc.freeze()
            undo.callback(gc.unfreeze)
        yield GlobalGenerators(device, are_shared)


def _set_switches(device: Device, positions: dict[str, Any]) -> None:
    # After a crash every call to CUDA fails, and the caller must still get the rows.
    with suppress(RuntimeError):
        device.switches.set(positions)


class InlineWorker(Worker):
    """Runs the batches itself. No new process can help after a crash."""

    def __init__(
        self, card: Card, generators: GlobalGenerators, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        super().__init__(card, lazy=True)
        self._device = generators.device
        self._messages: list[object] = []
        self.runner = BatchRunner(self._device, functions, self._messages.append, generators)
        self._has_crashed = False

    def _attempt(self, batch: Batch, outcomes: dict[int, Outcome]) -> Stop | None:
        last = Activity("starting")
        if self._has_crashed:
            return Stop(last, Status.SKIPPED, (AfterCrash(),))
        finished = self.runner.run(batch)
        for message in self._messages:
            if isinstance(message, Activity):
                last = message
            elif isinstance(message, Outcome):
                outcomes[message.row] = message
        self._messages.clear()
        stop = self._note(batch, finished, last)
        try:
            self._device.synchronize()
        except Failure:
            self._has_crashed = True
        if stop and self._has_crashed:
            causes = (*stop.causes, OnMadeUpInputs(last.trial)) if last.trial else stop.causes
            return replace(stop, activity=Activity(last.doing, last.row), causes=causes)
        return stop


class InlineBuilds(Builds):
    """With no threads, since the second measurement must wait on any that it finds."""

    def __init__(self, job: Job, device: DeviceInfo) -> None:
        super().__init__(job, device)
        self._builders = self._helpers = AtOnce()  # type: ignore[assignment]


class AtOnce(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future
