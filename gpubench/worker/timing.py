"""Has a batch's right rows timed, checks them again, and gives them their outcomes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from statistics import median_low
from typing import Any, TypeVar

import numpy as np

from gpubench.devices.protocol import CardState
from gpubench.findings.card import PowerLimit
from gpubench.findings.finding import Finding
from gpubench.findings.timing import OutgrowsL2
from gpubench.findings.worker import SlowsUnderLoad
from gpubench.model import Activity, Row, Status
from gpubench.timing.measurement import Measurement
from gpubench.timing.second_measurement import SecondMeasurement
from gpubench.timing.sustained import sustain, sustainable
from gpubench.timing.timer import Timer
from gpubench.worker.outcomes import Outcomes
from gpubench.worker.problem import ProblemData
from gpubench.worker.steps import Corrupted, Steps
from gpubench.worker.work import described

_T = TypeVar("_T")


class Timing:
    def __init__(self, steps: Steps, problem: ProblemData, outcomes: Outcomes) -> None:
        assert steps.device.stopwatch
        self._steps, self._batch, self._stopwatch = steps, steps.batch, steps.device.stopwatch
        self._problem, self._outcomes = problem, outcomes

    def run(self, rows: list[int], second_measurement: SecondMeasurement) -> dict[str, Any]:
        """Returns facts about the card, for the manifest."""
        steps, batch, stopwatch = self._steps, self._batch, self._stopwatch
        self._problem.data.make_room()
        timer = Timer(
            steps.device,
            self._outcomes.columns["timing"],
            second_measurement,
            batch.settings.margin,
            batch.settings.budget_s,
            np.random.default_rng([*self._problem.seed, *rows]),
            steps.announce,
            batch.careful,
            batch.contenders,
        )
        workloads = {row: self._outcomes.bound[row] for row in rows}
        references = {row: batch.rows[row][0].references for row in rows}
        measured = self._guarded(partial(timer.measure, workloads, references))
        self._recheck(measured, "after being timed")
        cold_bytes = steps.device.info.l2_bytes if timer.cache == "cold" else 0
        states = timer.card_states
        if batch.is_sustained and (loaded := sustainable(measured, cold_bytes)):
            states = self._guarded(partial(sustain, stopwatch, loaded, timer.rng, steps.announce))
            self._recheck(loaded, "under load")
        clocks = {
            "sm_clock_mhz": _typical(state.sm_clock_mhz for state in states),
            "memory_clock_mhz": _typical(state.memory_clock_mhz for state in states),
        }
        facts = {
            "clocks": clocks,
            "copy_gb_per_s": stopwatch.copy_gb_per_s(),
            "block_start_ns": stopwatch.block_start_ns(),
        }
        columns = {
            "timer": "graph" if all(each.captured for each in measured.values()) else "events",
            "copies_bytes": timer.copies_bytes,
            "sm_clock_mhz": clocks["sm_clock_mhz"],
        }
        for row, measurement in measured.items():
            self._outcomes.attempt(row, partial(self._conclude, measurement, states, columns))
        return facts

    def _conclude(
        self, measurement: Measurement, states: Sequence[CardState], shared: Row, row: int
    ) -> None:
        self._steps.announce(Activity("timing", row))
        if measurement.failure:
            raise measurement.failure
        columns, remarks = described(self._outcomes.bound[row], measurement, self._stopwatch)
        disturbances = (warning for state in states for warning in state.warnings)
        found = {*disturbances, *measurement.warnings, *remarks}
        warnings = sorted(found - self._expected_warnings(), key=str)
        self._outcomes.send(row, Status.OK, (), warnings, measurement.columns(), **shared | columns)

    def _expected_warnings(self) -> set[Finding]:
        expected: set[Finding] = set()
        if self._problem.data.case.cache:
            # A case that pins the cache mode knows that its data outgrows the cache.
            expected.add(OutgrowsL2())
        if self._batch.settings.load == "sustained":
            expected |= {PowerLimit(), SlowsUnderLoad()}
        return expected

    def _guarded(self, timing: Callable[[], _T]) -> _T:
        """A failure in the midst of timing spoils the samples of all the rows."""
        try:
            return timing()
        except Exception as error:
            failure = self._steps.as_failure(error)
            if (row := self._steps.activity.row) is not None:
                self._outcomes.send(row, failure.status, failure.causes)
            raise Corrupted(*failure.causes) from error

    def _recheck(self, measured: Mapping[int, Measurement], when: str) -> None:
        """Times are kept only if all were taken among right kernels, on unharmed data."""

        def recheck(row: int) -> None:
            self._steps.announce(Activity("checking", row))
            measurement = measured[row]
            self._outcomes.bound[row].verify(measurement.replay.run, measurement.copies, when=when)

        passed = [self._outcomes.attempt(row, recheck) for row in measured]
        if not all(passed):
            raise Corrupted


def _typical(clocks_mhz: Iterable[int | None]) -> int | None:
    known = [clock for clock in clocks_mhz if clock]
    return median_low(known) if known else None
