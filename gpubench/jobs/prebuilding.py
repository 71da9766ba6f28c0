"""Has the `prebuild` functions of a job's rows called, and remembers the rows that this failed."""

from collections.abc import Sequence
from dataclasses import replace

from gpubench.config.job import Job
from gpubench.errors import Failure
from gpubench.jobs.problem import Problem
from gpubench.model import Card
from gpubench.report.words import count, say
from gpubench.usercode import asks_for
from gpubench.worker.messages import Batch, Outcome
from gpubench.worker.prebuild import Prebuild, Prebuilders, prebuild_of


class Prebuilding:
    def __init__(self, job: Job, card: Card, problems: Sequence[Problem]) -> None:
        # By problem key, then position.
        self._calls: dict[str, dict[int, Prebuild]] = {}
        self._failures: dict[Prebuild, Failure] = {}
        experiment = job.experiment
        names = {variant.prebuild for variant in experiment.variants if variant.prebuild}
        if not (names and problems):
            return
        with experiment.functions() as functions:
            wanted = {name: asks_for(functions[name]) for name in names}
        for problem in problems:
            own = self._calls[problem.key] = {}
            for position, configuration in enumerate(problem):
                if function := configuration.variant.prebuild:
                    point = {**problem.params, **configuration.knobs}
                    asked = {name: point[name] for name in wanted[function] if name in point}
                    own[position] = prebuild_of(experiment, function, asked)
        calls = dict.fromkeys(call for own in self._calls.values() for call in own.values())
        say(f"Building ahead: {count(len(calls), 'call')} of {', '.join(sorted(names))}().")
        self._failures = Prebuilders(experiment, card, job.settings.setup_timeout_s).run(calls)

    def failures(self, problem: Problem, positions: Sequence[int]) -> dict[int, Outcome]:
        calls = self._calls.get(problem.key, {})
        return {
            position: Outcome(position, failure.status, failure.causes)
            for position in positions
            if position in calls and (failure := self._failures.get(calls[position]))
        }

    def with_folders(self, batch: Batch) -> Batch:
        """The batch, with each row's folder for its extensions."""
        calls = self._calls.get(batch.problem, {})
        folders = {row: calls[row].folder for row in batch.rows if row in calls}
        return replace(batch, extension_folders=folders)
