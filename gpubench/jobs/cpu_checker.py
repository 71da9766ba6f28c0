"""The process behind `CpuCheck`. It plans the job for the CPU, and keeps a few workers busy."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from multiprocessing.connection import Connection
from queue import PriorityQueue
from threading import Lock, Thread
from typing import NamedTuple

from gpubench.config.job import Job
from gpubench.devices.host import toolchain
from gpubench.jobs.builds import Builds
from gpubench.jobs.plan import plan
from gpubench.jobs.problem import Problem
from gpubench.model import Card, Status, Value, label
from gpubench.worker.supervisor import Worker

UNCHECKED = "unchecked"
_FAULTS = (Status.WRONG, Status.CRASHED)
_CORES_PER_WORKER, _MOST_WORKERS = 3, 6


class CpuRequest(NamedTuple):
    """One configuration, to be checked at every small size."""

    variant: str
    # Its parameters by name, apart from those that `small` sets.
    params: tuple[tuple[str, Value], ...]


class CpuResult(NamedTuple):
    """Saved in the manifest under `cpu_check`."""

    # `checked`, `wrong`, `crashed` or `unchecked`.
    status: str
    message: str = ""
    # The parameters that the message is about.
    point: str = ""

    @property
    def is_fault(self) -> bool:
        return self.status in _FAULTS


def serve(connection: Connection) -> None:
    """Receives the job, then requests with their priorities, and answers each with its result."""
    # What case.py and the kernels print has been printed once, by the GPU's worker.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    job, host = connection.recv()
    checker = _Checker(job, host, connection)
    workers = max(1, len(os.sched_getaffinity(0)) // _CORES_PER_WORKER)
    for _ in range(min(workers, _MOST_WORKERS)):
        Thread(target=checker.work, daemon=True).start()
    Thread(target=toolchain.runtime, daemon=True).start()
    for arrival in count():
        priority, request = connection.recv()
        checker.queue.put((priority, arrival, request))


class _Checker:
    def __init__(self, job: Job, host: Card, connection: Connection) -> None:
        self.queue: PriorityQueue[tuple[object, int, CpuRequest]] = PriorityQueue()
        self._job, self._host, self._connection = job, host, connection
        self._builds = Builds(job, host.info)
        self._begun: set[CpuRequest] = set()
        self._lock = Lock()

    def work(self) -> None:
        """Answers requests for ever, with a worker of its own."""
        with Worker(self._host) as worker:
            for request in self._new_requests():
                try:
                    result = self._check(worker, request)
                except Exception as error:
                    result = CpuResult(UNCHECKED, str(error))
                with self._lock:
                    self._connection.send((request, result))

    def _new_requests(self) -> Iterator[CpuRequest]:
        while True:
            *_, request = self.queue.get()
            with self._lock:
                is_new = request not in self._begun
                self._begun.add(request)
            if is_new:
                yield request

    @cached_property
    def _problems(self) -> list[Problem]:
        """Planned anew, since launches and `where` may depend on the device."""
        return plan(self._job.experiment, self._host.info, self._builds.names)

    def _rows_of(self, request: CpuRequest) -> list[tuple[Problem, int]]:
        params = dict(request.params)
        with self._lock:
            return [
                (problem, position)
                for problem in self._problems
                if all(params.get(name, value) == value for name, value in problem.params.items())
                for position in problem.matching(request.variant, params)
            ]

    def _check(self, worker: Worker, request: CpuRequest) -> CpuResult:
        rows = self._rows_of(request)
        if not rows:
            return CpuResult(
                UNCHECKED, "`where` leaves its best knobs out at the small sizes on the CPU."
            )
        result, declined = CpuResult(Status.CHECKED.value), []
        for problem, position in rows:
            batch, cannot_run = self._builds.batch(problem, [position])
            outcome = (cannot_run or worker.run(batch))[position]
            point = label({**problem.params, **problem[position].knobs})
            # If nothing was launched, it is the Python around the kernels that failed here.
            if outcome.status in _FAULTS and outcome.launched:
                return CpuResult(outcome.status.value, outcome.message, point)
            if outcome.status is Status.SKIPPED and not outcome.launched:
                declined.append(CpuResult(UNCHECKED, outcome.message, point))
            elif outcome.status is not Status.CHECKED:
                result = CpuResult(UNCHECKED, outcome.message, point)
        # A variant need not take every size.
        return declined[-1] if len(declined) == len(rows) else result
