"""Failures, rows left untimed and warnings, grouped so that thousands of rows stay short."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpubench.model import FAILURES, Row, Status
from gpubench.report.results import grouped, problem_and_knobs
from gpubench.report.words import count, listing, shorten

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Notice:
    # A row's status, "warning" or "note".
    kind: str
    who: str
    # The first of the group's messages.
    message: str

    @property
    def failed(self) -> bool:
        return self.kind in (*FAILURES, "failed")


def failures(rows: Iterable[Row]) -> list[Notice]:
    failed = (row for row in rows if row["status"] in FAILURES)
    # One mistake in case.py or a header gives every variant the same message.
    by_variant = grouped(failed, lambda row: (row["variant"], row["status"]))
    shared: dict[tuple[str, str], list[Row]] = {}
    for group in by_variant.values():
        shared.setdefault((group[0]["status"], group[0].get("message", "")), []).extend(group)
    return [Notice(str(kind), _who(group), text) for (kind, text), group in shared.items()]


def alarm(notices: Iterable[Notice]) -> str:
    """What a reader must know before the answer. Empty if nothing failed."""
    failed = [each for each in notices if each.failed]
    if not failed:
        return ""
    first = failed[0].who + f" ({failed[0].kind})" * (failed[0].kind != "failed")
    others = f", and {count(len(failed) - 1, 'other failure')}" if len(failed) > 1 else ""
    return f"Failed: {shorten(first, 160)}{others}."


def cpu_faults(manifest: Mapping[str, Any]) -> list[Notice]:
    """What the CPU check found in variants that the GPU let pass."""
    return [
        Notice(it["status"], f"{name} in the CPU check, at {it['point']}", it["message"])
        for name, it in faulty_on_cpu(manifest).items()
    ]


def faulty_on_cpu(manifest: Mapping[str, Any]) -> dict[str, Row]:
    return {n: it for n, it in manifest.get("cpu_check", {}).items() if it["status"] in FAILURES}


def cautions(rows: list[Row], manifest: Mapping[str, Any]) -> list[Notice]:
    """Whatever the reader should know that is no failure."""
    unrun = [row for row in rows if row["status"] in (Status.SKIPPED, Status.COMPILED)]
    warned = [
        {**row, "status": "warning", "message": line}
        for row in rows
        for line in (row["warning"] or "").splitlines()
    ]
    groups = grouped(warned + unrun, lambda row: (row["status"], gist(row["message"])))
    found = [Notice(kind, _who(group), group[0]["message"]) for (kind, _), group in groups.items()]
    if not manifest["complete"]:
        remedy = "The run stopped early, so rows are missing. `gpubench resume` finishes it."
        found.insert(0, Notice("warning", "", remedy))
    verdicts = manifest.get("cpu_check", {})
    unchecked = [name for name, it in verdicts.items() if it["status"] == "unchecked"]
    for names in grouped(unchecked, lambda name: gist(verdicts[name]["message"])).values():
        who = f"no full CPU check of {listing(names)}"
        found.append(Notice("note", who, verdicts[names[0]]["message"]))
    return found + [Notice("note", "", str(note)) for note in manifest["notes"]]


def gist(message: str) -> str:
    """Messages that differ only in their figures have one cause."""
    return re.sub(r"-?\d[\d,.e+-]*", "", message)


def tally(results: DataFrame) -> str:
    """How a job went, in one line."""
    counts = ", ".join(f"{n:,} {status}" for status, n in results["status"].value_counts().items())
    failed = listing(results["variant"][results["status"].isin(FAILURES)])
    return f"{counts} (failed: {failed})" if failed else counts


def _who(rows: list[Row]) -> str:
    names, first = listing(row["variant"] for row in rows), problem_and_knobs(rows[0])
    if len({problem_and_knobs(row) for row in rows}) == 1:
        return f"{names} at {first}" if first else names
    return f"{names} in {count(len(rows), 'row')}, first at {first}"
