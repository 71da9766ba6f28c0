"""Numbers as people type them, in experiment.yaml and on the command line."""

import re
from collections.abc import Iterable
from decimal import Decimal

from gpubench.errors import InputError
from gpubench.expressions import Evaluator
from gpubench.model import Value

_INTEGER = re.compile(r"[-+]?([0-9](_?[0-9]){0,99}|0x[0-9a-fA-F]{1,99}|0b[01]{1,400})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(?P<exponent>[eE][-+]?[0-9]{1,3})?")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9_]+")
# 1,000 and 1 000 and 1'000; 0,5; 1.000.000; 1.000; 2^20.
_AMBIGUOUS = re.compile(
    r"[-+]?([0-9.]+([,'’\s][0-9.]+)+|[0-9]{1,3}(\.[0-9]{3}){2,}|[1-9][0-9]{0,2}\.000"
    r"|[0-9]+\s*\^\s*[0-9]+)"
)
_PRODUCT = re.compile(r"[0-9(][0-9\s()+\-]*(\*|<<)[0-9\s()+\-*<]*")


def check_list(text: str) -> None:
    """Refuses `[16,384, 65,536]`, whose spacing shows that some commas group digits."""
    grouped = re.search(r"\b[0-9]{1,3}(,[0-9]{3})+\b", text)
    if grouped and re.search(r"[0-9],\s+[0-9]", text):
        raise InputError(
            f"'{grouped[0]}' is ambiguous. Write a number without commas, "
            "and put a space after every comma of a list."
        )


def read_number(text: str) -> Value:
    """The number that unquoted text spells, or else the text."""
    if _LEADING_ZERO.fullmatch(text):
        raise InputError(
            f"'{text}' is ambiguous: it may be octal, or the tail of a number such as 1,000. "
            "Write it without leading zeros or commas, or put text in quotes."
        )
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


def has_fraction(texts: Iterable[str]) -> bool:
    """Whether a list holds a number such as 0.5, 2.0 or 1e-3, and so is no list of sizes."""
    for text in texts:
        if number := _FLOAT.fullmatch(text.strip()):
            # 1.5e3 is a size, though it has a point.
            is_fraction = float(number[0]) % 1 > 0 if number["exponent"] else "." in number[0]
            if is_fraction:
                return True
    return False


def read_parameter(text: str, among_fractions: bool = False) -> Value:
    """As `read_number`, but sizes such as `1e6`, `2**20` and `1<<20` are integers."""
    if _AMBIGUOUS.fullmatch(text):
        raise InputError(
            f"'{text}' is ambiguous. Write a number as 1000, 1_000, 1e3, 2**10 or 0.5, "
            "a list as [1, 2], and text in quotes."
        )
    if _PRODUCT.fullmatch(text):
        return Evaluator()(text, {})
    if (match := _FLOAT.fullmatch(text)) and match["exponent"] and not among_fractions:
        exact = Decimal(text)
        if exact == exact.to_integral_value() and abs(exact) < 2**63:
            return int(exact)
    return read_number(text)
