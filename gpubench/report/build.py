"""Writes a run's or a sweep's plots, analysis and page."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from gpubench.errors import InputError
from gpubench.report.results import Results
from gpubench.report.saved_analysis import SavedAnalysis
from gpubench.report.several import SideBySide
from gpubench.report.summary import Summary, sweep_jobs
from gpubench.report.terminal.show import PAGE
from gpubench.store.folder import inside, replacing
from gpubench.store.portable import portable
from gpubench.store.run import Run, job_folders, load

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Neither matplotlib's import nor its settings can be shared by two threads at once.
_MATPLOTLIB = RLock()


def warm_up() -> None:
    """Loads matplotlib and the template. A job does this in a thread while it waits for rows."""
    with _MATPLOTLIB:
        import matplotlib.backends.backend_svg  # noqa: F401

        from gpubench.report import analysis  # noqa: F401
        from gpubench.report.html import page
        from gpubench.report.plots import standard  # noqa: F401

        page.template()


def write_report(folder: Path, analyse: bool, code_folders: Sequence[Path] = ()) -> None:
    """With `analyse`, runs the analysis.py that the run (or each job of the sweep) has saved.

    A job gives its working copy as `code_folders`, where data that is not yet saved is found too.
    """
    warm_up()
    from gpubench.report.html import page

    run = load(folder)
    with _MATPLOTLIB:
        is_sweep = run.manifest["kind"] == "sweep"
        text = _sweep(run, analyse) if is_sweep else page.of_run(_job(run, analyse, code_folders))
    with replacing(run.folder / PAGE) as draft:
        draft.write_text(text, encoding="utf-8")


def write_side_by_side(runs: SideBySide, folder: Path) -> None:
    """Makes `folder`, with one page and plots for all of the runs."""
    warm_up()
    from gpubench.report.html import page
    from gpubench.report.plots.standard import side_by_side_figures

    folder.mkdir(parents=True)
    with _MATPLOTLIB:
        text = page.of_runs(runs, folder, _draw(folder, side_by_side_figures(runs)))
    (folder / PAGE).write_text(text, encoding="utf-8")


def _job(run: Run, analyse: bool, code_folders: Sequence[Path]) -> Summary:
    """Saves one job's analysis and plots, and returns what its page shows."""
    from gpubench.report import analysis
    from gpubench.report.plots.standard import further_figures, standard_figures

    before = saved = SavedAnalysis.read(run.folder)
    # An analysis.py knows nothing of an old revision's variants.
    analyse = analyse and not run.manifest.get("against")
    if analyse and (script := analysis.script_of(run, code_folders)).is_file():
        try:
            rendered = analysis.analyse(run, script)
        except InputError as error:
            saved = replace(before, error=portable(str(error)))
        else:
            saved = SavedAnalysis(
                rendered.answer, rendered.tables, _save(run.folder, rendered.pictures)
            )
    results = Results(run)
    figures = ({} if saved.figures else standard_figures(results)) | further_figures(results)
    # The analysis's own figure keeps its files, even if it is called `roofline`.
    taken = {stem.lower() for stem in saved.figures}
    figures = {name: figure for name, figure in figures.items() if name not in taken}
    saved = replace(saved, standard_figures=_draw(run.folder, figures))
    _keep(run, saved, before)
    return Summary(results, saved)


def _sweep(run: Run, analyse: bool) -> str:
    """Saves a sweep's plots and its jobs' pages, and returns its own page."""
    from gpubench.report.html import page
    from gpubench.report.plots.standard import sweep_figures

    for folder in job_folders(run.folder, run.manifest["jobs"]).values():
        if analyse or not (folder / PAGE).exists():
            write_report(folder, analyse)
    jobs = sweep_jobs(run)
    saved = SavedAnalysis(standard_figures=_draw(run.folder, sweep_figures(run, jobs)))
    _keep(run, saved, SavedAnalysis.read(run.folder))
    return page.of_sweep(run, jobs, saved.shown)


def _draw(folder: Path, figures: Mapping[str, Figure]) -> dict[str, str]:
    from gpubench.report.plots.style import render

    return _save(folder, {name: render(figure) for name, figure in figures.items()})


def _save(folder: Path, pictures: Mapping[str, Mapping[str, bytes]]) -> dict[str, str]:
    """Writes the pictures to `plots/`, and returns each one's name by the stem of its files."""
    names: dict[str, str] = {}
    plots = inside(folder, "plots")
    plots.mkdir(exist_ok=True)
    for name, files in pictures.items():
        stem = _stem(name)
        # Some file systems ignore case.
        while stem.lower() in map(str.lower, names):
            stem += "_"
        names[stem] = name
        for suffix, content in files.items():
            with replacing(plots / (stem + suffix)) as draft:
                draft.write_bytes(content)
    return names


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name.removesuffix(".png")).strip("_")[:50] or "figure"


def _keep(run: Run, saved: SavedAnalysis, before: SavedAnalysis) -> None:
    """Saves the analysis, and only then deletes the plots that it replaces."""
    saved.write(run.folder)
    stale = {*before.figures, *before.standard_figures} - {*saved.shown}
    for path in (run.folder / "plots").glob("*.??g"):
        if path.stem in stale:
            path.unlink()
