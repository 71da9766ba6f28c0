"""Opens a saved run or sweep. Nothing in its folder is ever executed here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import ArrowException

from gpubench.errors import InputError
from gpubench.model import FAILURES
from gpubench.ranking import standings
from gpubench.store import journal, lines, manifest, tables
from gpubench.store.folder import COMPILED, JOURNAL, MANIFEST, inside
from gpubench.store.snapshot import old_variants


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A run, or a sweep, whose `results` and `samples` then have a `job` column too."""

    folder: Path
    results: pd.DataFrame
    samples: pd.DataFrame
    manifest: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Run of {len(self.results)} rows in {self.folder}>"

    @property
    def summary(self) -> pd.DataFrame:
        """Each variant against the baseline: best against best, over all problems and seeds."""
        found = rankings_of(self)
        names = [*standings.varied_conditions(found), *standings.SUMMARY_COLUMNS]
        frame = pd.DataFrame(standings.summary_rows(found), columns=names)
        return frame.astype(standings.SUMMARY_COLUMNS)

    def sass(self, row: Any) -> str:
        """The machine code of a row of `results`, or "" if none was saved."""
        paths = _compiled(self, row, "code", ".sass")
        return "\n".join(path.read_text(encoding="utf-8") for path in paths if path.is_file())


def rankings_of(run: Run) -> list[standings.Ranking]:
    """The rankings of a run, or of all of a sweep's jobs."""
    if run.manifest["kind"] != "sweep":
        return standings.rankings([(tables.records(run.results), run.manifest)])
    folders = job_folders(run.folder, run.manifest["jobs"])
    jobs = []
    for number, rows in run.results.groupby(tables.JOB):
        if number not in folders:
            raise InputError(f"{run.folder} lacks the folder of job {number}. Copy all of it.")
        jobs.append((tables.records(rows), manifest.read(folders[number])))
    return standings.rankings(jobs)


def source_lines(run: Run, row: Any) -> list[lines.Line]:
    """Empty unless the row was profiled."""
    return [line for path in _compiled(run, row, "lines") for line in lines.read(path)]


def _compiled(run: Run, row: Any, column: str, suffix: str = "") -> list[Path]:
    """The files in `compiled/` that the row names in that column."""
    folders = {job["job"]: job["folder"] for job in run.manifest.get("jobs", [])}
    home = folders[_cell(row, tables.JOB)] if folders else "."
    stems = _cell(row, column).split()
    return [inside(run.folder, f"{home}/{COMPILED}/{stem}{suffix}") for stem in stems]


def _cell(row: Any, column: str) -> Any:
    """`row` is a Series, a dict, or a named tuple from `itertuples`."""
    return getattr(row, column) if isinstance(row, tuple) else row[column]


def load(folder: str | PathLike[str]) -> Run:
    """The run or sweep in `folder`: as much as is saved, if it is unfinished. Needs no GPU."""
    path = Path(folder).expanduser().absolute()
    saved = manifest.read(path)
    try:
        return Run(path, *_tables(path, saved), saved)
    except (OSError, ValueError, KeyError, TypeError, ArrowException) as error:
        raise InputError(
            f"{path} is damaged, or was copied in part ({type(error).__name__}: {error}). "
            "Copy the whole folder again, with its hidden files."
        ) from None


def has_failure(run: Run) -> bool:
    """Whether a row or a job failed, or the CPU check found a fault in a kernel that has a time.

    With `against`, the old revision's rows do not count: the edit may be what mends them.
    """
    jobs = run.manifest.get("jobs", [])
    manifests = [run.manifest, *map(manifest.read, job_folders(run.folder, jobs).values())]
    failed = set(run.results["variant"][run.results["status"].isin(FAILURES)])
    if any(job["error"] for job in jobs) or failed.difference(*map(old_variants, manifests)):
        return True
    checks = [check for saved in manifests for check in saved.get("cpu_check", {}).values()]
    return any(check["status"] in FAILURES for check in checks)


def job_folders(sweep_folder: Path, jobs: Iterable[Mapping[str, Any]]) -> dict[int, Path]:
    """The folders of those jobs that have begun to save, by number."""
    folders = {job["job"]: inside(sweep_folder, job["folder"]) for job in jobs}
    return {number: path for number, path in folders.items() if (path / MANIFEST).exists()}


def load_jobs(sweep_folder: Path, jobs: Iterable[Mapping[str, Any]]) -> dict[int, Run]:
    return {number: load(path) for number, path in job_folders(sweep_folder, jobs).items()}


def stacked(runs: Mapping[int, Run]) -> tables.Tables:
    return tables.stack({number: (run.results, run.samples) for number, run in runs.items()})


def _tables(folder: Path, saved: Mapping[str, Any]) -> tables.Tables:
    if saved["complete"]:
        return tables.read(folder, saved)
    if saved["kind"] == "sweep":
        # Its jobs may have gone on since the last merge.
        return stacked(load_jobs(folder, saved["jobs"]))
    try:
        return tables.from_journal(journal.read(folder / JOURNAL), saved["params"])
    except FileNotFoundError:
        # It finished after the manifest was read.
        return tables.read(folder, saved)
