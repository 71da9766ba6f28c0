"""How a figure looks, and how it is saved."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib import rcParams, rcParamsDefault
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from gpubench.report.plots.labels import keep_text

INK = "#1f2328"
MUTED = "#656d76"
# Okabe and Ito's colours stay apart under each kind of colour blindness. Their yellow is too faint
# on white, so Paul Tol's wine stands in. The baseline comes first, in grey.
COLOURS = ("#4d5560", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255")
# More of Tol's. These are closer to the first eight, so from here on lines are dashed too.
_FURTHER_COLOURS = ("#999933", "#332288", "#44aa99", "#aa4499")
MARKERS = "osD^vPX<h"
DASHES = ("-", "--", "-.", ":")

_HOUSE_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial", "sans-serif"],
    "text.color": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": "#afb8c1",
    "axes.labelcolor": INK,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "xtick.color": "#afb8c1",
    "ytick.color": "#afb8c1",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "figure.titleweight": "bold",
}
_SAVING: dict[Any, Any] = {
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    # The same data gives the same file.
    "svg.hashsalt": "gpubench",
}
# The matplotlib settings that make up a style.
_STYLE_PREFIXES = ("font.", "text.", "axes.", "lines.", "xtick.", "ytick.", "grid.", "legend.")
_METADATA: dict[str, Any] = {
    ".png": None,
    ".svg": {"Date": None, "Creator": None},
    ".pdf": {"CreationDate": None, "Creator": None},
}


@dataclass(frozen=True)
class Look:
    """How one series is drawn."""

    colour: str
    marker: str
    dashes: Any

    @classmethod
    def of(cls, position: int) -> "Look":
        """The look of the series at that position, counted from the baseline's 0."""
        cycle = list(rcParams["axes.prop_cycle"])
        lap, place = divmod(position, len(cycle))
        given = cycle[place]
        colour = given.get("color", rcParams["lines.color"])
        if lap and _is_house_setting("axes.prop_cycle"):
            # Only the baseline is grey.
            later = (*COLOURS[1:], *_FURTHER_COLOURS)
            colour = later[(position - 1) % len(later)]
        marker = given.get("marker", MARKERS[position % len(MARKERS)])
        return cls(to_hex(colour), marker, given.get("linestyle", DASHES[lap % len(DASHES)]))


def _changed_settings(prefixes: tuple[str, ...]) -> list[Any]:
    """The names of those matplotlib settings that are not at their defaults."""
    names = (name for name in rcParamsDefault if name.startswith(prefixes))
    return [name for name in names if rcParams[name] != rcParamsDefault[name]]


def _is_house_setting(name: Any) -> bool:
    return name in _HOUSE_STYLE and bool(rcParams[name] == _HOUSE_STYLE[name])


def user_has_style() -> bool:
    """Whether the user has changed how matplotlib's figures look."""
    return not all(map(_is_house_setting, _changed_settings(_STYLE_PREFIXES)))


def muted_colour() -> Any:
    """The colour of small notes and of reference lines."""
    return rcParams["text.color"] if user_has_style() else MUTED


@contextmanager
def house_style() -> Iterator[None]:
    """Draws in gpubench's style, whatever the user's is. A report looks the same everywhere."""
    changed = _changed_settings((*_STYLE_PREFIXES, "figure.", "savefig."))
    defaults = {name: rcParamsDefault[name] for name in changed}
    with matplotlib.rc_context(defaults | _HOUSE_STYLE | _SAVING), warnings.catch_warnings():
        # The SVG keeps such text, and a browser draws it in a font that has it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def users_style() -> Iterator[None]:
    """Draws in the user's matplotlib style, or in gpubench's if the user has set none."""
    with matplotlib.rc_context({} if user_has_style() else _HOUSE_STYLE):
        yield


def render(figure: Figure, suffixes: Collection[str] = (".png", ".svg")) -> dict[str, bytes]:
    """The contents of the figure's files, by suffix."""
    files = {}
    with house_style():
        keep_text(figure)
        for suffix in suffixes:
            file = BytesIO()
            figure.savefig(file, format=suffix[1:], metadata=_METADATA[suffix])
            files[suffix] = file.getvalue()
            # Layout takes as long as drawing, and would come out the same.
            figure.set_layout_engine(None)
    return files
