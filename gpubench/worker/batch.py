"""Runs batches: makes each problem's data, checks its rows, and has the right ones timed."""

import gc
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from gpubench.check.seeds import GlobalGenerators
from gpubench.devices.protocol import Device
from gpubench.errors import Failure
from gpubench.findings.answers import AnswerNeedsGpu, NoAnswer
from gpubench.model import Activity, Status
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.worker.checking import Checking
from gpubench.worker.messages import Batch, Finished, Outcome
from gpubench.worker.oracle import FirstVariantFailed
from gpubench.worker.outcomes import Outcomes
from gpubench.worker.problem import ProblemData
from gpubench.worker.steps import Corrupted, Steps
from gpubench.worker.timing import Timing
from gpubench.worker.trials import Trials, can_make_up_inputs


class BatchRunner:
    """`send` gets each activity before it starts, and each row's outcome once that is known."""

    def __init__(
        self,
        device: Device,
        functions: Mapping[str, Callable[..., Any]],
        send: Callable[[object], None],
        generators: GlobalGenerators | None = None,
    ) -> None:
        self._steps = Steps(device, functions, send)
        self._generators = generators or GlobalGenerators(device)
        # Kept for the next batch, which is often of the same problem.
        self._problem: ProblemData | None = None

    def run(self, batch: Batch) -> Finished:
        if self._problem:
            if self._problem.key != batch.problem:
                self.forget_problem()
            else:
                gc.collect()
        self._steps.batch = batch
        problem = self._problem or ProblemData(self._steps, self._generators)
        try:
            return self._run(problem)
        finally:
            # A device that has failed takes nothing back.
            with suppress(Failure, RuntimeError):
                self._steps.device.enter(None)
                problem.restore_held_arrays()
                self._steps.device.synchronize()

    def forget_problem(self) -> None:
        """Frees all the memory that the last batch's problem takes."""
        self._problem = None
        gc.collect()
        with suppress(RuntimeError):
            self._steps.device.release()

    def _run(self, problem: ProblemData) -> Finished:
        if problem is not self._problem:
            self._steps.announce(Activity("making the case", allowance_s=None))
            try:
                problem.make()
            except FirstVariantFailed as error:
                return self._without_answer(error.failure)
            except (Exception, SystemExit) as error:
                return self._without_data(self._steps.as_failure(error))
            self._problem = problem
        elif self._steps.batch.phase == "sweep":
            problem.data.forget_prepared()
        try:
            return Finished(self._check_and_time(problem))
        except Corrupted as corrupted:
            self._problem = None
            return Finished(corrupted=True, causes=corrupted.args)

    def _check_and_time(self, problem: ProblemData) -> dict[str, Any]:
        """Returns facts about the card, for the manifest."""
        steps, outcomes = self._steps, Outcomes(self._steps, problem)
        second_measurement = None
        if steps.batch.timed and steps.device.stopwatch:
            second_measurement = SecondMeasurement(steps.device, outcomes.columns["timing"])
        checking = Checking(steps, problem, outcomes, second_measurement)
        makes_up_inputs = can_make_up_inputs(steps, problem)
        right, to_try = [], []
        for row in steps.batch.rows:
            if not outcomes.attempt(row, checking.check):
                continue
            if (
                makes_up_inputs
                and checking.needs_other_inputs(row)
                and not checking.gives_the_answers(row)
            ):
                to_try.append(row)
            elif not second_measurement:
                outcomes.send(row, Status.CHECKED)
                continue
            right.append(row)
        if to_try or second_measurement:
            # Otherwise nothing needs its memory before the next batch, which frees it anyway.
            checking.drop_fresh_draw()
        if to_try:
            far_behind = [row for row in to_try if checking.is_far_behind(outcomes.bound[row])]
            failed = self._try_made_up_inputs(problem, outcomes, to_try, far_behind)
            right = [row for row in right if row not in failed]
        if second_measurement and right:
            return Timing(steps, problem, outcomes).run(right, second_measurement)
        for row in right:
            outcomes.send(row, Status.CHECKED)
        return {}

    def _try_made_up_inputs(
        self, problem: ProblemData, outcomes: Outcomes, rows: list[int], far_behind: list[int]
    ) -> set[int]:
        try:
            return Trials(self._steps, problem, outcomes, rows, far_behind).run()
        except Corrupted:
            raise
        except Exception as error:
            raise Corrupted(*self._steps.as_failure(error).causes) from error

    def _without_answer(self, failure: Failure) -> Finished:
        """The first variant's rows get its failure. The others are not to blame."""
        batch = self._steps.batch
        first = batch.experiment.variants[0].name
        for row, (configuration, _) in batch.rows.items():
            if configuration.variant.name == first and failure.causes:
                self._steps.send(Outcome(row, failure.status, failure.causes))
            elif failure.status is Status.COMPILED:
                self._steps.send(Outcome(row, Status.COMPILED, (AnswerNeedsGpu(first),)))
            else:
                self._steps.send(Outcome(row, Status.SKIPPED, (NoAnswer(first),)))
        return Finished()

    def _without_data(self, failure: Failure) -> Finished:
        has_crashed, culprit = failure.status is Status.CRASHED, self._steps.activity.row
        for row in [culprit] if has_crashed and culprit is not None else self._steps.batch.rows:
            self._steps.send(Outcome(row, failure.status, failure.causes))
        is_bad_case = failure.status is Status.INVALID
        return Finished(corrupted=has_crashed, bad_case=is_bad_case, causes=failure.causes)
