"""A figure's text: where it wraps, and where `$` starts mathematics."""

import re
import textwrap
from unicodedata import east_asian_width

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from gpubench.report.plots.fonts import fallbacks
from gpubench.report.words import printable

_FORMULA = re.compile(r"(?<!\\)\$.+?(?<!\\)\$")
# The id of a text that the caller of `gpubench.plot` wrote.
_CALLERS_LABEL = "label"


def literal(text: str) -> str:
    """A label for `gpubench.plot` in which `$` is only a dollar sign."""
    return text.replace("$", r"\$")


def allow_mathematics(label: Text) -> None:
    """Lets `$...$` in this label be a formula. One that cannot be parsed stays text."""
    if "$" in label.get_text() and not rcParams["text.usetex"]:
        try:
            MathTextParser("path").parse(label.get_text().replace("\n", " "))
        except ValueError:
            return
    label.set_gid(_CALLERS_LABEL)


def keep_text(figure: Figure) -> None:
    """Gives each script a font, and stops matplotlib and TeX from interpreting users' names."""
    for axes in figure.axes:
        # Tick labels are made on demand.
        axes.get_xticklabels()
        axes.get_yticklabels()
    texts = figure.findobj(Text)
    further_fonts = fallbacks("".join(text.get_text() for text in texts))
    for text in texts:
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *further_fonts])))
        words = text.get_text()
        text.set_text(printable(words))
        if text.get_gid() != _CALLERS_LABEL:
            text.set_usetex(False)
            # matplotlib writes its own ticks on a log axis with \mathdefault.
            if "$" in words and r"\mathdefault" not in words:
                text.set_parse_math(False)


def wrapped(text: str, letters: float, max_lines: int | None = None) -> str:
    """The text in lines of about so many letters. A formula is never split."""
    formulas = _FORMULA.findall(text)
    # While the text is wrapped, a word of about its drawn width stands for each formula.
    masked = _FORMULA.sub(lambda formula: "\0" + "\1" * min(len(formula[0]) // 2, 12), text)
    # A Chinese, Japanese or Korean character takes the room of two letters.
    wide = sum(east_asian_width(char) in "WF" for char in text)
    width = max(14, int(letters / (1 + wide / max(len(text), 1))))
    lines = "\n".join(textwrap.wrap(masked, width, max_lines=max_lines)).replace("\1", "")
    for formula in formulas:
        lines = lines.replace("\0", formula, 1)
    return lines
