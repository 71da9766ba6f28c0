"""The pass of `sanitize=true`. It ends before any timing begins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import toolkit
from gpubench.devices.cuda import sanitizer
from gpubench.findings.finding import Finding
from gpubench.findings.jobs import NoKernelToSanitize, NotSanitized
from gpubench.findings.nvidia_tools import SanitizerFault, SanitizerMissing
from gpubench.jobs.builds import Builds
from gpubench.jobs.problem import Problem
from gpubench.jobs.watching import RowAddress, read_logs, run_under_tool, why_stopped
from gpubench.model import Card, Status
from gpubench.worker.messages import Batch, Outcome


class Sanitizing:
    """What compute-sanitizer found in each problem. A row that it did not watch gets a warning."""

    def __init__(self, card: Card, problems: Sequence[Problem], builds: Builds) -> None:
        self._card = replace(card, backend=sanitizer.BACKEND)
        self._problems, self._builds = problems, builds
        self._addresses = [
            (problem.key, position) for problem in problems for position in range(len(problem))
        ]
        # By problem key, then position.
        self._failures: dict[str, dict[int, Outcome]] = defaultdict(dict)
        self._warnings: dict[RowAddress, list[Finding]] = defaultdict(list)
        self._has_run = False
        if problems:
            with TemporaryDirectory() as logs:
                self._sanitize(Path(logs))

    def failures(self, problem: Problem, positions: Sequence[int]) -> dict[int, Outcome]:
        found = self._failures[problem.key]
        return {position: found[position] for position in positions if position in found}

    def with_warnings(
        self, problem: Problem, outcomes: Mapping[int, Outcome]
    ) -> dict[int, Outcome]:
        """The outcomes, with a warning on each right row that was not fully watched."""
        warned = dict(outcomes)
        for position, outcome in outcomes.items():
            warnings = list(self._warnings.get((problem.key, position), ()))
            if self._has_run and not outcome.launched:
                warnings.append(NoKernelToSanitize())
            # A row that fails by itself fails under a tool too, and that is no news.
            if warnings and outcome.status in (Status.OK, Status.CHECKED):
                warned[position] = replace(outcome, warnings=(*outcome.warnings, *warnings))
        return warned

    def _sanitize(self, logs: Path) -> None:
        program = toolkit.program("compute-sanitizer")
        if program is None:
            self._warn_all(NotSanitized((SanitizerMissing(),)))
            return
        for tool in sanitizer.TOOLS:
            command = partial(sanitizer.command, program, tool)
            batches = map(self._batch, self._problems)
            outcomes, start_error = run_under_tool(self._card, command, logs / tool, batches)
            for (key, position), outcome in outcomes.items():
                if any(isinstance(cause, SanitizerFault) for cause in outcome.causes):
                    self._failures[key][position] = outcome
            gave_up = sanitizer.complaint("".join(read_logs(logs / tool)), lasting=True)
            saw_nothing = gave_up or (None if outcomes else start_error)
            if saw_nothing and not self._has_run:
                # The other tools would fare no better.
                self._warn_all(NotSanitized((saw_nothing,)))
                return
            self._has_run = True
            if gave_up:
                self._warn_all(NotSanitized((gave_up,), tool))
            else:
                self._warn_of_missed_rows(tool, outcomes, start_error)

    def _warn_of_missed_rows(
        self, tool: str, outcomes: Mapping[RowAddress, Outcome], start_error: Finding | None
    ) -> None:
        for address in self._addresses:
            if address in outcomes:
                reasons = why_stopped(outcomes[address])
            else:
                reasons = (start_error,) if start_error else ()
            if reasons:
                self._warnings[address].append(NotSanitized(reasons, tool))

    def _batch(self, problem: Problem) -> Batch:
        whole, _ = self._builds.batch(problem, range(len(problem)))
        return replace(whole.without(self._failures[problem.key]), guard_bytes=0)

    def _warn_all(self, warning: Finding) -> None:
        for address in self._addresses:
            self._warnings[address].append(warning)
