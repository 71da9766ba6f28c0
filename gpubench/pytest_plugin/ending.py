"""The end of a pytest session: merges the tests' runs, saves and compares them, and says so."""

import shutil
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path

import pytest

from gpubench.errors import InputError
from gpubench.exports import publication
from gpubench.exports.entries import SavedRun
from gpubench.exports.text_table import TextTable
from gpubench.pytest_plugin.recording import TEST
from gpubench.regression.comparison import Comparison
from gpubench.regression.terminal import show_comparison
from gpubench.report.terminal.show import Screen
from gpubench.report.words import count, listing
from gpubench.store import manifest
from gpubench.store.folder import MANIFEST
from gpubench.store.merge import merge
from gpubench.store.run import Run, load
from gpubench.store.tables import JOB


def check_folders(save: Path | None, compare: Path | None) -> None:
    """Refuses a folder that will not do, before any test runs."""
    try:
        if save:
            _check_free(save)
        if compare and not all(TEST in job for job in load(compare).manifest.get("jobs", [{}])):
            raise InputError(f"{compare} was not saved by --gpubench-save, so no test is in it.")
    except (InputError, OSError) as error:
        raise pytest.UsageError(str(error)) from None


def _check_free(save: Path) -> None:
    if save.exists() and (not save.is_dir() or any(save.iterdir())):
        raise InputError(f"--gpubench-save would write over {save}. Give a new or empty folder.")
    save.mkdir(parents=True, exist_ok=True)


def conclude(
    records: Path, save: Path | None, compare: Path | None, selected: Set[str]
) -> tuple[list[str], bool]:
    """The lines of the summary, and whether the session may pass."""
    recorded = sorted(path.parent for path in records.glob(f"*/{MANIFEST}"))
    if not recorded:
        lines = ["No test called gpu_benchmark, so nothing was timed or saved."]
        if compare:
            lines.append("FAILED: --gpubench-compare has nothing to compare.")
        return lines, not compare
    new = _merged(recorded, save or records)
    saved = SavedRun(new)
    lines = [*_aligned(publication.best_rows(saved, "test")), "", publication.conditions(saved)]
    lines += publication.notes(saved)
    if save:
        lines.append(f"Saved in {save}.")
    if not compare:
        return lines, True
    compared, failure = _compare(load(compare), new, selected)
    lines += compared
    if failure:
        lines.append(f"FAILED: --gpubench-compare: {failure}")
    return lines, not failure


def _merged(recorded: list[Path], sweep: Path) -> Run:
    """Moves the recorded runs into a sweep, as its jobs."""
    jobs = []
    for number, folder in enumerate(recorded):
        saved = manifest.read(folder)
        shutil.move(folder, sweep / str(number))
        jobs.append(
            {
                "job": number,
                "folder": str(number),
                "overrides": [f"experiment={saved['experiment']}"],
                "error": None,
                TEST: saved[TEST],
            }
        )
    return merge(sweep, jobs)


def _aligned(table: TextTable) -> Iterator[str]:
    widths = [max(map(len, [column.heading, *column.cells])) for column in table.columns]
    for line in (table.headings, *table.rows):
        cells = [
            cell.rjust(width) if column.is_numeric else cell.ljust(width)
            for cell, width, column in zip(line, widths, table.columns, strict=True)
        ]
        yield "  ".join(cells).rstrip()


def _compare(old: Run, new: Run, selected: Set[str]) -> tuple[list[str], str]:
    """The lines that show the comparison, and why it fails the session, or "" if it does not."""
    if new.samples.empty:
        return [], "nothing was timed, so a regression cannot be ruled out. Run it on a GPU."
    comparison = Comparison(_only_tests(old, selected), new)
    screen = Screen()
    with screen.console.capture() as shown:
        screen.line()
        screen.line(f"Against {old.folder}:")
        show_comparison(screen, comparison)
        if absent := {job[TEST] for job in old.manifest["jobs"]} - selected:
            tests = f"{count(len(absent), 'saved test')}, {listing(sorted(absent))}"
            screen.paragraph(f"Not in this session, so not compared: {tests}.", "yellow")
    if comparison.regressions:
        return shown.get().splitlines(), f"{count(comparison.regressions, 'regression')}."
    return shown.get().splitlines(), comparison.why_inconclusive


def _only_tests(sweep: Run, tests: Set[str]) -> Run:
    """The sweep without the jobs of other tests, whose rows would count as gone."""
    jobs = [job for job in sweep.manifest["jobs"] if job[TEST] in tests]
    results = sweep.results[sweep.results[JOB].isin([job["job"] for job in jobs])]
    return replace(sweep, results=results, manifest=sweep.manifest | {"jobs": jobs})
