"""Gives each variant's best rows the CPU check at the `small` sizes, while a GPU times the rest.

The work is done by a process at the lowest priority. Rows that may yet win are checked ahead,
so that little is left to wait for when the timing ends.
"""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from tempfile import TemporaryDirectory
from threading import Condition, Thread
from typing import Self

from gpubench.child import Child, ChildDied
from gpubench.config.job import Job
from gpubench.devices.host.card import host_card
from gpubench.errors import InputError
from gpubench.jobs.cpu_checker import UNCHECKED, CpuRequest, CpuResult, serve
from gpubench.jobs.problem import Problem
from gpubench.model import Card, Status
from gpubench.store.writer import RunWriter
from gpubench.variants.variant import Variant
from gpubench.worker.messages import Outcome

# When the timing ends, the check gets this share of the time so far. A run that is over in a
# moment lasts up to `PATIENCE_S` in all, which a first check needs to build its runtime.
WAIT_SHARE = 0.15
PATIENCE_S = 5.0
# Of each variant, so that a long sweep of knobs does not keep the cores busy throughout.
_MOST_GUESSES = 16

_TOO_LATE = CpuResult(UNCHECKED, "It had not finished when the timing ended. Run with device=host.")


class CpuCheck:
    """Saves each variant's worst result in the manifest. Idle on the CPU, or without `small`."""

    def __init__(self, job: Job, card: Card) -> None:
        self._job, self._started_s = job, time.monotonic()
        self._applies = card.info.kind != "host" and bool(job.experiment.small)
        # The requests for best rows, in their order, and those for rows that may become the best.
        self._winners: dict[CpuRequest, None] = {}
        self._guesses: set[CpuRequest] = set()
        # By whether they were guesses, and by variant.
        self._request_counts: Counter[tuple[bool, str]] = Counter()
        self._results: dict[CpuRequest, CpuResult] = {}
        # Set once no more results can come, and stands for those that are missing.
        self._stopped: CpuResult | None = None
        self._new_result = Condition()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if not self._applies:
            return self
        try:
            host = host_card()
        except InputError as error:
            self._stopped = CpuResult(UNCHECKED, str(error))
            return self
        # The check is killed when time is up, and its builds cannot tidy up after themselves.
        scratch = self._stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        # Nothing in case.py may reach the card that is being timed.
        wrapper = ["nice", "-n", "19", "env", "CUDA_VISIBLE_DEVICES=", f"TMPDIR={scratch}"]
        self._child = self._stack.enter_context(closing(Child(serve, wrapper)))
        self._child.send((self._job, host))
        Thread(target=self._receive_results, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def look_ahead(self, problem: Problem, outcomes: Iterable[Outcome]) -> None:
        """Asks for the rows that were right on the GPU at a small size, if they launch kernels."""
        if not (self._applies and problem.check_only):
            return
        for outcome in outcomes:
            request = self._request(problem, outcome.row)
            can_run = outcome.launched and self._covers(problem[outcome.row].variant)
            is_wanted = outcome.status is Status.CHECKED and request not in self._guesses
            has_room = self._request_counts[True, request.variant] < _MOST_GUESSES
            if can_run and is_wanted and has_room:
                self._guesses.add(request)
                self._ask(request, is_guess=True)

    def add_winners(self, problem: Problem, writer: RunWriter) -> None:
        """Asks for the best rows of a problem that is saved, and saves the faults found so far."""
        if not self._applies:
            return
        best = [row for row in writer.rows_of(problem.key) if row.get("best") and row.get("code")]
        for position in problem.by_position(best):
            request = self._request(problem, position)
            if request not in self._winners and self._covers(problem[position].variant):
                self._winners[request] = None
                self._ask(request, is_guess=False)
        self._save(writer, faults_only=True)

    def _covers(self, variant: Variant) -> bool:
        return variant.runs_on_cpu and not self._job.experiment.is_old(variant)

    def finish(self, writer: RunWriter) -> None:
        """Waits a little for the winners' results, and saves them."""
        spent_s = time.monotonic() - self._started_s
        with self._new_result:
            self._new_result.wait_for(
                lambda: self._stopped or self._winners.keys() <= self._results.keys(),
                max(WAIT_SHARE * spent_s, PATIENCE_S - spent_s),
            )
        self._save(writer, faults_only=False)

    def _request(self, problem: Problem, position: int) -> CpuRequest:
        configuration = problem[position]
        point = {**problem.params, **configuration.knobs}
        names = sorted(point.keys() - self._job.experiment.small.keys())
        return CpuRequest(configuration.variant.name, tuple((name, point[name]) for name in names))

    def _ask(self, request: CpuRequest, is_guess: bool) -> None:
        """Winners come before guesses, and among either the variants take turns."""
        self._request_counts[is_guess, request.variant] += 1
        priority = is_guess, self._request_counts[is_guess, request.variant]
        if not self._stopped:
            self._child.send((priority, request))

    def _save(self, writer: RunWriter, faults_only: bool) -> None:
        by_variant = {}
        for variant, saved in writer.manifest.get("cpu_check", {}).items():
            # A fault from before a resume stands, whether or not there is time to find it again.
            if CpuResult(**saved).is_fault:
                by_variant[variant] = CpuResult(**saved)
        for request in self._winners:
            result = self._results.get(request) or self._stopped or _TOO_LATE
            if result.is_fault or not faults_only:
                earlier = by_variant.get(request.variant, result)
                by_variant[request.variant] = max(earlier, result, key=_severity)
        writer.note(cpu_check={name: result._asdict() for name, result in by_variant.items()})

    def _receive_results(self) -> None:
        # The pipe is closed under this thread when the run ends.
        with suppress(OSError):
            while not self._stopped:
                try:
                    request, result = self._child.receive(None)
                    self._results[request] = result
                except ChildDied as death:
                    self._stopped = CpuResult(UNCHECKED, f"Its process ended ({death}).")
                with self._new_result:
                    self._new_result.notify()


def _severity(result: CpuResult) -> int:
    if result.is_fault:
        return 2
    return 1 if result.status == UNCHECKED else 0
