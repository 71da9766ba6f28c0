"""A figure with a title, a line of conditions and a legend, which fit whatever size it is given."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil
from typing import Any

import matplotlib
from matplotlib import rcParams, rcParamsDefault
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from gpubench.report.plots.labels import keep_text, wrapped
from gpubench.report.plots.style import muted_colour, user_has_style

_POINTS_PER_INCH = 72
# A figure narrower than this fills one column of a paper, where 8-point type is usual.
NARROW_INCHES = 5
_NARROW_SCALE = 0.8
# The mean width of a letter, as a share of the font size.
_LETTER_WIDTH, _BOLD_LETTER_WIDTH = 0.56, 0.64
_LINE_HEIGHT = 1.25
_MOST_LINES = 4


def users_size() -> tuple[float, float] | None:
    """The width and height in inches that the user's matplotlib settings ask for, if any."""
    width, height = size = rcParams["figure.figsize"]
    return None if list(size) == list(rcParamsDefault["figure.figsize"]) else (width, height)


class FramedFigure(Figure):
    """Draw the panels first, and then call `frame`."""

    def __init__(self, width: float, height: float) -> None:
        self._is_framed = False
        super().__init__(figsize=(width, height), layout="constrained")
        FigureCanvasAgg(self)
        self.title = self.suptitle("", x=0, y=1, ha="left", va="top")
        subtitle_points = 0.9 * rcParams["font.size"]
        self._subtitle = self.text(0, 1, "", va="top", size=subtitle_points, color=muted_colour())
        self._series: Mapping[str, Any] = {}
        self._end_labels: Sequence[Text] = ()
        # The figure may be resized after the style that it was drawn in has been left.
        self._legend_style = dict(rcParams.find_all(r"^(legend|font|text)\."))
        self._legend_points = FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points()
        self._may_scale = not user_has_style() or rcParams["font.size"] >= 10
        self._scale = 1.0
        # By text: its words before they were wrapped, and after.
        self._wrappings: dict[Text, tuple[str, str]] = {}

    def frame(self, subtitle: str, series: Mapping[str, Any], end_labels: Sequence[Text]) -> None:
        """`series` has the legend's handles by name. `end_labels` replace it where they fit."""
        self._subtitle.set_text(subtitle)
        self._series, self._end_labels = series, end_labels
        self._is_framed = True
        if size := users_size():
            self.set_size_inches(size)
        else:
            width, height = self.get_size_inches()
            frame_inches = self._fit_head(width) + self._fit_legend(width)
            self.set_size_inches(width, height + frame_inches)

    def set_size_inches(self, *size: Any, **options: Any) -> None:
        super().set_size_inches(*size, **options)
        if self._is_framed:
            self._fit()

    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure even if pyplot was never imported."""
        file = BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()

    def _fit(self) -> None:
        width, height = self.get_size_inches()
        is_narrow = width < NARROW_INCHES
        self._rescale(_NARROW_SCALE if is_narrow and self._may_scale else 1)
        top = max(0.3, 1 - self._fit_head(width) / height)
        self._fit_legend(width)
        for axes in self.axes:
            panels_down, panels_across = axes.get_gridspec().get_geometry()  # type: ignore[union-attr]
            self._wrap(axes.yaxis.label, 0.8 * top * height / panels_down)
            self._wrap(axes.xaxis.label, 0.8 * width / panels_across)
        pad = 0.03 if is_narrow else 0.09
        self.set_layout_engine("constrained", rect=(0, 0, 1, top), w_pad=pad, h_pad=pad)
        keep_text(self)

    def _rescale(self, scale: float) -> None:
        """Sets the size of all type and markers, as a share of what they were drawn with."""
        if scale == self._scale:
            return
        factor, self._scale = scale / self._scale, scale
        for text in self.findobj(Text):
            text.set_fontsize(factor * text.get_fontproperties().get_size_in_points())
        for line in (line for axes in self.axes for line in axes.findobj(Line2D)):
            line.set_markersize(factor * line.get_markersize())
            line.set_linewidth(factor * line.get_linewidth())

    def _wrap(self, text: Text, inches: float) -> float:
        """Wraps the text to that width, and returns its height in inches."""
        words, last_wrapping = self._wrappings.get(text, ("", ""))
        if text.get_text() != last_wrapping:
            words = text.get_text()
        size_inches = text.get_fontproperties().get_size_in_points() / _POINTS_PER_INCH
        letter = _BOLD_LETTER_WIDTH if text.get_fontweight() == "bold" else _LETTER_WIDTH
        text.set_text(wrapped(words, inches / (letter * size_inches), _MOST_LINES))
        self._wrappings[text] = words, text.get_text()
        return len(text.get_text().splitlines()) * _LINE_HEIGHT * size_inches

    def _fit_head(self, width: float) -> float:
        """Places the title and the line under it, and returns their height in inches."""
        margin = down = 0.03 if width < NARROW_INCHES else 0.12
        for text in (self.title, self._subtitle):
            text.set_transform(offset_copy(self.transFigure, self, margin, -down))
            text.set_in_layout(False)
            if height := self._wrap(text, width - margin):
                down += height + margin / 3
        return down

    def _fit_legend(self, width: float) -> float:
        """Names the series, and returns the height in inches that this takes below the panels."""
        self.legends.clear()
        for label in self._end_labels:
            label.set_visible(width >= NARROW_INCHES)
        if not self._series or (self._end_labels and width >= NARROW_INCHES):
            return 0
        points = self._scale * self._legend_points
        size_inches = points / _POINTS_PER_INCH
        names = list(self._series)
        # A handle and the gaps around it are as wide as 3.2 times the font size.
        entry_inches = size_inches * (3.2 + _LETTER_WIDTH * max(map(len, names)))
        down = ceil(len(names) / max(1, int(width / entry_inches)))
        with matplotlib.rc_context(self._legend_style):
            self.legend(
                list(self._series.values()),
                names,
                loc="outside lower center",
                ncols=ceil(len(names) / down),
                fontsize=points,
                handlelength=1.7,
                handletextpad=0.5,
                columnspacing=1,
                labelspacing=0.3,
                borderaxespad=0.2,
            )
        return size_inches * (1 + 1.4 * down)
