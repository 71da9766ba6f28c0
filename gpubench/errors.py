"""The ways that things go wrong."""

from collections.abc import Iterable
from difflib import get_close_matches

from gpubench.findings.finding import Finding, message_of
from gpubench.model import Status


class InputError(Exception):
    """The input was wrong and nothing ran. The message names the cause and the remedy."""


class Failure(Exception):
    """One row cannot be timed. The run records why, and goes on.

    The first of its `causes` says what happened, and any others add to that.
    """

    def __init__(self, status: Status, *causes: Finding) -> None:
        super().__init__(status, *causes)
        self.status = status
        self.causes = causes

    @property
    def message(self) -> str:
        return message_of(self.causes)

    def has(self, kind: type[Finding]) -> bool:
        return any(isinstance(cause, kind) for cause in self.causes)

    def adding(self, *more: Finding) -> "Failure":
        return Failure(self.status, *self.causes, *more)

    def __str__(self) -> str:
        return self.message


class Skip(Exception):
    """Raised in `case.py` for work that this machine cannot run: the rows become `skipped`."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence with the valid name nearest to `name`, and the names on offer."""
    names = sorted(valid)
    nearest = "".join(f"Did you mean '{match}'? " for match in get_close_matches(name, names, n=1))
    return f"{nearest}On offer: {', '.join(names) or 'nothing'}."
