"""What became of each row between an old run and a new one, and whether that is a regression."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import exp, nan

import numpy as np
from pandas import DataFrame

from gpubench.model import FAILURES, Row, Status
from gpubench.ranking.speedup import is_narrow, is_sustained
from gpubench.regression.pairs import JobRow, Pair
from gpubench.report.notices import faulty_on_cpu
from gpubench.store.columns import ROW_KEY
from gpubench.store.run import Run
from gpubench.store.tables import JOB
from gpubench.timing.statistics import verdict, welch


class RowOutcome(StrEnum):
    """What became of a row, in the order in which a reader is told."""

    # These four have times and an interval.
    SLOWER = "slower"
    FASTER = "faster"
    UNCLEAR = "unclear"
    SAME = "same"
    RIGHT_IN_BOTH = "right in both"
    NOW_FAILS = "now fails"
    CPU_FAULT = "fails the CPU check"
    NO_LONGER_RUNS = "no longer runs"
    GONE = "gone"
    NOT_REPEATED = "not repeated"
    NO_VERDICT = "no verdict"
    STILL_FAILS = "still fails"
    MENDED = "mended"
    NEW = "new"


MEASURED = (RowOutcome.SLOWER, RowOutcome.FASTER, RowOutcome.UNCLEAR, RowOutcome.SAME)
REGRESSIONS = (
    RowOutcome.SLOWER,
    RowOutcome.NOW_FAILS,
    RowOutcome.CPU_FAULT,
    RowOutcome.NO_LONGER_RUNS,
    RowOutcome.GONE,
)


@dataclass(frozen=True)
class Change:
    pair: Pair
    outcome: RowOutcome
    reason: str = ""
    # Old and new.
    times_us: tuple[float, float] = (nan, nan)
    # The new time over the old, and the ends of its interval.
    ratio: float = nan
    low: float = nan
    high: float = nan

    @property
    def measured(self) -> bool:
        return self.outcome in MEASURED

    @property
    def regressed(self) -> bool:
        return self.outcome in REGRESSIONS

    @property
    def is_narrow(self) -> bool:
        return bool(self.pair.new and is_narrow(self.pair.new.row))

    @property
    def condition(self) -> str:
        """For a narrow row, the inputs on which it is wrong. Empty for any other."""
        return f"narrow: {self.pair.row['warning']}" if self.is_narrow else ""

    @property
    def became_narrow(self) -> bool:
        return self.is_narrow and not (self.pair.old and is_narrow(self.pair.old.row))


def judge(old: Run, new: Run, pairs: Sequence[Pair], margin: float) -> list[Change]:
    """A change for each pair: first those with times, and then the others."""
    old_logs, new_logs = _log_times(old.samples), _log_times(new.samples)
    is_repeat = _is_repeat(new, pairs)
    searched = {_search_key(pair.row) for pair in pairs if pair.new and _was_searched(pair.new)}
    untimed, timed = [], []
    for pair in pairs:
        if pair.new is None:
            # Two searches try different knobs.
            is_lost = is_repeat and pair.latest.ran and _search_key(pair.row) not in searched
            untimed.append(Change(pair, RowOutcome.GONE if is_lost else RowOutcome.NOT_REPEATED))
        elif outcome := _outcome_without_times(pair.old, pair.new):
            untimed.append(Change(pair, *outcome))
        else:
            assert pair.old
            was, now = _logs_of(pair.old.row, old_logs), _logs_of(pair.new.row, new_logs)
            if min(len(was), len(now)) > 1:
                timed.append((pair, was, now))
            else:
                untimed.append(Change(pair, RowOutcome.NO_VERDICT, "too few samples"))
    return [_measure(pair, was, now, len(timed), margin) for pair, was, now in timed] + untimed


def _is_repeat(new: Run, pairs: Sequence[Pair]) -> bool:
    """Whether the new run should have the old one's rows: it is finished, and of the same work."""
    shared = [(pair.old, pair.new) for pair in pairs if pair.old and pair.new]
    return new.manifest["complete"] and any(_same_kind_of_device(*rows) for rows in shared)


def _same_kind_of_device(old: JobRow, new: JobRow) -> bool:
    return old.job["device"].get("kind") == new.job["device"].get("kind")


def _was_searched(job_row: JobRow) -> bool:
    return job_row.ran and bool(job_row.job["settings"].get("search_s"))


def _search_key(row: Row) -> Hashable:
    """Equal for the rows that one search chooses among, in whatever order `params` is."""
    return row["experiment"], row["timing"], row["variant"], frozenset(row["problem"].split(", "))


def _outcome_without_times(old: JobRow | None, new: JobRow) -> tuple[RowOutcome, str] | None:
    """The outcome and its reason, or None if the two rows have times that can be compared."""
    status = ": ".join(filter(None, [new.row["status"], new.row["message"]]))
    fault = faulty_on_cpu(new.job).get(new.row["variant"])
    if fault and new.row["status"] != Status.SKIPPED:
        # Even if the old run had it too: the card's answer and time look as if all were well.
        return RowOutcome.CPU_FAULT, fault["message"]
    failed_before = old is not None and old.row["status"] in FAILURES
    if new.row["status"] in FAILURES:
        # Also with no old row: a `small` problem gets rows on a GPU only once it fails.
        return RowOutcome.STILL_FAILS if failed_before else RowOutcome.NOW_FAILS, status
    if old is None:
        return RowOutcome.NEW, ""
    if failed_before and new.ran:
        return RowOutcome.MENDED, f"was {old.row['status']}"
    if old.row["status"] == new.row["status"] == Status.CHECKED:
        return RowOutcome.RIGHT_IN_BOTH, ""
    if old.row["status"] == new.row["status"] == Status.OK:
        reason = _why_not_comparable(old.row, new.row)
        return (RowOutcome.NO_VERDICT, reason) if reason else None
    has_stopped = old.ran and not new.ran and _same_kind_of_device(old, new)
    outcome = RowOutcome.NO_LONGER_RUNS if has_stopped else RowOutcome.NO_VERDICT
    return outcome, f"was {old.row['status']}, now {status}"


def _why_not_comparable(old: Row, new: Row) -> str:
    """Why the times of two rows must not be compared, or "" if they may."""
    if old["timer"] != new["timer"]:
        return f"timed by {old['timer']}, now by {new['timer']}"
    if is_sustained(old) != is_sustained(new):
        return f"the load was {old['load'] or 'burst'}, and is now {new['load'] or 'burst'}"
    return ""


def _log_times(samples: DataFrame) -> dict[Hashable, np.ndarray]:
    """For each row, the log of its median time in each repetition."""
    key = [JOB, *ROW_KEY]
    if JOB not in samples:
        samples = samples.assign(**{JOB: 0})
    # A row that was chosen as the best was lucky in its first timing, so only its second counts.
    is_second = samples["phase"] == "confirm"
    has_second = is_second.groupby([samples[name] for name in key]).transform("any")
    medians = samples[is_second == has_second].groupby([*key, "block"])["time_us"].median()
    logs = np.log(medians[medians > 0])
    return {row: logs.to_numpy()[indices] for row, indices in logs.groupby(key).indices.items()}


def _logs_of(row: Row, logs: Mapping[Hashable, np.ndarray]) -> np.ndarray:
    key = (row.get(JOB, 0), *(row[name] for name in ROW_KEY))
    return logs.get(key, np.empty(0))


def _measure(
    pair: Pair, old_logs: np.ndarray, new_logs: np.ndarray, intervals: int, margin: float
) -> Change:
    """The change in time, with one of `intervals` intervals that all hold together."""
    speedup = welch(old_logs, new_logs, intervals)
    return Change(
        pair,
        RowOutcome(verdict(speedup, margin)),
        times_us=(exp(old_logs.mean()), exp(new_logs.mean())),
        ratio=1 / speedup.value,
        low=1 / speedup.high,
        high=1 / speedup.low,
    )
