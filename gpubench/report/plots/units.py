"""The unit of a measurement's axis, so that its ticks agree with its label."""

import re

from gpubench.store.columns import column

_PREFIXES = {
    **{"p": 1e15, "t": 1e12, "g": 1e9, "m": 1e6, "k": 1e3, "": 1},
    **{"peta": 1e15, "tera": 1e12, "giga": 1e9, "mega": 1e6, "kilo": 1e3},
    **{"ti": 2**40, "gi": 2**30, "mi": 2**20, "ki": 2**10},
}
_FRACTIONS = {
    **{"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "": 1},
    **{"nano": 1e-9, "micro": 1e-6, "milli": 1e-3},
}
# Each pattern's group is the prefix. A single letter is a unit only in brackets or after a slash.
_OPERATIONS = r"(?i)\b(peta|tera|giga|mega|[ptgmk]) ?-?(?:fl)?ops?\b|\b()flop(?:/s|s)\b"
_BYTES = r"(?i)\b([tgmk]i?)b(?:ps)?\b|\b(tera|giga|mega|kilo|)bytes\b"
_SECONDS = r"\b([nµμum])s(?:ec)?\b|(?i:\b(nano|micro|milli|)seconds\b)|[(\[/] ?()s(?:ec)?\b"
_JOULES = r"\b([nµμum]?)J\b|(?i:\b(micro|milli|)joules\b)"
# By a column's unit: how a label may name one of that kind, and its size in the plain unit.
_KINDS = {
    "µs": (_SECONDS, _FRACTIONS, 1e-6),
    "ns": (_SECONDS, _FRACTIONS, 1e-9),
    "ms": (_SECONDS, _FRACTIONS, 1e-3),
    "mJ": (_JOULES, _FRACTIONS, 1e-3),
    "GB/s": (_BYTES, _PREFIXES, 1e9),
    "bytes": (_BYTES, _PREFIXES, 1),
    "billions a second": (_OPERATIONS, _PREFIXES, 1e9),
}


def unit_in_label(label: str, name: str) -> float:
    """How many of the column's own units make the one that the label names. 1 if it names none."""
    if column(name).unit not in _KINDS:
        return 1
    pattern, prefixes, own_size = _KINDS[column(name).unit]
    plain = re.sub(r"\\mu ?", "µ", label)
    plain = re.sub(r"\\[A-Za-z]+|[${}]", "", re.sub(r"\\[,;: ]", " ", plain))
    matches = list(re.finditer(pattern, plain))
    if not matches:
        return 1
    # A unit comes last, as in "time for 1 s of audio (ms)".
    prefix = next(group for group in matches[-1].groups() if group is not None)
    return prefixes[prefix.lower()] / own_size
