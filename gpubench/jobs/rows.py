"""Turns one batch's outcomes into rows of the results and of the samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpubench.config.job import Job
from gpubench.devices.limits import occupancy
from gpubench.findings.finding import message_of
from gpubench.jobs.problem import Problem
from gpubench.model import FAILURES, DeviceInfo, Kernel, Row, label
from gpubench.store.columns import COUNT_PREFIX, PARAM_PREFIX, RATE_PREFIX, ROW_KEY
from gpubench.timing.statistics import (
    Interval,
    fair,
    in_own_memory,
    interval,
    paired,
    repetition_logs,
    verdict,
)
from gpubench.variants.variant import Configuration
from gpubench.worker.messages import Outcome


@dataclass(frozen=True)
class Tabulator:
    job: Job
    device: DeviceInfo
    # The columns that describe the machine code of a row's kernels.
    code_columns: Callable[[Sequence[Kernel]], Row]

    def rows(
        self, problem: Problem, outcomes: Mapping[int, Outcome], copy_gb_per_s: float | None
    ) -> dict[int, Row]:
        logs = {at: repetition_logs(it.samples) for at, it in outcomes.items() if it.samples}
        rows = {}
        for position, outcome in sorted(outcomes.items()):
            each = problem[position]
            row = rows[position] = self._described(problem, each, outcome)
            if not problem.check_only or outcome.status in FAILURES:
                row |= self._resources(outcome)
            if position not in logs:
                continue
            row |= _interval_columns("time", "_us", interval(logs[position]))
            row |= _rates(row, copy_gb_per_s) | {"rounds": len(outcome.samples["time_us"])}
            row |= self._energy(outcomes, position, each.baseline)
            for prefix, other in (("", each.baseline), ("parent_", each.parent)):
                if other is not None and other in logs and _same_load(outcomes[other], outcome):
                    speedup = interval(paired(logs[other], logs[position]))
                    if other != position and (
                        outcome.returns_outputs or outcomes[other].returns_outputs
                    ):
                        speedup = in_own_memory(speedup)
                    speedup = fair(speedup, outcomes[other].columns, row)
                    row |= _interval_columns(f"{prefix}speedup", "", speedup)
                    if other != position and outcomes[other].columns["timer"] == row["timer"]:
                        row[f"{prefix}verdict"] = verdict(speedup, self.job.settings.margin)
        return rows

    def _energy(self, outcomes: Mapping[int, Outcome], position: int, baseline: int | None) -> Row:
        logs = {
            at: np.log(it.samples["power_w"] * it.samples["time_us"] / 1e3)
            for at, it in outcomes.items()
            if at in (position, baseline) and "power_w" in it.samples
        }
        if position not in logs:
            return {}
        power_logs = np.log(outcomes[position].samples["power_w"])
        row = _interval_columns("power", "_w", interval(power_logs))
        row |= _interval_columns("energy", "_mj", interval(logs[position]))
        if baseline is not None and baseline != position and baseline in logs:
            saving = interval(paired(logs[baseline], logs[position]))
            word = verdict(saving, self.job.settings.margin)
            row["energy_verdict"] = {"faster": "less", "slower": "more"}.get(word, word)
        return row

    def samples(self, problem: Problem, outcome: Outcome, phase: str) -> Row:
        """A row's samples: an array for each column that varies, and a value for each other."""
        identity = self._identity(problem, problem[outcome.row])
        fixed = {"phase": phase, "launches": outcome.columns["launches"]}
        return {**identity, **fixed, **outcome.samples}

    def _identity(self, problem: Problem, configuration: Configuration) -> Row:
        key = zip(ROW_KEY, problem.row_key(configuration), strict=True)
        return {"experiment": self.job.experiment.name, **dict(key)}

    def _described(self, problem: Problem, each: Configuration, outcome: Outcome) -> Row:
        measured = dict(outcome.columns)
        counts = measured.pop("counts", {})
        caller = self.job.caller
        codes = [finding.code for finding in (*outcome.causes, *outcome.warnings)]
        references = {"baseline_knobs": each.baseline, "parent_knobs": each.parent}
        return {
            **self._identity(problem, each),
            **{PARAM_PREFIX + name: v for name, v in {**problem.point, **each.knobs}.items()},
            "problem_name": problem.name,
            "seed": self.job.settings.seed,
            "device": self.device.name,
            "mode": problem.mode or "forward",
            "timing": self.job.settings.timing,
            "status": outcome.status.value,
            "message": message_of(outcome.causes, caller),
            "warning": "\n".join(finding.words(caller) for finding in outcome.warnings),
            "findings": " ".join(code for code in dict.fromkeys(codes) if code),
            "parent": each.variant.parent or "",
            "change": each.variant.change,
            "tolerance": each.variant.tolerance,
            **{
                column: label(problem[index].knobs)
                for column, index in references.items()
                if index is not None
            },
            **{COUNT_PREFIX + name: float(count) for name, count in counts.items()},
            **measured,
        }

    def _resources(self, outcome: Outcome) -> Row:
        if not outcome.launched:
            return {}
        kernels = [kernel for kernel, _ in outcome.launched]
        # Of several kernels, the one with the most threads speaks for the launch.
        main, launch = max(
            outcome.launched, key=lambda pair: pair[1].blocks * pair[1].block_threads
        )
        names = "\n".join(dict.fromkeys(kernel.build.kernel for kernel in kernels))
        return {
            "kernels": outcome.columns.get("kernels", names),
            "blocks": launch.blocks,
            "block_threads": launch.block_threads,
            "occupancy": occupancy(main, launch, self.device),
            "registers": max(kernel.registers for kernel in kernels),
            "spill_bytes": max(kernel.spill_bytes for kernel in kernels),
            "stack_bytes": max(kernel.stack_bytes for kernel in kernels),
            "shared_bytes": max(k.shared_bytes + how.shared_bytes for k, how in outcome.launched),
            **self.code_columns(kernels),
        }


def _same_load(one: Outcome, other: Outcome) -> bool:
    return one.columns.get("load") == other.columns.get("load")


def _interval_columns(name: str, unit: str, found: Interval) -> Row:
    return {
        f"{name}{unit}": found.value,
        f"{name}_low{unit}": found.low,
        f"{name}_high{unit}": found.high,
    }


def _rates(row: Row, copy_gb_per_s: float | None) -> Row:
    amounts = {"gb_per_s": row["bytes"], "gops_per_s": row["ops"]} | {
        RATE_PREFIX + column.removeprefix(COUNT_PREFIX): amount
        for column, amount in row.items()
        if column.startswith(COUNT_PREFIX)
    }
    time_ns = row["time_us"] * 1e3
    rates = {name: amount / time_ns for name, amount in amounts.items() if amount is not None}
    if "gb_per_s" in rates and copy_gb_per_s:
        rates["copy_share"] = rates["gb_per_s"] / copy_gb_per_s
    return rates
