"""Figures and users' text, as a reader sees them."""

import re
import sys
from collections.abc import Iterable, Sequence
from math import floor, isfinite, log10
from typing import Any, TypeVar

T = TypeVar("T")
# Of what is written to a terminal.
WIDTH = 100
_SIZE_UNITS = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1))

# Control characters could move a terminal's cursor, and are not allowed in SVG.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def say(text: str) -> None:
    """Prints to stderr, so that stdout holds only the results."""
    print(printable(text), file=sys.stderr, flush=True)


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and never fewer than the whole part: 1.50, 1,074."""
    if value == 0 or not isfinite(value):
        return f"{value:g}"
    decimals = digits - 1 - floor(log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:.{digits}g}" if decimals > 8 else f"{value:,.{max(decimals, 0)}f}"


def brief(value: float, digits: int = 3) -> str:
    """As `number`, without zeros after the point: 1.5, 32."""
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def amount(value: float, digits: int = 3) -> str:
    """A count, or a mean of counts: 0.1, 524,288, 10.8M."""
    return f"{brief(value / 1e6)}M" if value >= 1e6 else brief(round(value, digits - 1), digits)


def scientific(value: float) -> str:
    """Two digits and an exponent, so that errors of any size line up: 1.2e-07."""
    return f"{value:.1e}" if value else "0"


def duration(time_us: float) -> str:
    return f"{number(time_us)} µs"


def size_unit(size_bytes: float) -> tuple[str, int]:
    """The largest unit that is no larger than this size, and how many bytes it has."""
    return next((unit for unit in _SIZE_UNITS if size_bytes >= unit[1]), _SIZE_UNITS[-1])


def size(size_bytes: float) -> str:
    """Such as `1.5 MiB`."""
    name, unit_bytes = size_unit(size_bytes)
    return f"{brief(size_bytes / unit_bytes)} {name}"


def mode_words(mode: str) -> str:
    """What was timed. Empty for `forward`, which is the function as it is."""
    return {"backward": "backward pass", "both": "forward and backward"}.get(mode, "")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share == 0 else "<1%"


def setting(value: Any) -> str:
    """A parameter's value as it was typed. A column with gaps may hold integers as floats."""
    if value is None:
        return ""
    whole = isinstance(value, float) and value.is_integer()
    return printable(int(value) if whole else value)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Iterable[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b and 7 others`."""
    shown = list(dict.fromkeys(names))
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def places(problems: Sequence[str]) -> str:
    """The problems' names if they make a short, clear list, or else their number."""
    short = len(problems) == 1 or (len(problems) <= 3 and "," not in "".join(problems))
    return listing(problems) if short else count(len(problems), "problem")


def shorten(text: str, width: int) -> str:
    """Cuts text to that width in the middle, since names and paths mostly differ at their ends."""
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def dotted(*parts: object) -> str:
    """Joins the parts with ` · `, and leaves out those that are empty or false."""
    return " · ".join(str(part) for part in parts if part)


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` of the items, evenly spaced, and always the last."""
    if len(items) <= most:
        return list(items)
    step = (len(items) - 1) / max(most - 1, 1)
    return [items[-1 - round(index * step)] for index in reversed(range(most))]
