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
from gpubench.store.snapshot import kept_folders

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Neither matplotlib's import nor its settings can be shared by two threads at once.
_MATPLOTLIB = RLock()


def warm_up(draws: bool) -> None:
    """Loads the template, and matplotlib if it `draws`. A job does this while it waits for rows."""
    from gpubench.report.html import page

    with _MATPLOTLIB:
        page.template()
        if draws:
            import matplotlib.backends.backend_svg  # noqa: F401

            from gpubench.report import analysis  # noqa: F401
            from gpubench.report.plots import standard  # noqa: F401


def write_report(run: Run, analyse: bool, code_folders: Sequence[Path] = ()) -> None:
    """With `analyse`, runs the analysis.py that the run (or each job of the sweep) has saved.

    A job gives its working copy as `code_folders`, where data that is not yet saved is found too.
    """
    from gpubench.report.html import page

    with _MATPLOTLIB:
        is_sweep = run.manifest["kind"] == "sweep"
        text = _sweep(run, analyse) if is_sweep else page.of_run(_job(run, analyse, code_folders))
    with replacing(run.folder / PAGE) as draft:
        draft.write_text(text, encoding="utf-8")


def write_side_by_side(runs: SideBySide, folder: Path) -> None:
    """Makes `folder`, with one page and plots for all of the runs."""
    from gpubench.report.html import page

    folder.mkdir(parents=True)
    with _MATPLOTLIB:
        from gpubench.report.plots.standard import side_by_side_figures

        text = page.of_runs(runs, folder, _draw(folder, side_by_side_figures(runs)))
    (folder / PAGE).write_text(text, encoding="utf-8")


def _job(run: Run, analyse: bool, code_folders: Sequence[Path]) -> Summary:
    """Saves one job's analysis and plots, and returns what its page shows."""
    before = saved = SavedAnalysis.read(run.folder)
    # An analysis.py knows nothing of an old revision's variants.
    analyse = analyse and not run.manifest.get("against")
    if analyse and (script := _analysis_script(run, code_folders)):
        from gpubench.report import analysis

        try:
            rendered = analysis.analyse(run, script)
        except InputError as error:
            saved = replace(before, error=portable(str(error)))
        else:
            saved = SavedAnalysis(
                rendered.answer, rendered.tables, _save(run.folder, rendered.pictures)
            )
    results = Results(run)
    # With no times, a plot of one variant is a single bar. A run that has one keeps it.
    if results.timed or len(results.variants) > 1 or before.standard_figures:
        saved = replace(saved, standard_figures=_draw_standard(results, saved))
    _keep(run, saved, before)
    return Summary(results, saved)


def _analysis_script(run: Run, code_folders: Sequence[Path]) -> Path | None:
    """The experiment's `analysis.py`, or else that of the first experiment that it builds on."""
    folders = kept_folders(run.folder, run.manifest)
    saved = [inside(run.folder, str(folder / "analysis.py")) for folder in folders]
    scripts = [folder / "analysis.py" for folder in code_folders] or saved
    return next(filter(Path.is_file, scripts), None)


def _draw_standard(results: Results, saved: SavedAnalysis) -> dict[str, str]:
    from gpubench.report.plots.standard import further_figures, standard_figures

    figures = ({} if saved.figures else standard_figures(results)) | further_figures(results)
    # The analysis's own figure keeps its files, even if it is called `roofline`.
    taken = {stem.lower() for stem in saved.figures}
    figures = {name: figure for name, figure in figures.items() if name not in taken}
    return _draw(results.run.folder, figures)


def _sweep(run: Run, analyse: bool) -> str:
    """Saves a sweep's plots and its jobs' pages, and returns its own page."""
    from gpubench.report.html import page
    from gpubench.report.plots.standard import sweep_figures

    for folder in job_folders(run.folder, run.manifest["jobs"]).values():
        if analyse or not (folder / PAGE).exists():
            write_report(load(folder), analyse)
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
