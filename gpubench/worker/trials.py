"""Tries a batch's right rows on made-up inputs, one kind at a time to save memory."""

from collections import defaultdict
from collections.abc import Collection

from gpubench.check import made_up
from gpubench.check.made_up import Recipe
from gpubench.check.other_inputs import MadeUpInputs, Record, Trial, arrays_to_vary
from gpubench.errors import Failure
from gpubench.findings.finding import message_of
from gpubench.findings.wrong import NoRoomForOtherInputs, OmitsWrite
from gpubench.model import Activity, Status
from gpubench.worker.outcomes import Outcomes
from gpubench.worker.problem import ProblemData
from gpubench.worker.steps import Corrupted, Steps


def can_make_up_inputs(steps: Steps, problem: ProblemData) -> bool:
    """A case's own check, and its masks, hold for its own inputs only."""
    data = problem.data
    is_masked = any(reference.mask is not None for reference in data.references.values())
    is_wanted = steps.batch.settings.check != "given"
    return bool(problem.oracle and is_wanted and not data.case.check and not is_masked)


class Trials:
    """The rows in `far_behind` get only the first kind of inputs."""

    def __init__(
        self,
        steps: Steps,
        problem: ProblemData,
        outcomes: Outcomes,
        rows: Collection[int],
        far_behind: Collection[int],
    ) -> None:
        assert problem.oracle
        self._steps, self._outcomes, self._far_behind = steps, outcomes, far_behind
        steps.announce(Activity("setting up", allowance_s=None))
        self._inputs = MadeUpInputs(problem.oracle.on(problem.data))
        bound = {row: outcomes.bound[row] for row in rows}
        self._records = {
            row: Record(each, each.judge, each.errors or {}) for row, each in bound.items()
        }
        self._failed: set[int] = set()

    def run(self) -> set[int]:
        """Marks the narrow rows. Returns those that have failed, and have their outcomes."""
        oracle = self._inputs.oracle
        groups: defaultdict[frozenset[str], list[int]] = defaultdict(list)
        for row, record in self._records.items():
            groups[arrays_to_vary(oracle.usage, record.runner.usage, oracle.data)].append(row)
        for recipe in made_up.recipes(oracle.usage.needs_range):
            for names, group in groups.items():
                rows = [row for row in group if self._still_needs(row, recipe)]
                if rows and (trial := self._trial(recipe, names, rows)):
                    for row in rows:
                        self._try(row, trial)
                    del trial
        for row in self._records.keys() - self._failed:
            if not self._outcomes.attempt(row, self._conclude):
                self._failed.add(row)
        return self._failed

    def _still_needs(self, row: int, recipe: Recipe) -> bool:
        if row in self._failed or self._records[row].is_settled:
            return False
        return recipe is made_up.NEW_VALUES or row not in self._far_behind

    def _trial(self, recipe: Recipe, names: frozenset[str], rows: list[int]) -> Trial | None:
        if (None, recipe.inputs) in self._steps.batch.crashes:
            return None
        self._steps.announce(Activity("running the first variant", trial=recipe.inputs))
        try:
            return self._inputs.trial(recipe, names)
        except Exception as error:
            failure = self._failure_of(error)
            if failure.status is not Status.SKIPPED:
                raise
            for row in rows:
                self._outcomes.warnings[row].append(NoRoomForOtherInputs())
            return None

    def _try(self, row: int, trial: Trial) -> None:
        record, recipe = self._records[row], trial.recipe
        if (row, recipe.inputs) in self._steps.batch.crashes:
            record.fail(recipe, "it crashes or hangs")
            return
        self._steps.announce(Activity("checking", row, trial=recipe.inputs))
        try:
            record.add(trial)
        except (Exception, SystemExit) as error:
            failure = self._failure_of(error)
            if failure.has(OmitsWrite):
                self._failed.add(row)
                self._outcomes.fail(row, failure)
            elif failure.status is Status.SKIPPED:
                self._outcomes.warnings[row].append(NoRoomForOtherInputs())
            elif failure.status is not Status.COMPILED:
                record.fail(recipe, message_of(failure.causes[:1]))

    def _failure_of(self, error: BaseException) -> Failure:
        """A crash gives no row an outcome: the job repeats the batch without these inputs."""
        failure = self._steps.as_failure(error)
        if failure.status is Status.CRASHED:
            raise Corrupted(*failure.causes)
        return failure

    def _conclude(self, row: int) -> None:
        record = self._records[row]
        self._steps.announce(Activity("checking", row))
        record.conclude()
        self._inputs.refuse_stored_answer(record.runner)
        if record.narrow and self._steps.batch.settings.check == "strict":
            raise Failure(Status.WRONG, record.narrow)
        if record.narrow:
            self._outcomes.warnings[row].append(record.narrow)
