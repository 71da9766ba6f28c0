"""One row of the results. It is never edited: each way to make a changed copy is a method here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpubench.findings.finding import Caller, Finding, message_of
from gpubench.model import FAILURES, Status
from gpubench.timing.statistics import Interval

# The problem, the variant and the knobs.
RowKey = tuple[str, str, str]

# Of two checks of one row, the larger figure stands.
_WORST_OF_CHECKS = ("error", "peak_bytes")


def interval_columns(name: str, unit: str, interval: Interval) -> dict[str, float]:
    """Such as `time_us`, `time_low_us` and `time_high_us`."""
    return {
        f"{name}{unit}": interval.value,
        f"{name}_low{unit}": interval.low,
        f"{name}_high{unit}": interval.high,
    }


def is_small_check(problem: str, problem_name: str) -> bool:
    """Whether the columns are those of a `small` size, which a GPU run checks and does not time."""
    return problem.startswith("small ") and not problem.startswith(f"{problem_name}: ")


class ResultRow(dict[str, Any]):
    """The row's values by column. A column with no value may be absent."""

    __slots__ = ()

    @classmethod
    def new(
        cls,
        columns: Mapping[str, Any],
        status: Status,
        causes: Sequence[Finding],
        warnings: Sequence[Finding],
        caller: Caller,
    ) -> ResultRow:
        """The row with those figures, and with its findings both in words and as codes."""
        findings = {
            "status": status.value,
            "message": message_of(causes, caller),
            "warning": _joined("\n", (_one_line(warning, caller) for warning in warnings)),
            "findings": _joined(" ", (finding.code for finding in (*causes, *warnings))),
        }
        return cls({**columns, **findings})

    @property
    def key(self) -> RowKey:
        return self["problem"], self["variant"], self["knobs"]

    @property
    def is_timed(self) -> bool:
        return bool(self["status"] == Status.OK)

    @property
    def is_right(self) -> bool:
        return self["status"] in (Status.OK, Status.CHECKED)

    @property
    def failed(self) -> bool:
        return self["status"] in FAILURES

    @property
    def codes(self) -> list[str]:
        """Those of its findings. A row that an earlier release saved has none."""
        return list(self.get("findings", "").split())

    def interval(self, name: str, unit: str = "") -> Interval | None:
        """Such as that of `time` with the unit `_us`, or None if the row has no such figure."""
        if self.get(f"{name}{unit}") is None:
            return None
        return Interval(*(self[f"{name}{end}{unit}"] for end in ("", "_low", "_high")))

    def with_warning(self, warning: Finding, caller: Caller) -> ResultRow:
        """Returns the row itself if it has that warning already."""
        line, lines = _one_line(warning, caller), self["warning"].splitlines()
        if line in lines:
            return self
        codes = _joined(" ", [*self.codes, warning.code])
        return self._with({"warning": "\n".join([*lines, line]), "findings": codes})

    def with_status(self, status: Status) -> ResultRow:
        return self._with({"status": status.value})

    def followed_by(self, later: ResultRow) -> ResultRow:
        """The row after a second run of it, with what either run found.

        A later time replaces the earlier one, and so does a later failure.
        """
        if not later.is_right:
            columns = dict(later)
        elif later.is_timed:
            columns = {**self, "baseline_us": None, **later}
            columns["rounds"] = self["rounds"] + later["rounds"]
        else:
            columns = dict(self)
        columns["tried_s"] = self.get("tried_s")
        if narrow_on := later.get("narrow_on") or self.get("narrow_on"):
            columns["narrow_on"] = narrow_on
        lines = [*self["warning"].splitlines(), *later["warning"].splitlines()]
        columns["warning"] = _joined("\n", lines)
        columns["findings"] = _joined(" ", [*self.codes, *later.codes])
        for name in _WORST_OF_CHECKS:
            known = [row[name] for row in (self, later) if row.get(name) is not None]
            if known:
                columns[name] = max(known)
        return ResultRow(columns)

    def with_rank(self, best: bool, finalist: bool) -> ResultRow:
        return self._with({"best": best, "finalist": finalist})

    def with_clock_group(self, group: int) -> ResultRow:
        return self._with({"clock_group": group})

    def with_speedup(self, prefix: str, speedup: Interval, verdict: str) -> ResultRow:
        """The prefix is empty for the ratio to the baseline, and else `parent_`."""
        ratio = interval_columns(f"{prefix}speedup", "", speedup)
        return self._with({**ratio, f"{prefix}verdict": verdict})

    def without_speedup(self, prefix: str) -> ResultRow:
        names = ("speedup", "speedup_low", "speedup_high", "verdict")
        return self._with({prefix + name: None for name in names})

    def with_profile(self, counters: Mapping[str, float], lines_file: str) -> ResultRow:
        return self._with({**counters, "lines": lines_file})

    def _with(self, changes: Mapping[str, Any]) -> ResultRow:
        return ResultRow({**self, **changes})


def _one_line(warning: Finding, caller: Caller) -> str:
    return " ".join(warning.words(caller).splitlines())


def _joined(separator: str, parts: Iterable[str]) -> str:
    """Each part once, in order."""
    return separator.join(part for part in dict.fromkeys(parts) if part)
