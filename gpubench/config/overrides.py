"""Reads `key=value` words as people type them, and writes them in Hydra's grammar."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from gpubench.config.numbers import check_list, has_fraction, read_parameter
from gpubench.errors import InputError

_TOKEN = re.compile(r"""\s*('(?:\\.|[^'])*'|"(?:\\.|[^"])*")|\$\{[^}]*\}|[^\[\](),]+|.""", re.S)
_PARAMETER = re.compile(r"\+*(params|small|problems\.\d+)\.")
# Commas in these values never separate the jobs of a sweep.
_ONE_TEXT = re.compile(r"\+*(hydra\.(run|sweep)\.dir|question|variants\.[^.]+\.change)")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@lru_cache(maxsize=256)
def parsed(line: str) -> Override:
    return OverridesParser.create().parse_override(line)


def tidy(lines: Sequence[str]) -> list[str]:
    """Quotes what Hydra's grammar lacks (`-DN=4`, accents), and spells out sizes (`1<<20`)."""
    return [_tidy(line) for line in lines]


def _tidy(line: str) -> str:
    key, equals, value = line.partition("=")
    # Many Hydra applications choose their experiment with a plus.
    key = "experiment" if key == "+experiment" else key
    if equals and _PARAMETER.match(key):
        try:
            check_list(value)
            fractions = has_fraction(_pieces(value))
            value = "".join(_as_size(piece, fractions) for piece in _pieces(value))
        except InputError as error:
            raise InputError(f"{line}: {error}") from None
    if equals and key == "against":
        value = "".join(map(_as_revision, _pieces(value)))
    for spelling in _spellings(key, value):
        if _parses(f"{key}{equals}{spelling}"):
            return f"{key}{equals}{spelling}"
    raise InputError(
        f"Cannot read '{line}'. Write key=value or 'key=[a,b]', +key=value to add a key, "
        "or ~key to remove one."
    )


def _spellings(key: str, value: str) -> Iterator[str]:
    """Ways to write the value, with ever more of it in quotes."""
    is_structured = value.startswith(("'", '"', "[", "{"))
    is_template = key.endswith(".kernel") and value.count("<") == 1 and value.endswith(">")
    if is_structured or not (is_template or _ONE_TEXT.fullmatch(key)):
        yield value
        yield "".join(map(_as_element, _pieces(value)))
    if not is_structured:
        yield quoted(value)


def _pieces(value: str) -> Iterator[str]:
    """The brackets and commas of a value, and the elements between them."""
    element, depth = "", 0
    for match in _TOKEN.finditer(value):
        token = match[0]
        if depth == 0 and token in ("[", "]", ","):
            yield from (element, token)
            element = ""
        else:
            element += token
            depth += (token == "(") - (token == ")")
    yield element


def _as_size(piece: str, among_fractions: bool) -> str:
    """The digits of a size such as `1<<20`. Any other piece is returned as it is."""
    value = read_parameter(piece.strip(), among_fractions)
    return str(value) if isinstance(value, int) else piece


def _as_revision(piece: str) -> str:
    """Quotes a hash or a tag that Hydra would read as another number, such as `12e45` or `2.10`."""
    if _parses(f"key={piece}") and piece[:1].isdigit():
        value = parsed(f"key={piece}").value()
        if isinstance(value, float) or str(value) != piece:
            return quoted(piece)
    return piece


def _as_element(piece: str) -> str:
    """The piece, in quotes if Hydra cannot read it without."""
    plain = piece.strip() in ("[", "]", ",", "") or _parses(f"key={piece}")
    return piece if plain else quoted(piece.strip())


def _parses(line: str) -> bool:
    try:
        return bool(parsed(line).key_or_group)
    except HydraException:
        return False
