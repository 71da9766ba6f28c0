"""Widens a source line to its whole statement, and finds the lines that call inline assembly."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from gpubench.store.folder import SOURCE, inside
from gpubench.store.lines import Line
from gpubench.store.run import Run

# A file's name, and a line's number in it.
Place = tuple[str, int]

_LONGEST_STATEMENT = 80
_MOST_CALLS = 3
_ASSEMBLY = re.compile(r"\b(asm|__asm__)\b")
_FUNCTION_NAME = re.compile(r"\b(?!__)(\w+)\s*\(")


class SourceFiles:
    """The C++ files that a row's profiled lines lie in, as the run saved them."""

    def __init__(self, run: Run, lines: Sequence[Line]) -> None:
        self._run = run
        self._profiled = {(line.file, line.number) for line in lines}

    @cached_property
    def _texts(self) -> dict[str, list[str]]:
        texts = {}
        for name in sorted({file for file, _ in self._profiled}):
            saved = [
                path for path in self._run.manifest["sources"] if f"/{path}".endswith(f"/{name}")
            ]
            if name in saved:
                saved = [name]
            if len(saved) == 1 and not name.endswith(".py"):
                path = inside(self._run.folder, f"{SOURCE}/{saved[0]}")
                if path.is_file():
                    texts[name] = path.read_text("utf-8-sig", errors="replace").split("\n")
        return texts

    def text(self, place: Place) -> str:
        """The line, or "" if its file was not saved."""
        file, number = place
        return "".join(self._texts.get(file, [])[max(number - 1, 0) : number]).rstrip()

    def statement(self, place: Place) -> list[Place]:
        """All the lines of the statement that this line is part of."""
        file, number = place
        first = last = number
        while number - first < _LONGEST_STATEMENT and self._goes_on((file, first - 1)):
            first -= 1
        while last - number < _LONGEST_STATEMENT and self._goes_on((file, last)):
            last += 1
        return [(file, each) for each in range(first, last + 1)]

    def is_assembly(self, place: Place) -> bool:
        return any(_ASSEMBLY.search(self._code(line)) for line in self.statement(place))

    def calls(self, place: Place) -> list[Place]:
        """The lines that call the function in which this line lies.

        They are found by name. Other kernels may call it too, so lines of this row come first.
        """
        name = self._function_name(place)
        found = list(self._mentions(name)) if name else []
        return ([call for call in found if call in self._profiled] or found)[:_MOST_CALLS]

    def _code(self, place: Place) -> str:
        """The line without its comment, or the backslash that continues a macro."""
        return self.text(place).partition("//")[0].removesuffix("\\").strip()

    def _goes_on(self, place: Place) -> bool:
        """Whether the line's statement continues on the next line."""
        code = self._code(place)
        return bool(code) and not code.startswith("#") and not code.endswith((";", "{", "}", "*/"))

    def _function_name(self, place: Place) -> str:
        """Empty if the line lies in a kernel, which no line calls."""
        file, number = place
        for above in range(number, 0, -1):
            if "__global__" in self._code((file, above)):
                break
            if "__device__" in self._code((file, above)):
                head = " ".join(map(self._code, self.statement((file, above))))
                name = _FUNCTION_NAME.search(head)
                return name[1] if name else ""
        return ""

    def _mentions(self, function: str) -> Iterator[Place]:
        call = re.compile(rf"\b{function}\s*[(<]")
        for file, texts in self._texts.items():
            for number in range(1, len(texts) + 1):
                if call.search(self._code((file, number))):
                    whole = " ".join(map(self._code, self.statement((file, number))))
                    # Its own head has the name too, and there `__device__` comes before it.
                    if not re.search(rf"__device__[^{{]*\b{function}\b", whole):
                        yield file, number
