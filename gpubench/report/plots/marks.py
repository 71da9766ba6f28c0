"""Draws one panel: lines along a numeric x, or bars or dots beside names.

`points` has a row for each mark, with the columns x, y, low, high, series and `level`, which is
true where the series does not depend on x.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation
from matplotlib.transforms import IdentityTransform
from pandas import DataFrame

from gpubench.report.plots.scales import value_text
from gpubench.report.plots.style import Look, muted_colour, user_has_style
from gpubench.report.words import setting, shorten

# Each series' name and look, in the legend's order.
Looks = Mapping[Hashable, tuple[str, Look]]

NAME_WIDTH = 36
_LEADER_POINTS = 13
_LEADER = {
    "arrowstyle": "-",
    "linewidth": 0.7,
    "relpos": (0, 0.5),
    "patchA": None,
    "shrinkA": 3,
    "shrinkB": 0,
}
# With more points than this, markers would hide the line.
_MOST_MARKERS = 40


def reference_line() -> dict[str, Any]:
    """The properties of a dashed line, such as a ceiling."""
    return {"color": muted_colour(), "lw": 1, "linestyle": (0, (4, 3)), "zorder": 1.8}


def reference_words() -> dict[str, Any]:
    """The properties of that line's name."""
    points = 0.85 * rcParams["font.size"]
    return {"color": muted_colour(), "fontsize": points, "textcoords": "offset points"}


def marker_size(marker: str) -> float:
    """A size at which each shape covers about the same area."""
    factor = 1.1 if marker in ("s", "D") else 1.3 if marker in ("o", "h") else 1.5
    return float(rcParams["lines.markersize"] * (factor / 1.5 if user_has_style() else factor))


def draw_lines(axes: Axes, points: DataFrame, series: Looks) -> None:
    for key, line in points.sort_values("x").groupby("series", sort=False):
        name, look = series[key]
        x, y, low, high = (line[column].to_numpy(float) for column in ("x", "y", "low", "high"))
        marker = "" if line["level"].all() and len(x) > 1 else look.marker
        axes.plot(
            x,
            y,
            label=name,
            color=look.colour,
            linestyle=look.dashes,
            marker=marker,
            markevery=1 + len(x) // _MOST_MARKERS,
            markeredgecolor=axes.get_facecolor(),
            markeredgewidth=0.5,
            markersize=marker_size(look.marker),
        )
        if np.isfinite(low).any():
            if len(x) > 1:
                axes.fill_between(x, low, high, color=look.colour, alpha=0.18, linewidth=0)
            else:
                axes.vlines(x, low, high, color=look.colour)
    if not user_has_style():
        axes.grid(axis="y")
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0)


def draw_rows(
    axes: Axes,
    points: DataFrame,
    series: Looks,
    names: Sequence[Any],
    column: str,
    bars: bool,
    unit: float,
) -> None:
    """A row for each of `names`, from the top. Series that share a row lie side by side."""
    places = {name: place for place, name in enumerate(names)}
    lanes = len(series) if points["x"].duplicated().any() else 1
    whole = bool((points["y"] / unit % 1 == 0).all())
    ink, paper = rcParams["text.color"], axes.get_facecolor()
    pitch = (0.8 if bars else 0.6) / lanes
    for lane, (key, (name, look)) in enumerate(series.items()):
        marks = points[points["series"] == key]
        if marks.empty:
            continue
        at = np.array([places[x] for x in marks["x"]]) + (lane % lanes - (lanes - 1) / 2) * pitch
        y, low, high = (marks[part].to_numpy(float) for part in ("y", "low", "high"))
        if bars:
            hatch = None if look.dashes == "-" or lanes == 1 else "////"
            height = pitch * (0.8 if lanes == 1 else 0.9)
            axes.barh(at, y, height, label=name, fc=look.colour, ec=paper, lw=0, hatch=hatch)
        else:
            axes.plot(
                y, at, look.marker, color=look.colour, markersize=marker_size("o"), label=name
            )
        if np.isfinite(low).any():
            axes.hlines(at, low, high, color=ink if bars else look.colour, linewidth=1.2)
        if bars or lanes == 1:
            for place, value, end in zip(at, y, np.fmax(y, high), strict=True):
                _write_value(axes, value_text(column, value / unit, whole), (end, place))
    axes.set_yticks(range(len(names)), [shorten(setting(name), NAME_WIDTH) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", which="both", length=0)
    if not user_has_style():
        axes.tick_params(axis="y", labelcolor=ink, labelsize="medium")
        axes.grid(axis="x")
    axes.margins(x=0.13)


def _write_value(axes: Axes, text: str, place: tuple[float, float]) -> None:
    axes.annotate(
        text,
        place,
        xytext=(6, 0),
        textcoords="offset points",
        va="center_baseline",
        fontsize=0.9 * rcParams["font.size"],
        bbox={"facecolor": axes.get_facecolor(), "linewidth": 0, "pad": 1},
    )


def draw_reference(axes: Axes, value: float, text: str, level: bool) -> None:
    """A dashed line, such as the copy ceiling, named where no mark can cover the name."""
    if level:
        axes.axhline(value, **reference_line())
        axes.annotate(
            text, (0, value), (2, 3), axes.get_yaxis_transform(), va="bottom", **reference_words()
        )
    else:
        axes.axvline(value, **reference_line())
        place = axes.get_xaxis_transform()
        axes.annotate(text, (value, 1), (0, 2), place, ha="right", va="bottom", **reference_words())


def label_ends(axes: Axes, ends: DataFrame, series: Looks) -> Sequence[Annotation]:
    """Names each line to the right of the panel, level with its last point."""
    labels: list[_EndLabel] = []
    for key, y in zip(ends["series"], ends["y"], strict=True):
        name, look = series[key]
        labels.append(_EndLabel(axes, name, y, look.colour, labels))
        axes.add_artist(labels[-1])
    return labels


class _EndLabel(Annotation):
    """Makes room for its neighbours when it is drawn, as the axes may be rescaled until then."""

    def __init__(
        self, axes: Axes, text: str, y: float, colour: str, group: list["_EndLabel"]
    ) -> None:
        super().__init__(
            text,
            (1, y),
            (_LEADER_POINTS, 0),
            axes.get_yaxis_transform(),
            "offset points",
            arrowprops={**_LEADER, "color": colour},
            color=colour,
            fontsize=rcParams["legend.fontsize"],
            fontweight="bold",
            va="center",
            clip_on=False,
            # Else the axes would take the offset for data, which a log scale leaves out of layout.
            transform=IdentityTransform(),
        )
        self._panel, self._group = axes, group

    def draw(self, renderer: RendererBase) -> None:
        pixels = renderer.points_to_pixels(1.0)
        place = self._panel.get_yaxis_transform()
        wanted = place.transform([label.xy for label in self._group])[:, 1] / pixels
        bottom, top = self._panel.bbox.intervaly / pixels
        line_points = 1.25 * self.get_fontproperties().get_size_in_points()
        shifts = keep_apart(wanted, line_points, bottom, top) - wanted
        self.xyann = (_LEADER_POINTS, shifts[self._group.index(self)])
        super().draw(renderer)


def keep_apart(wanted: np.ndarray, gap: float, bottom: float, top: float) -> np.ndarray:
    """The heights nearest to those wanted that keep their order and lie `gap` apart."""
    order = np.argsort(-wanted, kind="stable")[::-1]
    steps = gap * np.arange(len(wanted))
    # Less the gaps, the heights need only never fall: neighbours that would are pooled.
    pools: list[list[float]] = []
    for height in wanted[order] - steps:
        pools.append([height])
        while len(pools) > 1 and np.mean(pools[-2]) > np.mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    pooled = np.array([np.mean(pool) for pool in pools for _ in pool])
    heights = np.empty_like(wanted)
    heights[order] = pooled.clip(bottom, top - steps[-1]) + steps
    return heights
