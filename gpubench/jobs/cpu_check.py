"""Gives each variant's best rows the CPU check at the `small` sizes, while a GPU times the rest.

One process at the lowest priority plans the job for the CPU, and keeps a few workers busy. Rows
that may yet win are checked ahead, so that little is left to wait for when the timing ends.
"""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import count
from multiprocessing.connection import Connection
from queue import PriorityQueue
from tempfile import TemporaryDirectory
from threading import Condition, Lock, Thread
from typing import NamedTuple, Self

from gpubench.child import Child, ChildDied
from gpubench.config.job import Job
from gpubench.devices.host import toolchain
from gpubench.devices.host.card import host_card
from gpubench.errors import InputError
from gpubench.jobs.builds import Builds
from gpubench.jobs.plan import plan
from gpubench.jobs.problem import Problem
from gpubench.model import Card, Status, Value, label
from gpubench.store.writer import RunWriter
from gpubench.variants.variant import Configuration
from gpubench.worker.messages import Outcome
from gpubench.worker.supervisor import Worker

# When the timing ends, the check gets this share of the time so far. A run that is over in a
# moment lasts up to `PATIENCE_S` in all, which a first check needs to build its runtime.
WAIT_SHARE = 0.15
PATIENCE_S = 5.0
# Of each variant, so that a long sweep of knobs does not keep the cores busy throughout.
_MOST_AHEAD = 16
_MOST_WORKERS = 6
_UNCHECKED = "unchecked"
_FAULTS = (Status.WRONG, Status.CRASHED)

# A variant's name, and its parameters but those that `small` sets: one row at every small size.
_Choice = tuple[str, tuple[tuple[str, Value], ...]]


class _Verdict(NamedTuple):
    status: str
    message: str = ""
    point: str = ""

    def gravity(self) -> tuple[bool, bool]:
        return self.status in _FAULTS, self.status == _UNCHECKED


_LATE = _Verdict(_UNCHECKED, "It had not finished when the timing ended. Run with device=host.")
_ABSENT = _Verdict(_UNCHECKED, "`where` leaves its best knobs out at the small sizes on the CPU.")


class CpuCheck:
    """Saves each variant's gravest verdict in the manifest. Idle on the CPU, or without `small`."""

    def __init__(self, job: Job, card: Card) -> None:
        self._job, self._started_s = job, time.monotonic()
        self._applies = card.info.kind != "host" and bool(job.experiment.small)
        self._winners: dict[_Choice, None] = {}
        self._ahead: set[_Choice] = set()
        self._asked: Counter[tuple[bool, str]] = Counter()
        self._verdicts: dict[_Choice, _Verdict] = {}
        # Set once no more verdicts can come, and stands for those that are missing.
        self._ending: _Verdict | None = None
        self._news = Condition()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if not self._applies:
            return self
        try:
            host = host_card()
        except InputError as error:
            self._ending = _Verdict(_UNCHECKED, str(error))
            return self
        # The check is killed when time is up, and its builds cannot tidy up after themselves.
        scratch = self._stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        # Nothing in case.py may reach the card that is being timed.
        wrapper = ["nice", "-n", "19", "env", "CUDA_VISIBLE_DEVICES=", f"TMPDIR={scratch}"]
        self._child = self._stack.enter_context(closing(Child(_serve, wrapper)))
        self._child.send((self._job, host))
        Thread(target=self._listen, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def look_ahead(self, problem: Problem, outcomes: Iterable[Outcome]) -> None:
        """Offers the rows that were right on the GPU at a small size, if they launch kernels."""
        for outcome in outcomes if self._applies else ():
            choice = _choice(self._job, problem, problem[outcome.row])
            room = choice not in self._ahead and self._asked[True, choice[0]] < _MOST_AHEAD
            can_run = outcome.launched and problem[outcome.row].variant.runs_on_cpu
            if room and outcome.status is Status.CHECKED and can_run:
                self._ahead.add(choice)
                self._ask(choice, is_guess=True)

    def add_winners(self, problem: Problem, writer: RunWriter) -> None:
        """Asks for the best rows of a problem that is saved, and saves the faults found so far."""
        best = [row for row in writer.rows_of(problem.key) if row.get("best") and row.get("code")]
        for position in problem.by_position(best) if self._applies else ():
            choice = _choice(self._job, problem, problem[position])
            if choice not in self._winners and problem[position].variant.runs_on_cpu:
                self._winners[choice] = None
                self._ask(choice, is_guess=False)
        self._save(writer, faults_only=True)

    def finish(self, writer: RunWriter) -> None:
        spent_s = time.monotonic() - self._started_s
        with self._news:
            self._news.wait_for(
                lambda: self._ending or self._winners.keys() <= self._verdicts.keys(),
                max(WAIT_SHARE * spent_s, PATIENCE_S - spent_s),
            )
        self._save(writer, faults_only=False)

    def _ask(self, choice: _Choice, is_guess: bool) -> None:
        """Winners come before guesses, and among either the variants take turns."""
        self._asked[is_guess, choice[0]] += 1
        if not self._ending:
            self._child.send(((is_guess, self._asked[is_guess, choice[0]]), choice))

    def _save(self, writer: RunWriter, faults_only: bool) -> None:
        # A fault from before a resume stands, whether or not there is time to find it again.
        saved = {name: _Verdict(**it) for name, it in writer.manifest.get("cpu_check", {}).items()}
        found = {name: it for name, it in saved.items() if it.status in _FAULTS}
        for choice in self._winners:
            it = self._verdicts.get(choice) or self._ending or _LATE
            if it.status in _FAULTS or not faults_only:
                found[choice[0]] = max(found.get(choice[0], it), it, key=_Verdict.gravity)
        writer.note(cpu_check={name: it._asdict() for name, it in found.items()})

    def _listen(self) -> None:
        # The pipe is closed under this thread when the run ends.
        with suppress(OSError):
            while not self._ending:
                try:
                    choice, verdict = self._child.receive(None)
                    self._verdicts[choice] = verdict
                except ChildDied as death:
                    self._ending = _Verdict(_UNCHECKED, f"Its process ended ({death}).")
                with self._news:
                    self._news.notify()


def _choice(job: Job, problem: Problem, configuration: Configuration) -> _Choice:
    point = {**problem.params, **configuration.knobs}
    kept = sorted(point.keys() - job.experiment.small.keys())
    return configuration.variant.name, tuple((name, point[name]) for name in kept)


def _serve(connection: Connection) -> None:
    # What case.py and the kernels print has been printed once, by the GPU's worker.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    job, host = connection.recv()
    checker = _Checker(job, host, connection)
    for _ in range(min(_MOST_WORKERS, len(os.sched_getaffinity(0)) // 3 or 1)):
        Thread(target=checker.work, daemon=True).start()
    Thread(target=toolchain.runtime, daemon=True).start()
    for order in count():
        priority, choice = connection.recv()
        checker.queue.put((priority, order, choice))


class _Checker:
    def __init__(self, job: Job, host: Card, connection: Connection) -> None:
        self.queue: PriorityQueue[tuple[object, int, _Choice]] = PriorityQueue()
        self._job, self._host, self._connection = job, host, connection
        self._builds = Builds(job, host.info)
        self._begun: set[_Choice] = set()
        self._lock = Lock()

    @cached_property
    def _problems(self) -> list[Problem]:
        """Planned anew, since launches and `where` may depend on the device."""
        return plan(self._job.experiment, self._host.info, self._builds.names)

    def work(self) -> None:
        with Worker(self._host) as worker:
            for choice in self._choices():
                try:
                    verdict = self._check(worker, choice)
                except Exception as error:
                    verdict = _Verdict(_UNCHECKED, str(error))
                with self._lock:
                    self._connection.send((choice, verdict))

    def _choices(self) -> Iterator[_Choice]:
        while True:
            *_, choice = self.queue.get()
            with self._lock:
                is_new = choice not in self._begun
                self._begun.add(choice)
            if is_new:
                yield choice

    def _check(self, worker: Worker, choice: _Choice) -> _Verdict:
        with self._lock:
            problems, chosen = self._problems, dict(choice[1])
            rows = [
                (problem, position)
                for problem in problems
                if all(chosen.get(name, value) == value for name, value in problem.params.items())
                for position in problem.matching(choice[0], chosen)
            ]
        verdict = _Verdict(Status.CHECKED.value) if rows else _ABSENT
        declined = []
        for problem, position in rows:
            batch, settled = self._builds.batch(problem, [position])
            outcome = (settled or worker.run(batch))[position]
            point = label({**problem.params, **problem[position].knobs})
            # With no launch to its name, it is the Python around the kernels that failed here.
            if outcome.status in _FAULTS and outcome.launched:
                return _Verdict(outcome.status.value, outcome.message, point)
            if outcome.status is Status.SKIPPED and not outcome.launched:
                declined.append(_Verdict(_UNCHECKED, outcome.message, point))
            elif outcome.status is not Status.CHECKED:
                verdict = _Verdict(_UNCHECKED, outcome.message, point)
        # A variant need not take every size.
        return declined[-1] if 0 < len(declined) == len(rows) else verdict
