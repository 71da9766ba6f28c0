"""The worker and the builds of a job that has no process but the caller's."""

import gc
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from gpubench.check.dataset import Dataset
from gpubench.config.job import Job
from gpubench.devices.cuda.cards import BACKEND
from gpubench.devices.protocol import Device
from gpubench.errors import Failure
from gpubench.findings.finding import as_findings
from gpubench.jobs.builds import Builds
from gpubench.model import Activity, Card, DeviceInfo, Status
from gpubench.worker.batch import BatchRun
from gpubench.worker.messages import Batch, Outcome
from gpubench.worker.supervisor import Worker

RESTART = "CUDA cannot recover from that: restart this process, or the notebook's kernel."


@contextmanager
def borrowed(card: Card) -> Iterator[Device]:
    """The device. Afterwards, random numbers and memory are as they were."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if card.backend == BACKEND:
            from gpubench.devices.cuda.visit import visiting

            device: Device = undo.enter_context(visiting(card))
        else:
            device = resolve_name(card.backend)(card)
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        # So that a collection need not search the user's objects, which takes a tenth of a second.
        gc.freeze()
        undo.callback(gc.unfreeze)
        undo.callback(gc.collect)
        yield device


class InlineWorker(Worker):
    def __init__(
        self, card: Card, device: Device, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        super().__init__(card, lazy=True)
        self._device, self._functions = device, functions
        self._data: dict[str, Dataset | None] = {}
        self._spoilt = False

    def forget_data(self) -> None:
        self._data = {}
        gc.collect()

    def _attempt(
        self, batch: Batch, outcomes: dict[int, Outcome]
    ) -> tuple[Activity, Status | None, str]:
        last = Activity("starting")
        if self._spoilt:
            return last, Status.SKIPPED, f"another variant crashed. {RESTART}"

        def receive(message: object) -> None:
            nonlocal last
            if isinstance(message, Activity):
                last = message
            elif isinstance(message, Outcome):
                outcomes[message.row] = _reworded(message)

        data = self._data.get(batch.problem)
        had_other = data is None and bool(self._data)
        self.forget_data()
        if had_other:
            self._device.release()
        run = BatchRun(self._device, self._functions, batch, data, receive)
        del data
        finished = run.run()
        self.facts |= finished.facts
        if finished.bad_case:
            self.case_errors[batch.problem] = finished.reason
        if not finished.corrupted:
            self._data[batch.problem] = run.data
            return last, None, ""
        reason = f"the device failed while {last.doing}: {finished.reason}"
        try:
            self._device.synchronize()
        except Failure:
            self._spoilt, last = True, replace(last, shared=False)
            reason = f"{_without_remedy(reason)} {RESTART}"
        return last, None, reason


def _reworded(outcome: Outcome) -> Outcome:
    if outcome.status is not Status.CRASHED:
        return outcome
    return replace(outcome, causes=as_findings([f"{_without_remedy(outcome.message)} {RESTART}"]))


def _without_remedy(message: str) -> str:
    return message.partition(" sanitize=true")[0]


class InlineBuilds(Builds):
    """With no threads, since the second measurement must wait on any that it finds."""

    def __init__(self, job: Job, device: DeviceInfo) -> None:
        super().__init__(job, device)
        self._builders = self._helpers = _AtOnce()  # type: ignore[assignment]


class _AtOnce(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future
