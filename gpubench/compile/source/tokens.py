"""Cuts CUDA C++ into tokens and preprocessor directives, without expanding anything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_LEXEME = re.compile(
    rf"""
      (?P<comment>{_COMMENT})
    | (?P<directive>\#(?:{_COMMENT}|'"'|{_STRING}|\\\n|[^\n])*)
    | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=fence)"|\Z)
    | {_STRING} | (?:u8|[uUL])?'(?:\\.|[^'\\\n])*'
    | \d(?:[\w.]|'\w)* | \w+ | :: | -> | << | [<=!]= | [^\s\\]
    """,
    re.VERBOSE | re.DOTALL,
)


# The start and end of a span, and what replaces it.
Edit = tuple[int, int, str]


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Directive(NamedTuple):
    name: str
    # What follows the name, on one line and without comments.
    rest: str
    start: int
    end: int


@dataclass(frozen=True)
class Lexed:
    tokens: tuple[Token, ...]
    directives: tuple[Directive, ...]
    # The words of branches that may be compiled, but were left out of the tokens.
    unread: frozenset[str]


@dataclass
class _Conditional:
    """An `#if` that is still open."""

    # The brackets that were open where it began.
    depth: int
    # The state of the present branch: under `#if 0`, or after a branch that left a brace open.
    dead: bool
    unread: bool = False


@lru_cache(maxsize=4096)
def lex(text: str) -> Lexed:
    """The tokens of every branch of every `#if`, except where that would unbalance the braces.

    When one branch opens a brace, its alternatives open the same one, so they are left out.
    So is whatever `#if 0` hides, which need not be C++.
    """
    tokens: list[Token] = []
    directives: list[Directive] = []
    conditionals: list[_Conditional] = []
    unread = set()
    depth = 0
    for match in _LEXEME.finditer(text):
        if match["directive"]:
            directives.append(_directive(match))
            _track_conditionals(directives[-1], conditionals, depth)
        elif match["comment"] or any(conditional.dead for conditional in conditionals):
            continue
        elif any(conditional.unread for conditional in conditionals):
            unread.add(match[0])
        else:
            tokens.append(Token(match[0], *match.span()))
            if match[0] in ("{", "("):
                depth += 1
            elif match[0] in ("}", ")"):
                depth -= 1
    return Lexed(tuple(tokens), tuple(directives), frozenset(unread))


def _directive(match: re.Match[str]) -> Directive:
    line = re.sub(
        rf"({_STRING})|{_COMMENT}",
        lambda part: part[1] or " ",
        match[0][1:].replace("\\\n", ""),
        flags=re.DOTALL,
    )
    _, name, rest = re.split(r"(\w+|$)", line, maxsplit=1)
    return Directive(name, rest.strip(), *match.span())


def _track_conditionals(directive: Directive, conditionals: list[_Conditional], depth: int) -> None:
    """Updates the stack of open `#if`s. `depth` counts the brackets that are open."""
    if directive.name in ("if", "ifdef", "ifndef"):
        conditionals.append(_Conditional(depth, dead=directive.rest == "0"))
    elif conditionals and directive.name.startswith("el"):
        conditionals[-1].dead = False
        conditionals[-1].unread = depth != conditionals[-1].depth
    elif conditionals and directive.name == "endif":
        conditionals.pop()


def words(text: str) -> set[str]:
    """The identifiers and numbers of a fragment, such as a macro's body."""
    return set(re.findall(r"\w+", re.sub(_STRING, " ", text)))


def edit(text: str, edits: Iterable[Edit]) -> str:
    """Replaces spans that do not overlap, and keeps their line breaks."""
    parts = []
    done = 0
    for start, end, replacement in sorted(edits):
        parts += [text[done:start], replacement, "\n" * text.count("\n", start, end)]
        done = end
    return "".join(parts) + text[done:]
