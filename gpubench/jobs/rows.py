"""Turns one batch's outcomes into rows of the results and of the samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpubench.config.job import Job
from gpubench.devices.limits import occupancy
from gpubench.findings.building import RuledOut
from gpubench.jobs.machine_code import LAUNCHED
from gpubench.jobs.problem import Problem
from gpubench.model import FAILURES, DeviceInfo, Phase, Row, Status, label
from gpubench.store.columns import COUNT_PREFIX, PARAM_PREFIX, RATE_PREFIX
from gpubench.store.row import ResultRow, interval_columns
from gpubench.timing.statistics import (
    interval,
    paired,
    repetition_logs,
    verdict,
    widened_for_addresses,
    widened_for_methods,
)
from gpubench.variants.variant import Configuration
from gpubench.worker.messages import Outcome

_ENERGY_VERDICTS = {"faster": "less", "slower": "more", "same": "same", "unclear": "unclear"}


@dataclass(frozen=True)
class BatchFacts:
    """What all the rows of one batch share."""

    # Numbers the batches of a problem. Only rows of one batch are sure to share the card's speed.
    number: int
    copy_gb_per_s: float | None = None
    # In a search, the seconds since it began.
    tried_s: float | None = None


@dataclass(frozen=True)
class RowMaker:
    job: Job
    device: DeviceInfo

    def rows(
        self, problem: Problem, outcomes: Mapping[int, Outcome], batch: BatchFacts
    ) -> dict[int, ResultRow]:
        """By position in the problem."""
        times = _Times(outcomes, self.job.settings.margin)
        rows = {}
        for position, outcome in sorted(outcomes.items()):
            configuration = problem[position]
            columns = self._described(problem, configuration) | _reported(outcome)
            columns["tried_s"] = batch.tried_s
            if not problem.check_only or outcome.status in FAILURES:
                columns |= self._resources(outcome)
            if outcome.samples:
                columns |= times.columns(position, configuration.baseline, configuration.parent)
                columns |= _rates(columns, batch.copy_gb_per_s)
                columns["clock_group"] = batch.number
            rows[position] = ResultRow.new(
                columns, _status(outcome), outcome.causes, outcome.warnings, self.job.caller
            )
        return rows

    def samples(self, problem: Problem, outcome: Outcome, phase: Phase) -> Row:
        """A row's samples: an array for each column that varies, and a value for each other."""
        return {
            **self._identity(problem, problem[outcome.row]),
            "phase": phase,
            "launches": outcome.columns["launches"],
            **outcome.samples,
        }

    def _identity(self, problem: Problem, configuration: Configuration) -> Row:
        return {
            "experiment": self.job.experiment.name,
            "variant": configuration.variant.name,
            "problem": problem.key,
            "knobs": label(configuration.knobs),
        }

    def _described(self, problem: Problem, configuration: Configuration) -> Row:
        """The columns that are known before the row runs."""
        variant, point = configuration.variant, {**problem.point, **configuration.knobs}
        columns = {
            **self._identity(problem, configuration),
            **{PARAM_PREFIX + name: value for name, value in point.items()},
            "problem_name": problem.name,
            "seed": self.job.settings.seed,
            "device": self.device.name,
            "mode": problem.mode or "forward",
            "timing": self.job.settings.timing,
            "parent": variant.parent or "",
            "change": variant.change,
            "tolerance": variant.tolerance,
        }
        if configuration.baseline is not None:
            columns["baseline_knobs"] = label(problem[configuration.baseline].knobs)
        if configuration.parent is not None:
            columns["parent_knobs"] = label(problem[configuration.parent].knobs)
        return columns

    def _resources(self, outcome: Outcome) -> Row:
        if not outcome.launched:
            return {}
        kernels = [kernel for kernel, _ in outcome.launched]
        # Of several kernels, the one with the most threads speaks for the launch.
        main_kernel, main_launch = max(
            outcome.launched, key=lambda pair: pair[1].blocks * pair[1].block_threads
        )
        names = "\n".join(dict.fromkeys(kernel.build.kernel for kernel in kernels))
        return {
            "kernels": outcome.columns.get("kernels", names),
            "blocks": main_launch.blocks,
            "block_threads": main_launch.block_threads,
            "occupancy": occupancy(main_kernel, main_launch, self.device),
            "registers": max(kernel.registers for kernel in kernels),
            "spill_bytes": max(kernel.spill_bytes for kernel in kernels),
            "stack_bytes": max(kernel.stack_bytes for kernel in kernels),
            "shared_bytes": max(
                kernel.shared_bytes + launch.shared_bytes for kernel, launch in outcome.launched
            ),
            LAUNCHED: kernels,
        }


class _Times:
    """The times, ratios and energies of one batch's rows, from their samples."""

    def __init__(self, outcomes: Mapping[int, Outcome], margin: float) -> None:
        self._outcomes, self._margin = outcomes, margin
        # By position, the log of the time in each repetition.
        self._logs = {
            position: repetition_logs(outcome.samples)
            for position, outcome in outcomes.items()
            if outcome.samples
        }
        self._times = {position: interval(logs) for position, logs in self._logs.items()}

    def columns(self, position: int, baseline: int | None, parent: int | None) -> Row:
        columns: Row = {"rounds": len(self._outcomes[position].samples["time_us"])}
        columns |= interval_columns("time", "_us", self._times[position])
        columns |= self._energy(position, baseline)
        if baseline is not None and self._can_compare(position, baseline):
            columns["baseline_us"] = self._times[baseline].value
            columns |= self._speedup("", position, baseline)
        if parent is not None and self._can_compare(position, parent):
            columns |= self._speedup("parent_", position, parent)
        return columns

    def _can_compare(self, position: int, reference: int) -> bool:
        if reference not in self._logs:
            return False
        own, other = self._outcomes[position], self._outcomes[reference]
        return own.columns.get("load") == other.columns.get("load")

    def _speedup(self, prefix: str, position: int, reference: int) -> Row:
        own, other = self._outcomes[position], self._outcomes[reference]
        speedup = interval(paired(self._logs[reference], self._logs[position]))
        if reference != position and (own.returns_outputs or other.returns_outputs):
            speedup = widened_for_addresses(speedup)
        speedup = widened_for_methods(speedup, other.columns, own.columns)
        columns: Row = interval_columns(f"{prefix}speedup", "", speedup)
        if reference != position and other.columns["timer"] == own.columns["timer"]:
            columns[f"{prefix}verdict"] = verdict(speedup, self._margin)
        return columns

    def _energy(self, position: int, baseline: int | None) -> Row:
        logs = self._energy_logs(position)
        if logs is None:
            return {}
        power_logs = np.log(self._outcomes[position].samples["power_w"])
        columns: Row = interval_columns("power", "_w", interval(power_logs))
        columns |= interval_columns("energy", "_mj", interval(logs))
        baseline_logs = self._energy_logs(baseline)
        if baseline != position and baseline_logs is not None:
            saving = interval(paired(baseline_logs, logs))
            columns["energy_verdict"] = _ENERGY_VERDICTS[verdict(saving, self._margin)]
        return columns

    def _energy_logs(self, position: int | None) -> np.ndarray | None:
        """The log of one launch's energy in each window, or None if the row was not metered."""
        if position is None or position not in self._outcomes:
            return None
        samples = self._outcomes[position].samples
        if "power_w" not in samples:
            return None
        return np.asarray(np.log(samples["power_w"] * samples["time_us"] / 1e3))


def _status(outcome: Outcome) -> Status:
    """Knobs that the compiler rules out are no failure, as long as the variant has others."""
    if outcome.status is Status.COMPILE_ERROR and isinstance(outcome.causes[0], RuledOut):
        return Status.SKIPPED
    return outcome.status


def _reported(outcome: Outcome) -> Row:
    """The worker's columns, with one for each of the case's counts."""
    columns = dict(outcome.columns)
    counts = columns.pop("counts", {})
    return columns | {COUNT_PREFIX + name: float(count) for name, count in counts.items()}


def _rates(columns: Row, copy_gb_per_s: float | None) -> Row:
    amounts = {"gb_per_s": columns["bytes"], "gops_per_s": columns["ops"]} | {
        RATE_PREFIX + name.removeprefix(COUNT_PREFIX): amount
        for name, amount in columns.items()
        if name.startswith(COUNT_PREFIX)
    }
    time_ns = columns["time_us"] * 1e3
    rates = {name: amount / time_ns for name, amount in amounts.items() if amount is not None}
    if "gb_per_s" in rates and copy_gb_per_s:
        rates["copy_share"] = rates["gb_per_s"] / copy_gb_per_s
    return rates
