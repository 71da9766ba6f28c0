"""`gpubench.plot`: one measurement against one parameter, ready to publish."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from pandas import DataFrame, concat

from gpubench.model import Row
from gpubench.report.plots import marks, scales
from gpubench.report.plots.conditions import conditions
from gpubench.report.plots.frame import NARROW_INCHES, FramedFigure, users_size
from gpubench.report.plots.labels import allow_mathematics, wrapped
from gpubench.report.plots.loads import under_one_load
from gpubench.report.plots.points import column_named, distinct, is_numeric, measured, points_of
from gpubench.report.plots.style import Look, muted_colour, user_has_style, users_style
from gpubench.report.plots.units import unit_in_label
from gpubench.report.rates import RateUnit, ceilings
from gpubench.report.several import RUN, combined
from gpubench.report.words import dotted, listing, number, setting, shorten, size_unit
from gpubench.store.columns import PARAM_PREFIX, column
from gpubench.store.run import Run
from gpubench.store.tables import records

# Beyond these, bars become dots, and names at the ends of lines become a legend.
_MOST_BARS = 32
_MOST_END_LABELS = 12
# A ceiling's line is drawn only if the curves reach this share of it. Else it flattens them.
_NEAR_CEILING = 0.2
_PANEL = "_run_panel"
# Names that need no title beside them.
_SELF_EXPLAINING = ("variant", "problem", "problem_name", "job", RUN)


@dataclass(frozen=True)
class _Chart:
    """What is to be drawn, and how."""

    # The names of the two columns.
    x: str
    y: str
    points: DataFrame
    # The distinct values of x.
    xs: list[Any]
    series: marks.Looks
    # Whether x is numeric, and gives lines. Otherwise it gives bars or dots.
    has_lines: bool
    # Whether the measurement's axis is logarithmic.
    is_log: bool
    # For each panel that has one, a value to mark on the measurement's axis, and its name.
    references: dict[Any, tuple[float, str]]
    # Values are divided by this for the axis, such as 1000 to show µs as ms.
    unit: float

    @property
    def lanes(self) -> int:
        """How many bars or dots each name on the left has."""
        return len(self.series) if self.points.duplicated(["x", "panel"]).any() else 1

    @property
    def notes(self) -> str:
        """What the line under the title must say of the marks."""
        names = listing(name for _, name in self.references.values())
        has_intervals = self.points["low"].notna().any()
        return dotted(
            has_intervals and "95% intervals",
            self.reference_in_subtitle and names and f"dashes: {names}",
        )

    @property
    def reference_in_subtitle(self) -> bool:
        """Whether a ceiling is named under the title, as it would run into a panel's own."""
        return not self.has_lines and bool((self.points["panel"] != "").any())

    @property
    def has_bars(self) -> bool:
        return not (self.has_lines or self.is_log) and len(self.xs) * self.lanes <= _MOST_BARS


def plot(
    run: Run | Iterable[Run] | Mapping[str, Run],
    x: str,
    y: str = "time_us",
    *,
    rows: DataFrame | None = None,
    by: str | None = "variant",
    panels: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """Draws `y` against `x`, with a colour for each value of `by` and a panel for each of `panels`.

    These four name columns, and a bare parameter name means `param_NAME`. `rows` is drawn in place
    of `run.results`. A numeric `x` gives lines. Any other gives bars or dots, with the names down
    the left and `y` along the bottom. Where several rows fall on one point, the fastest is drawn.
    `figure.axes` holds the panels in order.

    Given a list of runs, or a dict from names to runs, the column `run` tells them apart. Unless
    it is `x` or `by`, each run has its own panels.

    The figure follows your matplotlib style and `figure.figsize`. `title`, `xlabel` and `ylabel`
    may hold `$mathematics$`. If `ylabel` names a unit, such as ms or TFLOP/s, the ticks are in it.
    """
    several = not isinstance(run, Run)
    run = run if isinstance(run, Run) else combined(run)
    rows = run.results if rows is None else rows
    x, y = column_named(rows, x), column_named(rows, y, measured=True)
    by, panels = (name and column_named(rows, name) for name in (by, panels))
    if not panels and _has_hidden_modes(rows, {x, by}):
        panels = "mode"
    shown = {x, by, panels}
    if several and RUN not in shown:
        rows, panels = _panels_for_runs(rows, panels), _PANEL
    rows = measured(rows, y)
    y_title, unit = _y_title_and_unit(run, rows, y, ylabel)
    # Times from bursts and from sustained load must not share a curve.
    rows, load = under_one_load(rows, y, [name for name in (by, panels, x) if name])
    with users_style():
        chart = _chart(run, rows, x, y, by, panels, unit)
        figure, grid = _canvas(chart, distinct(rows[panels]) if panels else [])
        for value, axes in grid.items():
            _draw_panel(axes, chart, value)
            if panels and value != "":
                _title_panel(axes, _named(panels, value), figure.get_figwidth())
        _label_axes(list(grid.values()), chart, xlabel, y_title, ylabel is not None)
        figure.title.set_text(run.manifest.get("question") or "" if title is None else title)
        if title:
            allow_mathematics(figure.title)
        subtitle = dotted(conditions(run, rows, shown | {panels}, load), chart.notes)
        if by and by != x and not chart.points.empty:
            figure.frame(subtitle, _handles(figure, chart), _end_labels(figure, chart))
        else:
            figure.frame(subtitle, {}, [])
    return figure


def _has_hidden_modes(rows: DataFrame, shown: set[str | None]) -> bool:
    """Whether forward and backward times would fall on one point."""
    tells_modes_apart = shown & {"mode", f"{PARAM_PREFIX}mode", "problem"}
    return "mode" in rows and rows["mode"].nunique() > 1 and not tells_modes_apart


def _y_title_and_unit(run: Run, rows: DataFrame, y: str, ylabel: str | None) -> tuple[str, float]:
    """The title of the measurement's axis, and how many of the column's units 1 on it means."""
    if ylabel is not None:
        # A caller who has put other values in the column has converted them already.
        is_as_saved = y in run.results and rows[y].isin(run.results[y]).any()
        return ylabel, unit_in_label(ylabel, y) if is_as_saved else 1
    if y == "gops_per_s":
        rate = RateUnit.of(_rates(rows))
        return f"throughput ({rate.name})", rate.gops_per_s
    if y == "peak_bytes" and len(rows):
        name, size_bytes = size_unit(rows[y].max())
        return f"{column(y).title} ({name})", size_bytes
    if y == "speedup" and run.manifest.get("kind") == "run":
        return f"speed-up over {run.manifest['variants'][0]}", 1
    return column(y).heading, 1


def _panels_for_runs(rows: DataFrame, panels: str | None) -> DataFrame:
    """The rows, with a column that gives each run its own panels."""
    if RUN not in rows:
        raise ValueError(
            "With several runs, rows= needs a column 'run' that names each row's run. "
            "Add it with run.results.assign(run='H100')."
        )
    parts = []
    for value in distinct(rows[panels]) if panels else []:
        # A row that does not use the knob that makes the panels is repeated in every panel.
        own = rows[rows[panels].isin([value]) | rows[panels].isna()]
        parts.append(own.assign(**{_PANEL: own[RUN] + f" · {_named(str(panels), value)}"}))
    return concat(parts) if parts else rows.assign(**{_PANEL: rows[RUN]})


def _rates(rows: DataFrame) -> list[Row]:
    return records(rows.reindex(columns=["gops_per_s", "peak_share", "arithmetic"]))


def _chart(
    run: Run, rows: DataFrame, x: str, y: str, by: str | None, panels: str | None, unit: float
) -> _Chart:
    points = points_of(rows, x, y, by, panels)
    xs, lines = distinct(rows[x]), is_numeric(rows[x].dropna())
    log = scales.wants_log(points["y"].to_numpy()) and y != "copy_share"
    # A rate is read against its ceiling, where the top of the range matters most.
    has_peak = y == "gops_per_s" and bool(ceilings(_rates(rows)))
    log = log and not (scales.is_bandwidth(y) or has_peak)
    series = _series(run, rows, by, set(points["series"]))
    parts: dict[Any, DataFrame] = dict.fromkeys(points["panel"], rows)
    if panels and RUN in rows:
        # Each card has its own ceiling.
        parts |= dict(list(rows.groupby(panels)))
    marked = {panel: found for panel, part in parts.items() if (found := _guide_line(run, part, y))}
    return _Chart(x, y, points, xs, series, lines and len(xs) > 1, log, marked, unit)


def _series(run: Run, rows: DataFrame, by: str | None, drawn: set[Any]) -> marks.Looks:
    """Each series' name and look. A variant has the same look in every figure of a run."""
    if by is None:
        return {"": ("", Look.of(0 if user_has_style() else 1))}
    known = distinct(run.results[by]) if by in run.results else []
    declared = run.manifest.get("variants") or [] if by == "variant" else []
    keys = list(dict.fromkeys([*declared, *known, *distinct(rows[by]), ""]))
    if user_has_style() and len(keys) - 1 > len(rcParams["axes.prop_cycle"]):
        # With too few colours for the whole run, at least those in this figure should differ.
        keys = [key for key in keys if key in drawn]
    # In gpubench's style the first colour is grey, and only for the baseline.
    first = 0 if by == "variant" or user_has_style() else 1
    return {
        key: (shorten(_named(by, key), marks.NAME_WIDTH), Look.of(place))
        for place, key in enumerate(keys, first)
        if key in drawn
    }


def _named(column_name: str, value: Any) -> str:
    """A value as a label: text as it is, and a number as `name=value`."""
    name = column_name.removeprefix(PARAM_PREFIX)
    if value == "":
        return f"no {name}"
    return setting(value) if isinstance(value, str) else f"{name}={setting(value)}"


def _guide_line(run: Run, rows: DataFrame, y: str) -> tuple[float, str] | None:
    """The value and name of the dashed line that `y` is read against, if there is one."""
    if y.endswith("speedup"):
        return 1, ""
    if y == "copy_share":
        return 1, "device copy"
    if any(name in rows and rows[name].nunique() > 1 for name in (RUN, "device")):
        return None
    if y == "gops_per_s":
        rated = _rates(rows)
        kind, ceiling = next(iter(ceilings(rated).items()), ("", 0))
        name = f"{kind} peak, {RateUnit.of(rated).text(ceiling)}"
    elif scales.is_bandwidth(y):
        by_run = run.manifest.get("copy_gb_per_s_by_run")
        copy = by_run.get(rows[RUN].iloc[0]) if by_run else run.manifest.get("copy_gb_per_s")
        ceiling, name = copy or 0, f"device copy, {number(copy or 0)} GB/s"
    else:
        return None
    return (ceiling, name) if ceiling and rows[y].max() >= _NEAR_CEILING * ceiling else None


def _canvas(chart: _Chart, panels: list[Any]) -> tuple[FramedFigure, dict[Any, Axes]]:
    """An empty figure, and its axes by panel."""
    panels = panels or [""]
    size = users_size()
    is_narrow = size is not None and size[0] < NARROW_INCHES
    across = min(len(panels), 2 if len(panels) == 4 or is_narrow else 3)
    down = ceil(len(panels) / across)
    if chart.has_lines:
        height = 3.9 if len(panels) == 1 else 0.5 + 2.7 * down
    else:
        row_height = (
            0.14 + 0.19 * chart.lanes if chart.has_bars else min(0.22 + 0.06 * chart.lanes, 0.6)
        )
        height = 0.5 + down * min(0.45 + row_height * max(len(chart.xs), 2), 40)
    figure = FramedFigure(*(size or ((7.0, 8.4, 10.0)[across - 1], height)))
    peaks = chart.points.groupby("panel", sort=False)["y"].max()
    # One scale lets panels be compared, unless it would flatten some of them.
    alike = chart.is_log or chart.references or peaks.max() <= 6 * peaks.min()
    grid = figure.subplots(
        down,
        across,
        squeeze=False,
        sharex=chart.has_lines or bool(alike),
        sharey=not chart.has_lines or bool(alike),
    ).ravel()
    for spare in grid[len(panels) :]:
        spare.remove()
    return figure, dict(zip(panels, grid, strict=False))


def _title_panel(axes: Axes, name: str, figure_inches: float) -> None:
    # About nine letters fit in an inch.
    letters = 9 * figure_inches / axes.get_gridspec().ncols  # type: ignore[union-attr]
    axes.set_title(wrapped(shorten(name, 80), letters), loc="left")


def _draw_panel(axes: Axes, chart: _Chart, panel: Any) -> None:
    points = chart.points[chart.points["panel"] == panel]
    if chart.points.empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, f"No row has a value for {chart.y}.", color=muted_colour(), ha="center")
        return
    if chart.is_log:
        (axes.set_yscale if chart.has_lines else axes.set_xscale)("log")
    if chart.has_lines:
        marks.draw_lines(axes, points, chart.series)
        scales.parameter_axis(axes, chart.x, np.array(chart.xs, float))
        # The name of a ceiling needs room between its line and a frame above it.
        is_tight = panel in chart.references and axes.spines["top"].get_visible()
        axes.margins(x=0.03, y=0.18 if is_tight else 0.08)
    else:
        marks.draw_rows(axes, points, chart.series, chart.xs, chart.y, chart.has_bars, chart.unit)
    if panel in chart.references:
        value, name = chart.references[panel]
        marks.draw_reference(
            axes, value, "" if chart.reference_in_subtitle else name, chart.has_lines
        )
    values = chart.points["y"].to_numpy()
    scales.measure_ticks(axes.yaxis if chart.has_lines else axes.xaxis, chart.y, values, chart.unit)
    if not chart.is_log and values.min() >= 0:
        # From zero, so that a small difference looks small.
        axes.update_datalim([(0, 0)], updatex=not chart.has_lines, updatey=chart.has_lines)
        for line in axes.lines:
            (line.sticky_edges.y if chart.has_lines else line.sticky_edges.x).append(0)
        axes.autoscale_view()


def _label_axes(
    grid: list[Axes], chart: _Chart, xlabel: str | None, y_title: str, y_is_callers: bool
) -> None:
    x_title = column(chart.x).heading if xlabel is None else xlabel
    if xlabel is None and chart.x in _SELF_EXPLAINING and not chart.has_lines:
        x_title = ""
    # Each title, and whether the caller wrote it.
    titles = [(x_title, xlabel is not None), (y_title, y_is_callers)]
    bottom, left = titles if chart.has_lines else reversed(titles)
    across = grid[0].get_gridspec().ncols  # type: ignore[union-attr]
    labels = [(axes.yaxis.label, left) for axes in grid[::across]]
    for axes in grid[-across:]:
        labels.append((axes.xaxis.label, bottom))
        axes.tick_params(labelbottom=True)
    for label, (words, is_callers) in labels:
        label.set_text(words)
        if is_callers:
            allow_mathematics(label)


def _handles(figure: Figure, chart: _Chart) -> dict[str, Any]:
    """What stands for each series in a legend, by its name."""
    drawn: list[Any] = [mark for axes in figure.axes for mark in (*axes.lines, *axes.containers)]
    handles = {mark.get_label(): mark for mark in drawn}
    return {name: handles[name] for name, _ in chart.series.values()}


def _end_labels(figure: Figure, chart: _Chart) -> Sequence[Text]:
    """Names the lines at their ends, if there is one panel and all lines reach its right edge."""
    if chart.has_lines and len(figure.axes) == 1 and len(chart.series) <= _MOST_END_LABELS:
        ends = chart.points[chart.points["x"] == chart.xs[-1]]
        if len(ends) == len(chart.series):
            return marks.label_ends(figure.axes[0], ends, chart.series)
    return []
