"""Matches the rows of one saved run or sweep with those of another."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from gpubench.model import Row, Status, label
from gpubench.report.results import grouped
from gpubench.report.words import dotted
from gpubench.store import manifest
from gpubench.store.columns import point_of
from gpubench.store.manifest import Manifest
from gpubench.store.run import Run, job_folders
from gpubench.store.tables import JOB, records

# Overrides whose effect a row's name shows through its own columns.
_NAMED_ALREADY = ("experiment=", "timing=", "params.")


@dataclass(frozen=True)
class JobRow:
    """A row of the results, with the job that it came from."""

    row: Row
    job: Manifest
    # In a sweep, the overrides that set its job apart from the others.
    swept: tuple[str, ...] = ()

    @property
    def ran(self) -> bool:
        """Whether it was run and found right, with a time or without."""
        return self.row["status"] in (Status.OK, Status.CHECKED)


@dataclass(frozen=True)
class Pair:
    """The same row in both runs. It has no `old` if it is new, and no `new` if it is gone."""

    old: JobRow | None
    new: JobRow | None

    @property
    def latest(self) -> JobRow:
        latest = self.new or self.old
        assert latest
        return latest

    @property
    def row(self) -> Row:
        return self.latest.row

    @property
    def in_both(self) -> bool:
        return bool(self.old and self.new)

    def differs_in(self, column: str) -> bool:
        """Whether both rows have a value in the column, and not the same one."""
        if not (self.old and self.new):
            return False
        was, now = self.old.row[column], self.new.row[column]
        return bool(was and now and was != now)


def job_manifests(run: Run) -> dict[int, Manifest]:
    """The manifest of each job, by its number. A single run is job 0."""
    if "jobs" not in run.manifest:
        return {0: run.manifest}
    folders = job_folders(run.folder, run.manifest["jobs"])
    return {number: manifest.read(folder) for number, folder in folders.items()}


def names(pairs: Sequence[Pair]) -> list[str]:
    """A name for each pair, which leaves out whatever all of them share."""
    rows = [pair.row for pair in pairs]
    columns = [key for key in ("experiment", "timing") if len({row[key] for row in rows}) > 1]
    points = [point_of(row).items() for row in rows]
    shared = set(points[0]).intersection(*points) if points else set()
    return [
        dotted(
            *(pair.row[column] for column in columns),
            pair.row["variant"],
            pair.row["problem_name"],
            label({name: value for name, value in point if (name, value) not in shared}),
            *(text for text in pair.latest.swept if not text.startswith(_NAMED_ALREADY)),
        )
        for pair, point in zip(pairs, points, strict=True)
    ]


def pair_rows(old: Run, new: Run) -> list[Pair]:
    """Every row of either run, once."""
    before, after = (grouped(_job_rows(run), _identity) for run in (old, new))
    return [
        pair
        for identity in {**after, **before}
        for pair in _pair_repeats(before.get(identity, []), after.get(identity, []))
    ]


def _job_rows(run: Run) -> list[JobRow]:
    common = run.manifest["overrides"]
    swept = {
        job["job"]: tuple(sorted(text for text in job["overrides"] if text not in common))
        for job in run.manifest.get("jobs", [])
    }
    manifests = job_manifests(run)
    job_rows = []
    for row in records(run.results):
        number = row.get(JOB, 0)
        # A sweep may have been copied without its jobs' folders.
        job_rows.append(JobRow(row, manifests.get(number, run.manifest), swept.get(number, ())))
    return job_rows


def _identity(job_row: JobRow) -> Hashable:
    row = job_row.row
    # Not the labels: they follow the order of `params`, which may have been rearranged.
    # The default mode is a parameter only in a run that has other modes too.
    point = frozenset(point_of(row).items()) - {("mode", "forward")}
    return row["experiment"], row["timing"], row["variant"], point


# From the strictest. The label comes in since a `small` point may have the values of a timed one.
_REPEAT_KEYS: tuple[Callable[[JobRow], Hashable], ...] = (
    lambda job_row: (job_row.row["seed"], job_row.swept, job_row.row["problem"]),
    lambda job_row: (job_row.row["seed"], job_row.swept),
    lambda job_row: job_row.row["seed"],
)


def _pair_repeats(olds: list[JobRow], news: list[JobRow]) -> Iterator[Pair]:
    """Pairs rows of one identity. A sweep can hold many, which seeds and overrides tell apart."""
    if len(olds) == len(news) == 1:
        yield Pair(olds[0], news[0])
        return
    for key in _REPEAT_KEYS:
        waiting = grouped(olds, key)
        unmatched = []
        for new in news:
            if waiting.get(key(new)):
                yield Pair(waiting[key(new)].pop(0), new)
            else:
                unmatched.append(new)
        olds, news = [old for group in waiting.values() for old in group], unmatched
    yield from (Pair(old, None) for old in olds)
    yield from (Pair(None, new) for new in news)
