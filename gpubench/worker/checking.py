"""Checks a batch's rows: on the given inputs, and then on a fresh draw of them."""

import gc
from math import inf
from typing import cast

from gpubench.check import strength
from gpubench.check.dataset import Dataset
from gpubench.check.made_up import NEW_VALUES
from gpubench.check.other_inputs import MadeUpInputs
from gpubench.devices.protocol import Profiler
from gpubench.errors import Failure
from gpubench.findings.answers import NothingToDo
from gpubench.findings.finding import Finding
from gpubench.findings.functions import KnobChangesAnswer, Unrepeatable
from gpubench.findings.timing import KeptAnswer
from gpubench.findings.wrong import (
    LessAccurate,
    Mismatch,
    NoRoomForOtherInputs,
    OnFreshDraw,
    WouldPass,
)
from gpubench.model import Activity, Status
from gpubench.timing.schedule import LONG_LAUNCH_US
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.variants.bound import BoundVariant
from gpubench.worker.outcomes import Outcomes
from gpubench.worker.problem import ProblemData
from gpubench.worker.steps import Steps

# A long launch that takes so many times the first variant's cannot win, and gets a short check.
_FAR_BEHIND = 4


class Checking:
    """`second_measurement` is None if the batch is not timed."""

    def __init__(
        self,
        steps: Steps,
        problem: ProblemData,
        outcomes: Outcomes,
        second_measurement: SecondMeasurement | None,
    ) -> None:
        self._steps, self._batch, self._problem = steps, steps.batch, problem
        self._outcomes, self._second_measurement = outcomes, second_measurement
        self._fresh_draw: Dataset | None = None
        # Whether another draw can be had: the case must draw, and there must be memory.
        self._can_draw = True
        self._lacks_room = False
        self._made_up_count = 0

    def check(self, row: int) -> None:
        """Raises unless the row is right, on a fresh draw too, and can be timed truly."""
        bound = self._set_up(row)
        self._prove(row, bound)
        if self._is_watched(bound):
            assert self._second_measurement
            self._second_measurement.refuse_untimed_work(bound)
            if self._batch.phase == "sweep":
                self._refuse_kept_answer(row, bound)
        # What an earlier launch left in a variable may be right for the same inputs only.
        if bound.has_variables or self.needs_other_inputs(row):
            self._check_fresh_draw(row, bound)
        if row in self._batch.marks:
            self._steps.announce(Activity("profiling", row, allowance_s=None))
            bound.restore(range(1))
            cast(Profiler, self._steps.device).profile(self._batch.marks[row], bound.action_on(0))

    def needs_other_inputs(self, row: int) -> bool:
        """False for a row that has had them, will have them if it wins, or gives the answers."""
        batch, problem = self._batch, self._problem
        configuration = batch.rows[row][0]
        return not (
            batch.phase == "confirm"
            or batch.is_under_tool
            or batch.leaders_us.get(row) == 0
            or configuration.variant.name in batch.tuned
            or not problem.data.references
            or (self.gives_the_answers(row) and not problem.data.declared)
        )

    def gives_the_answers(self, row: int) -> bool:
        oracle = self._problem.oracle
        return bool(oracle and oracle.configuration == self._batch.rows[row][0])

    def is_far_behind(self, bound: BoundVariant) -> bool:
        return bound.is_slower_than(self._patience_s)

    @property
    def _patience_s(self) -> float:
        first = self._problem.first_variant or next(iter(self._outcomes.bound.values()), None)
        if not (self._second_measurement and first and first.launches_s):
            return inf
        return max(LONG_LAUNCH_US / 1e6, _FAR_BEHIND * min(first.launches_s))

    def drop_fresh_draw(self) -> None:
        if self._fresh_draw:
            self._fresh_draw = None
            gc.collect()

    def _set_up(self, row: int) -> BoundVariant:
        steps, problem = self._steps, self._problem
        configuration, compiled = self._batch.rows[row]
        steps.announce(Activity("setting up", row, allowance_s=None))
        problem.data.make_room()
        strength.refuse_input_as_answer(problem.data)
        if problem.first_variant and problem.first_variant.configuration == configuration:
            bound = self._outcomes.bound[row] = problem.first_variant.on(problem.data)
        else:
            bound = self._outcomes.bound[row] = steps.bind(configuration, compiled, problem.data)
            bound.set_up()
            bound.warm_up()
        if problem.oracle:
            bound.meet(problem.oracle)
        steps.announce(Activity("checking", row))
        return bound

    def _prove(self, row: int, bound: BoundVariant) -> None:
        self._refuse_disputed(bound)
        try:
            bound.prove(self._patience_s)
        except Failure as failure:
            if failure.status is not Status.WRONG:
                raise
            # Work on another stream may be why it is wrong, and says more.
            if self._second_measurement and self._is_watched(bound):
                self._second_measurement.refuse_untimed_work(bound)
            raise self._explained(failure, bound) from None
        finally:
            self._outcomes.warnings[row] += bound.cautions()
        self._outcomes.warnings[row] += bound.judge.warnings
        references = self._problem.data.references.values()
        if self.gives_the_answers(row) and not self._problem.data.declared:
            # Its distance from its own answer says nothing.
            truths = {reference.name for reference in references if reference.truth}
            bound.errors = {n: error for n, error in (bound.errors or {}).items() if n in truths}
        if not references and not self._steps.device.stopwatch:
            raise Failure(Status.SKIPPED, NothingToDo())

    def _is_watched(self, bound: BoundVariant) -> bool:
        """Whether the second measurement must show that all its work is timed."""
        return bool(self._second_measurement) and bound.runs_host_code and not bound.own_clock

    def _explained(self, failure: Failure, bound: BoundVariant) -> Failure:
        problem, configuration = self._problem, bound.configuration
        # Weights and random numbers explain other values, but no other type or shape.
        has_other_values = failure.has(Mismatch) or failure.has(LessAccurate)
        likely: list[Finding] = bound.likely_causes() if has_other_values else []
        oracle = None if problem.data.declared else problem.oracle
        if oracle and oracle.configuration == configuration:
            likely = likely or [Unrepeatable()]
        elif oracle and oracle.configuration.variant == configuration.variant:
            problem.disputed.append(configuration.knobs)
            likely = [KnobChangesAnswer(tuple(sorted(configuration.knobs)))]
        if not likely:
            return failure
        # A wider tolerance would be the wrong remedy.
        causes = (cause for cause in failure.causes if not isinstance(cause, WouldPass))
        return Failure(failure.status, *causes, *likely)

    def _refuse_disputed(self, bound: BoundVariant) -> None:
        """No rival may win at knob values for which the right answer is unknown."""
        oracle, knobs = self._problem.oracle, bound.configuration.knobs
        if not oracle or oracle.configuration.variant == bound.configuration.variant:
            return
        for disputed in self._problem.disputed:
            shared = sorted(disputed.keys() & knobs.keys())
            if shared and all(knobs[name] == disputed[name] for name in shared):
                raise Failure(Status.INVALID, KnobChangesAnswer(tuple(shared)))

    def _drawn_again(self, row: int) -> Dataset | None:
        if self._fresh_draw is None and self._can_draw and self._problem.may_draw:
            self._steps.announce(Activity("making the case", row, allowance_s=None))
            try:
                self._fresh_draw = self._problem.fresh_draw()
            except Exception as error:
                # The row is not to blame if the case, or the first variant, fails on a second draw.
                self._lacks_room = self._steps.unless_crashed(error).status is Status.SKIPPED
            self._can_draw = self._fresh_draw is not None
        return self._fresh_draw

    def _on(self, row: int, bound: BoundVariant, data: Dataset) -> BoundVariant:
        if bound.runs_host_code or bound.configuration.variant.prepare:
            self._steps.announce(Activity("setting up", row, allowance_s=None))
        elif self._steps.activity.doing == "checking":
            return bound.on(data)
        try:
            return bound.on(data)
        finally:
            self._steps.announce(Activity("checking", row))

    def _check_fresh_draw(self, row: int, bound: BoundVariant) -> None:
        data = self._drawn_again(row)
        if self._lacks_room:
            self._outcomes.warnings[row].append(NoRoomForOtherInputs())
        if data is None or not data.references:
            return
        try:
            again = self._on(row, bound, data)
            again.verify(again.action_on(0))
        except Failure as failure:
            raise (
                failure.adding(OnFreshDraw()) if failure.status is Status.WRONG else failure
            ) from None
        if bound.has_variables:
            bound.verify(bound.action_on(0), when="on a change of inputs")

    def _refuse_kept_answer(self, row: int, bound: BoundVariant) -> None:
        """Raises `Failure` if the row seems to remember its answer from an earlier launch."""
        assert self._second_measurement
        unseen: Dataset | None = None

        def set_up() -> BoundVariant:
            nonlocal unseen
            unseen = unseen or self._drawn_again(row) or self._made_up_for(bound)
            if bound.data.is_large:
                # Making room has emptied the allocators, whose filling would look like more work.
                bound.restore(range(1))
                bound.action_on(0)()
            # With no other data, a new set-up still shows what its workspace keeps.
            return self._on(row, bound, unseen or self._problem.data)

        def drop_data() -> None:
            nonlocal unseen
            unseen = self._fresh_draw = None

        try:
            self._second_measurement.refuse_kept_answer(bound, set_up, drop_data)
        except Exception as error:
            failure = self._steps.unless_crashed(error)
            # To fail on made-up inputs makes a row narrow at worst, which is found out later.
            is_excused = failure.status is Status.SKIPPED or bool(unseen and unseen.is_made_up)
            if failure.has(KeptAnswer) or not is_excused:
                raise

    def _made_up_for(self, bound: BoundVariant) -> Dataset | None:
        if not bound.configuration.variant.is_function or self._batch.settings.check == "given":
            return None
        self._made_up_count += 1
        held = (name for name, each in bound.usage.held.items() if each.held.can_be_varied)
        names = bound.usage.inputs.union(held)
        seed = self._problem.seed[0] + self._made_up_count
        return MadeUpInputs(bound).inputs(NEW_VALUES.changes[0], names, seed)
