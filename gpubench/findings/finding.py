"""What a finding is, and how several of them become a row's text and codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from threading import Lock
from typing import ClassVar, Self, dataclass_transform


@dataclass(frozen=True)
class Caller:
    """How the user started the job, which decides the remedies that are open to them."""

    # The call that takes `rtol`, `atol` and `may_change`.
    options_call: str = "Case"
    # Whether settings are keywords of that call, and not overrides on a command line.
    settings_are_keywords: bool = False
    # Whether variants run in the user's own process, which a crash on the GPU spoils.
    shares_process: bool = False

    def option(self, name: str, value: object = "") -> str:
        """Such as `Case(atol=0.1)`."""
        return f"{self.options_call}({name}={value})"

    def setting(self, name: str, value: object) -> str:
        """Such as `timing=cold`."""
        if self.settings_are_keywords:
            return self.option(name, repr(value))
        return f"{name}={str(value).lower()}"


EXPERIMENT = Caller()
_MAKING_DATACLASS = Lock()


@dataclass_transform(frozen_default=True)
class Finding:
    """One thing that was found out about a row. A subclass is a frozen dataclass of its data."""

    # Saved in the `findings` column, so it never changes.
    code: ClassVar[str]

    def __new__(cls, *_: object, **__: object) -> Self:
        """A class becomes a dataclass on first use. Making all would cost each process 0.1 s."""
        with _MAKING_DATACLASS:
            for kind in reversed(cls.__mro__[: cls.__mro__.index(Finding)]):
                if "__dataclass_fields__" not in vars(kind):
                    dataclass(frozen=True)(kind)
        return super().__new__(cls)

    def words(self, caller: Caller) -> str:
        """The symptom, its cause, and a remedy that suits the caller."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.words(EXPERIMENT)


def message_of(causes: Iterable[Finding], caller: Caller = EXPERIMENT) -> str:
    """The causes of a failure as one text. The first says what happened, and the rest add to it."""
    text = ""
    for cause in causes:
        if text:
            if "\n" in text:
                # It may end with a line of source.
                text += "\n"
            else:
                text += " " if text.endswith(".") else ". "
        text += cause.words(caller)
    return text
