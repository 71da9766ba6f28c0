"""The plots of an experiment that brings none, and of a sweep. Their number is bounded."""

from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame

from gpubench.model import Status
from gpubench.report.plots.labels import literal
from gpubench.report.plots.loads import in_bursts
from gpubench.report.plots.plot import plot
from gpubench.report.plots.points import distinct, is_numeric
from gpubench.report.plots.roofline import roofline
from gpubench.report.plots.style import house_style
from gpubench.report.results import Results, grouped
from gpubench.report.several import RUN, SideBySide, combined
from gpubench.report.summary import JobSummary
from gpubench.report.words import dotted, setting, spread
from gpubench.store.columns import PARAM_PREFIX, column
from gpubench.store.run import Run
from gpubench.store.tables import records

_MOST_VARIANTS = 40
_MOST_NAMES = 24
_MOST_PANELS = 6
_MOST_KNOBS = 3
_MOST_EXPERIMENTS = 12
_NOUNS = {
    "gb_per_s": "Bandwidth",
    "gops_per_s": "Throughput",
    "time_us": "Time",
    "speedup": "Speed-up",
    "registers": "Registers",
}
_SETTINGS = ("timing", "load", "device", "seed")
_COMPILER_PLOTS = {"registers": "Registers", "global_loads": "Global loads"}


def _plot(run: Run, *columns: str, title: str | None, **options: Any) -> Figure:
    """`plot`, in gpubench's own style. These titles hold users' names, and no mathematics."""
    with house_style():
        return plot(run, *columns, title=title and literal(title), **options)


def standard_figures(results: Results) -> dict[str, Figure]:
    """The plots of a run whose analysis drew none, by the stem of their files."""
    run = results.run
    rows, title_note = _shown_variants(results, run.results)
    if not results.timed:
        return _compiler_figures(run, rows[rows["problem"] == results.headline], title_note)
    rows = rows[rows["status"] == Status.OK]
    y = _y_column(rows)
    headline = rows[rows["problem"] == results.headline]
    figures = {}
    sizes = _problem_axes(rows, results)
    knobs = _varied(headline, results.knob_params)
    if headline["variant"].nunique() > 1 or not (sizes or knobs):
        figures["variants"] = _plot(
            run, "variant", rows=headline, title=f"Time{title_note}" if title_note else None
        )
    if sizes:
        figures["problems"] = _across(run, rows, sizes[0], y, sizes[1:], title_note)
    # Times that span decades hide the gaps between variants.
    if sizes and y == "time_us" and len(gains := _against_baseline(results, rows)):
        figures["speedup"] = _across(run, gains, sizes[0], "speedup", sizes[1:], title_note)
    for knob in knobs[:_MOST_KNOBS]:
        name = knob.removeprefix(PARAM_PREFIX)
        figures[f"knob_{name}"] = _across(run, headline, knob, y, [], title_note)
    return figures


def further_figures(results: Results) -> dict[str, Figure]:
    """The roofline, energy and search plots, which are drawn beside an analysis's own too."""
    run, figures = results.run, {}
    rows, title_note = _shown_variants(results, run.results)
    rated = rows[rows["best"] & (rows["peak_share"] > 0) & (rows["bytes"] > 0)]
    if len(rated) and run.manifest["copy_gb_per_s"]:
        figures["roofline"] = roofline(results, records(rated))
    rows = rows[(rows["status"] == Status.OK) & (rows["problem"] == results.headline)]
    if rows["energy_mj"].notna().any():
        title = f"Energy for one launch{title_note}"
        figures["energy"] = _plot(run, "variant", "energy_mj", rows=rows, title=title)
    if rows["tried_s"].nunique() > 1:
        knobs = [PARAM_PREFIX + name for name in results.knob_params]
        leaders = _leaders(in_bursts(rows)).assign(**dict.fromkeys(knobs))
        load = " in bursts" if (rows["load"] == "sustained").any() else ""
        title, xlabel = f"The best time so far{load}{title_note}", "seconds of search"
        figures["search_progress"] = _plot(run, "tried_s", rows=leaders, title=title, xlabel=xlabel)
    return figures


def _leaders(rows: DataFrame) -> DataFrame:
    """At the end of each batch, each variant's fastest row so far."""
    moments = DataFrame({"tried_s": rows["tried_s"].drop_duplicates()})
    rows = rows.sort_values(["tried_s", "time_us"])
    records = rows[rows["time_us"] == rows.groupby("variant")["time_us"].cummin()]
    pairs = records.rename(columns={"tried_s": "since_s"}).merge(moments, how="cross")
    pairs = pairs[pairs["since_s"] <= pairs["tried_s"]]
    return pairs.drop_duplicates(["variant", "tried_s"], keep="last")


def sweep_figures(sweep: Run, jobs: list[JobSummary]) -> dict[str, Figure]:
    """For each experiment, its variants across its jobs."""
    all_results = {job.number: job.summary.results for job in jobs if job.summary}
    labels = {job.number: _label(job) for job in jobs}
    figures = {}
    for name in distinct(sweep.results["experiment"])[:_MOST_EXPERIMENTS]:
        rows = sweep.results[sweep.results["experiment"] == name]
        first = all_results[rows["job"].iloc[0]]
        rows, title_note = _shown_variants(first, rows.assign(job=rows["job"].map(labels)))
        timed = rows[rows["status"] == Status.OK]
        rows, y = (timed, _y_column(timed)) if len(timed) else (rows, "registers")
        # As if the sweep had no other experiment, so that variants keep their jobs' colours.
        own = {"variants": first.variants} | ({} if len(timed) else first.manifest)
        run = replace(sweep, results=rows, manifest=sweep.manifest | own)
        if rows[y].notna().any():
            sizes = _problem_axes(rows, first)
            figures[name] = _across_jobs(run, y, sizes, f"{title_note} in {name}")
    return figures


def side_by_side_figures(runs: SideBySide) -> dict[str, Figure]:
    """For each experiment, its variants in each run: at one problem, and along one parameter."""
    figures = {}
    alike = grouped(runs.runs.items(), lambda name_and_run: name_and_run[1].manifest["experiment"])
    for experiment, own in list(alike.items())[:_MOST_EXPERIMENTS]:
        run, first = combined(dict(own)), runs.summaries[own[0][0]].results
        rows, title_note = _shown_variants(first, run.results[run.results["best"]])
        if rows.empty:
            continue
        y = _y_column(rows)
        if len(alike) > 1:
            title_note += f" in {experiment}"
        counts = rows.groupby("problem", sort=False)[RUN].nunique()
        shared = list(counts.index[counts == counts.max()])
        at = rows[rows["problem"] == (first.headline if first.headline in shared else shared[-1])]
        title = f"{_NOUNS[y]}{title_note} in each run"
        figures[experiment] = _plot(run, "variant", y, rows=at, by=RUN, title=title)
        if sizes := _problem_axes(rows, first):
            # The other parameters stay as they are in the first plot.
            held = rows.merge(at[sizes[1:]].head(1)) if sizes[1:] else rows
            figures[f"{experiment}_problems"] = _across(run, held, sizes[0], y, [RUN], title_note)
    return figures


def _shown_variants(results: Results, rows: DataFrame) -> tuple[DataFrame, str]:
    """The rows to draw, and words for the title if only the fastest variants are among them."""
    if len(results.variants) <= _MOST_VARIANTS:
        return rows, ""
    ranked = sorted(results.best.get(results.headline, []), key=lambda row: row["time_us"])
    names = dict.fromkeys(
        [results.baseline, *(row["variant"] for row in ranked), *results.variants]
    )
    kept = rows["variant"].isin(list(names)[:_MOST_VARIANTS])
    return rows[kept], f" of {_MOST_VARIANTS} of the {len(names):,} variants"


def _against_baseline(results: Results, rows: DataFrame) -> DataFrame:
    """Each variant's best row against the baseline's best, whatever knobs each of them took."""
    ratios = {
        (problem, row["variant"]): (ratio.value, ratio.low, ratio.high)
        for problem, best in results.best.items()
        for baseline in best
        if baseline["variant"] == results.baseline
        for row in best
        if (ratio := results.versus(row, baseline))
    }
    key, figures = ["problem", "variant"], ["speedup", "speedup_low", "speedup_high"]
    gains = DataFrame([(*at, *ratio) for at, ratio in ratios.items()], columns=[*key, *figures])
    return rows[rows["best"]].drop(columns=figures).merge(gains, on=key)


def _label(job: JobSummary) -> str:
    own = [text for text in job.own_overrides if not text.startswith("experiment=")]
    return dotted(f"job {job.number}", " ".join(own))


def _across_jobs(run: Run, y: str, sizes: list[str], title_note: str) -> Figure:
    """The jobs as bars at the longest problem that all share, or else as curves."""
    rows = run.results
    problems = rows.groupby("problem", sort=False)
    shared = problems["job"].nunique() == rows["job"].nunique()
    if shared.any():
        rows = rows[rows["problem"] == problems["time_us"].min()[shared].fillna(0).idxmax()]
    elif sizes:
        rows = rows[rows["best"]] if rows["best"].any() else rows
        rest = [*sizes[1:], *(c for c in _SETTINGS if rows[c].nunique() > 1)]
        return _across(run, rows, sizes[0], y, rest, title_note)
    return _across(run, rows, "job" if rows["job"].nunique() > 1 else "variant", y, [], title_note)


def _y_column(rows: DataFrame) -> str:
    """The column for y: a rate if every row has one, since rates compare between sizes."""
    rates = ["gb_per_s", "gops_per_s"]
    if (rows["bound"] == "arithmetic").any():
        rates.reverse()
    return next((y for y in rates if (rows[y] > 0).all()), "time_us")


def _problem_axes(rows: DataFrame, results: Results) -> list[str]:
    """The columns that tell the problems apart, the best x axis first."""
    params = _varied(rows, results.problem_params)
    if rows["problem_name"].nunique() < 2:
        return params
    by_name = rows.groupby("problem_name")
    return ["problem_name", *(name for name in params if by_name[name].nunique().max() > 1)]


def _varied(rows: DataFrame, names: list[str]) -> list[str]:
    """The columns of the parameters that take several values, the best x axis first."""
    columns = [PARAM_PREFIX + name for name in names if rows[PARAM_PREFIX + name].nunique() > 1]
    return sorted(columns, key=lambda c: (not is_numeric(rows[c].dropna()), -rows[c].nunique()))


def _across(run: Run, rows: DataFrame, x: str, y: str, rest: list[str], title_note: str) -> Figure:
    """`y` against `x`, with a panel for each combination of the `rest`."""
    title = f"{_NOUNS[y]}{title_note} by {column(x).title}"
    if x != "variant" and not is_numeric(rows[x].dropna()):
        rows, title = _thinned(rows, x, _MOST_NAMES, title, "values")
    if not rest:
        return _plot(run, x, y, rows=rows, title=title)
    names = ["" if name == RUN else f"{column(name).title}=" for name in rest]
    panel = [
        ", ".join(name + setting(value) for name, value in zip(names, values, strict=True))
        for values in rows[rest].itertuples(index=False)
    ]
    rows, title = _thinned(rows.assign(_panel=panel), "_panel", _MOST_PANELS, title, "panels")
    return _plot(run, x, y, rows=rows, panels="_panel", title=title)


def _thinned(rows: DataFrame, name: str, most: int, title: str, noun: str) -> tuple[DataFrame, str]:
    """The rows with at most so many values of that column, and a title that says so."""
    values = distinct(rows[name])
    if len(values) <= most:
        return rows, title
    kept = rows[name].isin(spread(values, most)) | rows[name].isna()
    return rows[kept], f"{title} ({most} of {len(values):,} {noun})"


def _compiler_figures(run: Run, rows: DataFrame, title_note: str) -> dict[str, Figure]:
    rows = rows.dropna(subset="registers").drop_duplicates("variant")
    return {
        y: _plot(
            run, "variant", y, rows=rows, title=f"{title}{title_note}, as the compiler reports them"
        )
        for y, title in _COMPILER_PLOTS.items()
        if rows[y].notna().any()
    }
