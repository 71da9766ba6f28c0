"""The pass of `sanitize=true`. It ends before any timing begins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import toolkit
from gpubench.devices.cuda import sanitizer
from gpubench.findings.finding import Finding, as_findings
from gpubench.findings.nvidia_tools import SanitizerFault, SanitizerMissing
from gpubench.jobs.builds import Builds
from gpubench.jobs.problem import Problem
from gpubench.jobs.watching import Place, texts, watch, why_stopped
from gpubench.model import Card, Status
from gpubench.worker.messages import Batch, Outcome

_FOREIGN = (
    "Not fully sanitized: it launches no kernel from the experiment's sources, and those of CuPy "
    "and of other APIs are not watched."
)


class Sanitizing:
    """What compute-sanitizer found in each problem. A row that it did not watch gets a warning."""

    def __init__(self, card: Card, problems: Sequence[Problem], builds: Builds) -> None:
        self._card = replace(card, backend=sanitizer.BACKEND)
        self._problems, self._builds = problems, builds
        self._places = [(it.key, row) for it in problems for row in range(len(it))]
        # By problem key, then row.
        self._failures: dict[str, dict[int, Outcome]] = defaultdict(dict)
        self._warnings: dict[Place, list[str]] = defaultdict(list)
        self._sanitized = False
        if problems:
            with TemporaryDirectory() as logs:
                self._sanitize(Path(logs))

    def failures(self, problem: Problem, rows: Sequence[int]) -> dict[int, Outcome]:
        found = self._failures[problem.key]
        return {row: found[row] for row in rows if row in found}

    def added_to(self, problem: Problem, outcomes: Mapping[int, Outcome]) -> dict[int, Outcome]:
        return {row: self._added_to((problem.key, row), each) for row, each in outcomes.items()}

    def _added_to(self, place: Place, outcome: Outcome) -> Outcome:
        # A row that fails by itself fails under a tool too, and that is no news.
        if outcome.status not in (Status.OK, Status.CHECKED):
            return outcome
        foreign = [_FOREIGN] if self._sanitized and not outcome.launched else []
        warnings = (*outcome.warnings, *self._warnings.get(place, ()), *foreign)
        return replace(outcome, warnings=as_findings(warnings))

    def _sanitize(self, logs: Path) -> None:
        program = toolkit.program("compute-sanitizer")
        if program is None:
            return self._warn_all(SanitizerMissing())
        for tool in sanitizer.TOOLS:
            command = partial(sanitizer.command, program, tool)
            batches = map(self._batch, self._problems)
            outcomes, error = watch(self._card, command, logs / tool, batches)
            for (key, row), outcome in outcomes.items():
                if any(isinstance(cause, SanitizerFault) for cause in outcome.causes):
                    self._failures[key][row] = outcome
            gave_up = sanitizer.complaint("".join(texts(logs / tool)), lasting=True)
            if not self._sanitized and (gave_up or (error and not outcomes)):
                return self._warn_all(gave_up or error)
            self._sanitized = True
            for place in self._places:
                if why := gave_up or (why_stopped(outcomes[place]) if place in outcomes else error):
                    self._warnings[place].append(f"Not sanitized by {tool}: {why}")

    def _batch(self, problem: Problem) -> Batch:
        whole, _ = self._builds.batch(problem, range(len(problem)))
        return replace(whole.without(self._failures[problem.key]), guard_bytes=0)

    def _warn_all(self, why: Finding | str) -> None:
        for place in self._places:
            self._warnings[place].append(f"Not sanitized: {why}")
