"""`gpubench.plot`: one measurement against one parameter, ready to publish."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pandas import DataFrame, concat

from gpubench.model import Row
from gpubench.report.plots import frame, marks, scales
from gpubench.report.plots.loads import under_one_load
from gpubench.report.plots.points import column_named, distinct, is_numeric, measured, points_of
from gpubench.report.plots.style import MUTED, Look, house_style, keep_text
from gpubench.report.rates import RateUnit, ceilings
from gpubench.report.several import RUN, combined
from gpubench.report.words import dotted, listing, number, setting, shorten
from gpubench.store.columns import PARAM_PREFIX
from gpubench.store.run import Run
from gpubench.store.tables import records

# Beyond these, bars become dots, and names at the ends of lines become a legend.
_MOST_BARS = 32
_MOST_END_LABELS = 12
# Further below the copy bandwidth than this, its line would flatten every curve.
_NEAR_CEILING = 0.2
_PANEL = "_run_panel"


@dataclass(frozen=True)
class _Chart:
    x: str
    y: str
    points: DataFrame
    xs: list[Any]
    series: marks.Looks
    lines: bool
    log: bool
    # For each panel that has one, a value to mark on the measurement's axis, and its name.
    references: dict[Any, tuple[float, str]]
    # What 1 on that axis stands for.
    unit: float

    @property
    def lanes(self) -> int:
        """How many marks lie beside one name."""
        return len(self.series) if self.points.duplicated(["x", "panel"]).any() else 1

    @property
    def reference_in_subtitle(self) -> bool:
        """Above an upright line, its name would run into the panel's title."""
        return not self.lines and bool((self.points["panel"] != "").any())

    @property
    def bars(self) -> bool:
        return not (self.lines or self.log) and len(self.xs) * self.lanes <= _MOST_BARS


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
    """
    several = not isinstance(run, Run)
    run = run if isinstance(run, Run) else combined(run)
    rows = run.results if rows is None else rows
    x, y = column_named(rows, x), column_named(rows, y, measured=True)
    by, panels = (name and column_named(rows, name) for name in (by, panels))
    shown = {x, by, panels}
    if several and RUN not in shown:
        rows, panels = _panels_for_runs(rows, panels), _PANEL
    rows, load = under_one_load(measured(rows, y), y, [name for name in (by, panels, x) if name])
    # A caller who names the axis has chosen its unit too.
    rate = RateUnit.of(_rates(rows)) if y == "gops_per_s" and ylabel is None else None
    chart = _chart(run, rows, x, y, by, panels, rate.gops_per_s if rate else 1)
    measure = f"throughput ({rate.name})" if rate else _measure_title(run, y)
    labels = scales.title_of(x) if xlabel is None else xlabel, measure if ylabel is None else ylabel
    with house_style():
        figure, grid = _canvas(chart, distinct(rows[panels]) if panels else [])
        for value, axes in grid.items():
            _draw_panel(axes, chart, value, len(grid))
            if panels and value != "":
                name = shorten(_named(panels, value), 80)
                axes.set_title("\n".join(frame.wrapped(name, 0.88 * _room(len(grid)))), loc="left")
        _label_axes(list(grid.values()), chart, *labels)
        if by and by != x:
            _name_series(figure, chart)
        heading = run.manifest.get("question") or "" if title is None else title
        frame.head(figure, heading, _conditions(run, rows, chart, shown | {panels}, load))
        keep_text(figure)
    return figure


def _panels_for_runs(rows: DataFrame, panels: str | None) -> DataFrame:
    if RUN not in rows:
        raise ValueError(
            "With several runs, rows= needs a column 'run' that names each row's run. "
            "Add it with run.results.assign(run='H100')."
        )
    # A row that does not use a knob has a place in each of its panels.
    parts = (
        [
            rows.assign(**{_PANEL: rows[RUN] + f" · {_named(panels, value)}"})[
                rows[panels].isin([value]) | rows[panels].isna()
            ]
            for value in distinct(rows[panels])
        ]
        if panels
        else []
    )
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
    marked = {panel: found for panel, part in parts.items() if (found := _reference(run, part, y))}
    return _Chart(x, y, points, xs, series, lines and len(xs) > 1, log, marked, unit)


def _series(run: Run, rows: DataFrame, by: str | None, drawn: set[Any]) -> marks.Looks:
    """A look depends on the place in the whole run, so a variant keeps it in every figure."""
    if by is None:
        return {"": ("", Look.of(1))}
    known = distinct(run.results[by]) if by in run.results else []
    declared = run.manifest.get("variants") or [] if by == "variant" else []
    keys = list(dict.fromkeys([*declared, *known, *distinct(rows[by]), ""]))
    # Grey is the baseline's.
    first = 0 if by == "variant" else 1
    return {
        key: (shorten(_named(by, key), marks.NAME_WIDTH), Look.of(place))
        for place, key in enumerate(keys, first)
        if key in drawn
    }


def _named(column: str, value: Any) -> str:
    """Text speaks for itself, but a number needs its column's name."""
    name = column.removeprefix(PARAM_PREFIX)
    if value == "":
        return f"no {name}"
    return setting(value) if isinstance(value, str) else f"{name}={setting(value)}"


def _reference(run: Run, rows: DataFrame, y: str) -> tuple[float, str] | None:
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
        copies = run.manifest.get("copies")
        copy = copies.get(rows[RUN].iloc[0]) if copies else run.manifest.get("copy_gb_per_s")
        ceiling, name = copy or 0, f"device copy, {number(copy or 0)} GB/s"
    else:
        return None
    return (ceiling, name) if ceiling and rows[y].max() >= _NEAR_CEILING * ceiling else None


def _measure_title(run: Run, y: str) -> str:
    if y == "speedup" and run.manifest.get("kind") == "run":
        return f"speed-up over {run.manifest['variants'][0]}"
    return scales.title_of(y)


def _canvas(chart: _Chart, panels: list[Any]) -> tuple[Figure, dict[Any, Axes]]:
    panels = panels or [""]
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = ceil(len(panels) / across)
    if chart.lines:
        height = 3.9 if len(panels) == 1 else 0.5 + 2.7 * down
    else:
        row_height = (
            0.14 + 0.19 * chart.lanes if chart.bars else min(0.22 + 0.06 * chart.lanes, 0.6)
        )
        height = 0.5 + down * min(0.45 + row_height * max(len(chart.xs), 2), 40)
    figure = Figure(figsize=((7.0, 8.4, 10.0)[across - 1], height), layout="constrained")
    FigureCanvasAgg(figure)
    peaks = chart.points.groupby("panel", sort=False)["y"].max()
    # One scale lets panels be compared, unless it would flatten some of them.
    alike = chart.log or chart.references or peaks.max() <= 6 * peaks.min()
    grid = figure.subplots(
        down,
        across,
        squeeze=False,
        sharex=chart.lines or bool(alike),
        sharey=not chart.lines or bool(alike),
    ).ravel()
    for spare in grid[len(panels) :]:
        spare.remove()
    return figure, dict(zip(panels, grid, strict=False))


def _room(panels: int) -> int:
    """About how many digits fit across each panel."""
    return 60 if panels == 1 else 44 if panels in (2, 4) else 34


def _draw_panel(axes: Axes, chart: _Chart, panel: Any, panels: int) -> None:
    points = chart.points[chart.points["panel"] == panel]
    if chart.points.empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, f"No row has a value for {chart.y}.", color=MUTED, ha="center")
        return
    if chart.log:
        (axes.set_yscale if chart.lines else axes.set_xscale)("log")
    if chart.lines:
        marks.draw_lines(axes, points, chart.series)
        scales.parameter_axis(axes, chart.x, np.array(chart.xs, float), _room(panels))
        axes.margins(x=0.03, y=0.08)
    else:
        marks.draw_rows(axes, points, chart.series, chart.xs, chart.y, chart.bars, chart.unit)
    if panel in chart.references:
        value, name = chart.references[panel]
        marks.draw_reference(axes, value, "" if chart.reference_in_subtitle else name, chart.lines)
    values = chart.points["y"].to_numpy()
    scales.measure_ticks(axes.yaxis if chart.lines else axes.xaxis, chart.y, values, chart.unit)
    if not chart.log and values.min() >= 0:
        # From zero, so that a small difference looks small.
        axes.update_datalim([(0, 0)], updatex=not chart.lines, updatey=chart.lines)
        for line in axes.lines:
            (line.sticky_edges.y if chart.lines else line.sticky_edges.x).append(0)
        axes.autoscale_view()


def _label_axes(grid: list[Axes], chart: _Chart, xlabel: str, ylabel: str) -> None:
    if chart.lines:
        bottom, left = xlabel, ylabel
    else:
        bottom, left = ylabel, "" if xlabel in ("variant", "problem", "job", RUN) else xlabel
    across = grid[0].get_gridspec().ncols  # type: ignore[union-attr]
    for axes in grid[::across]:
        axes.set_ylabel("\n".join(frame.wrapped(left, 44 if len(grid) == 1 else 32)))
    for axes in grid[-across:]:
        axes.set_xlabel(bottom)
        axes.tick_params(labelbottom=True)


def _name_series(figure: Figure, chart: _Chart) -> None:
    if chart.points.empty:
        return
    if chart.lines and len(figure.axes) == 1 and len(chart.series) <= _MOST_END_LABELS:
        ends = chart.points[chart.points["x"] == chart.xs[-1]]
        if len(ends) == len(chart.series):
            marks.label_ends(figure.axes[0], ends, chart.series)
            return
    drawn: list[Any] = [each for axes in figure.axes for each in (*axes.lines, *axes.containers)]
    handles = {each.get_label(): each for each in drawn}
    names = [name for name, _ in chart.series.values()]
    frame.legend(figure, [handles[name] for name in names], names)


def _conditions(run: Run, rows: DataFrame, chart: _Chart, shown: set[str | None], load: str) -> str:
    """The card, what was held fixed, and what was chosen for the reader."""
    places = [column for column in shown if column]

    def varies_at_a_point(column: str) -> bool:
        return rows.groupby(places, dropna=False)[column].nunique().max() > 1

    hidden = (name for name in ("variant", "timing", "job") if name in rows and name not in shown)
    fixed, chosen = [], list(filter(varies_at_a_point, hidden))
    for column in run.results.columns:
        if column.startswith(PARAM_PREFIX) and column in rows and column not in shown:
            name, values = column.removeprefix(PARAM_PREFIX), distinct(rows[column])
            if len(values) == 1:
                fixed.append(shorten(f"{name}={setting(values[0])}", marks.NAME_WIDTH))
            elif values and varies_at_a_point(column):
                chosen.append(name)
    held = ", ".join(fixed) if len(fixed) <= 6 else ""
    device = run.manifest.get("device") or {}
    cards = distinct(run.results["device"]) or [device.get("name", "")]
    if device.get("kind") == "host":
        return dotted(f"Compiled for {device.get('arch', 'a GPU')}", held, "nothing was timed")
    modes, clocks = (
        [text for text in distinct(rows[name]) if text] if name in rows else []
        for name in ("timing", "timer")
    )
    dashes = listing(name for _, name in chart.references.values() if chart.reference_in_subtitle)
    return dotted(
        listing(cards),
        held,
        len(modes) == 1 and f"{modes[0]} cache",
        load,
        len(clocks) > 1 and f"different clocks ({', '.join(clocks)})",
        chosen and f"best value of {listing(chosen)} at each point",
        chart.points["low"].notna().any() and "95% intervals",
        dashes and f"dashes: {dashes}",
    )
