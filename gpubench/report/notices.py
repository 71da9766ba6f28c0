"""Failures, rows left untimed and warnings, grouped so that thousands of rows stay short."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gpubench.model import FAILURES, Row, Status
from gpubench.report.results import grouped, problem_and_knobs
from gpubench.report.words import count, listing, shorten

if TYPE_CHECKING:
    from pandas import DataFrame

# A row's variant, status and message.
FailureKey = tuple[str, str, str]


@dataclass(frozen=True)
class Notice:
    """One failure, warning or note, told once for all the rows that share it."""

    # A row's status, "warning" or "note".
    kind: str
    who: str
    # The first of the group's messages.
    message: str
    # The `failure_key` of each of its rows, if it is a failure of rows.
    keys: frozenset[FailureKey] = frozenset()

    @property
    def failed(self) -> bool:
        return self.kind in (*FAILURES, "failed")


class FailureCause(NamedTuple):
    """The rows that failed for one reason."""

    status: str
    # The code of their first finding. Empty in the runs of earlier releases.
    code: str
    rows: list[Row]


def failure_key(row: Row) -> FailureKey:
    return row["variant"], row["status"], row.get("message", "")


def _status_and_code(row: Row) -> tuple[str, str]:
    return str(row["status"]), next(iter(row.get("findings", "").split()), "")


def failures_by_cause(rows: Iterable[Row]) -> list[FailureCause]:
    """The commonest first."""
    groups = grouped((row for row in rows if row["status"] in FAILURES), _status_and_code)
    causes = [FailureCause(status, code, own) for (status, code), own in groups.items()]
    return sorted(causes, key=lambda cause: -len(cause.rows))


def failures(rows: Iterable[Row]) -> list[Notice]:
    """A notice for each variant and cause. Variants with the very same message share one."""
    failed = (row for row in rows if row["status"] in FAILURES)
    by_variant = grouped(failed, lambda row: (row["variant"], *_status_and_code(row)))
    # One mistake in case.py or a header gives every variant the same message.
    shared: dict[tuple[str, str], list[Row]] = {}
    for group in by_variant.values():
        shared.setdefault((group[0]["status"], group[0].get("message", "")), []).extend(group)
    return [
        Notice(str(status), _who(group), message, frozenset(map(failure_key, group)))
        for (status, message), group in shared.items()
    ]


def alarm(notices: Iterable[Notice]) -> str:
    """What a reader must know before the answer. Empty if nothing failed."""
    failed = [notice for notice in notices if notice.failed]
    if not failed:
        return ""
    first, *others = failed
    who = first.who if first.kind == "failed" else f"{first.who} ({first.kind})"
    more = f", and {count(len(others), 'other failure')}" if others else ""
    return f"Failed: {shorten(who, 160)}{more}."


def cpu_faults(manifest: Mapping[str, Any]) -> list[Notice]:
    """What the CPU check found in variants that the GPU let pass."""
    return [
        Notice(check["status"], f"{name} in the CPU check, at {check['point']}", check["message"])
        for name, check in faulty_on_cpu(manifest).items()
    ]


def faulty_on_cpu(manifest: Mapping[str, Any]) -> dict[str, Row]:
    """The CPU checks that failed, by variant."""
    checks = manifest.get("cpu_check", {})
    return {name: check for name, check in checks.items() if check["status"] in FAILURES}


def cautions(rows: list[Row], manifest: Mapping[str, Any]) -> list[Notice]:
    """Whatever the reader should know that is no failure."""
    not_run = [row for row in rows if row["status"] in (Status.SKIPPED, Status.COMPILED)]
    warned = [
        {**row, "status": "warning", "message": line}
        for row in rows
        for line in (row["warning"] or "").splitlines()
    ]
    groups = grouped(warned + not_run, lambda row: (row["status"], without_figures(row["message"])))
    found = [Notice(kind, _who(group), group[0]["message"]) for (kind, _), group in groups.items()]
    if not manifest["complete"]:
        remedy = "The run stopped early, so rows are missing. `gpubench resume` finishes it."
        found.insert(0, Notice("warning", "", remedy))
    checks = manifest.get("cpu_check", {})
    unchecked = [name for name, check in checks.items() if check["status"] == "unchecked"]
    for names in grouped(unchecked, lambda name: without_figures(checks[name]["message"])).values():
        who = f"no full CPU check of {listing(names)}"
        found.append(Notice("note", who, checks[names[0]]["message"]))
    return found + [Notice("note", "", str(note)) for note in manifest["notes"]]


def without_figures(message: str) -> str:
    """A key under which messages that differ only in their figures are shown once.

    A finding's code would not do: two tools' complaints share one, and old runs have none.
    """
    return re.sub(r"-?\d[\d,.e+-]*", "", message)


def tally(results: DataFrame) -> str:
    """How a job went, in one line."""
    counts = ", ".join(f"{n:,} {status}" for status, n in results["status"].value_counts().items())
    failed = listing(results["variant"][results["status"].isin(FAILURES)])
    return f"{counts} (failed: {failed})" if failed else counts


def _who(rows: list[Row]) -> str:
    """The rows' variants, and where the first of them ran."""
    names, first = listing(row["variant"] for row in rows), problem_and_knobs(rows[0])
    if len({problem_and_knobs(row) for row in rows}) == 1:
        return f"{names} at {first}" if first else names
    return f"{names} in {count(len(rows), 'row')}, first at {first}"
