"""Reads a source file, and the user's own headers that it may include."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from gpubench import working_copy
from gpubench.compile.header_folders import HeaderFolder
from gpubench.compile.source.tokens import Directive, lex
from gpubench.errors import Failure
from gpubench.findings.building import UnreadableSource
from gpubench.model import Status

MAX_FILE_BYTES = 4 * 2**20
# The first group is a "header", and the second a <header>.
INCLUDED_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
# What a byte that is not UTF-8 is read as.
UNDECODED = "\N{REPLACEMENT CHARACTER}"
NOT_UTF_8 = "the file is not UTF-8, so this line is misread. Save it as UTF-8"
# In Shift-JIS, GBK and Big5, a character's second byte may be a backslash. That would join the
# next line to a comment, or keep a string open.
_FALSE_BACKSLASH = re.compile(r'[^\x00-\x7f]\\(?:[ \t]*$|")', re.MULTILINE)
_INCLUDE_LINE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)


@dataclass
class File:
    path: Path
    # Relative to the source's folder, so that it stays the same when the experiment moves.
    name: str
    text: str
    # For each `#include` of one of the user's own headers, that header's position among the files.
    includes: dict[Directive, int] = field(default_factory=dict)
    # The folder whose search found it, or found the header beside it that includes it.
    found_in: HeaderFolder | None = None

    def place(self, offset: int) -> str:
        """Such as `kernels.cu:12`."""
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.name}:{line}"

    def include_lines(self) -> list[Directive]:
        return [directive for directive in lex(self.text).directives if directive.name == "include"]

    def other_headers(self) -> Iterator[str]:
        """The headers that it includes and that are not the user's own."""
        for directive in self.include_lines():
            if directive not in self.includes and (named := INCLUDED_NAME.match(directive.rest)):
                yield named[1] or named[2]


def read_files(source: Path, folders: Sequence[HeaderFolder]) -> list[File]:
    """The source, then its headers, including those that an `#if` may leave out."""
    source = Path(os.path.normpath(source.absolute()))
    files = [File(source, source.name, _read(source))]
    positions = {source.resolve(): 0}
    # The list grows as headers are found.
    for file in files:
        if UNDECODED in file.text and (found := _FALSE_BACKSLASH.search(file.text)):
            place = file.place(found.start())
            raise Failure(Status.COMPILE_ERROR, UnreadableSource(place, NOT_UTF_8))
        for directive in file.include_lines():
            path, folder = _find(directive, file, source.parent, folders)
            if path is None:
                continue
            working_copy.pin(path)
            if path.resolve() not in positions:
                positions[path.resolve()] = len(files)
                name = os.path.relpath(path, source.parent)
                files.append(File(path, name, _read(path), found_in=folder))
            file.includes[directive] = positions[path.resolve()]
    return files


def library_files(headers: Iterable[str], folders: Sequence[Path]) -> set[Path]:
    """The files in `folders` that including these headers may read, whatever an `#if` says."""
    found: set[Path] = set()
    pending: list[tuple[str, Path | None]] = [(header, None) for header in headers]
    seen = set(pending)
    while pending:
        header, beside = pending.pop()
        for folder in [beside, *folders] if beside else folders:
            if not (path := folder / header).is_file():
                continue
            file = Path(os.path.normpath(path))
            found.add(file)
            included = {(name, file.parent) for name in _included_by(file, file.stat().st_mtime_ns)}
            pending += included - seen
            seen |= included
            break
    return found


@lru_cache(maxsize=8192)
def _included_by(path: Path, modified_ns: int) -> list[str]:
    return [os.fsdecode(name) for name in _INCLUDE_LINE.findall(path.read_bytes())]


def _find(
    directive: Directive, includer: File, source_folder: Path, folders: Sequence[HeaderFolder]
) -> tuple[Path | None, HeaderFolder | None]:
    """The user's own file that an `#include` names, if there is one, and its `found_in`."""
    named = INCLUDED_NAME.match(directive.rest)
    if not named:
        return None, None
    name, is_quoted = (named[1] or named[2]).replace("\\", "/"), bool(named[1])
    if is_quoted and (beside := includer.path.parent / name).is_file():
        return Path(os.path.normpath(beside)), includer.found_in
    for folder in folders:
        if (path := folder.path / name).is_file():
            return (Path(os.path.normpath(path)), folder) if folder.has_own(name) else (None, None)
    # A program called `vector` may lie beside the source.
    if (is_quoted or Path(name).suffix) and (path := source_folder / name).is_file():
        return Path(os.path.normpath(path)), None
    return None, None


def _read(path: Path) -> str:
    try:
        working_copy.pin(path)
        if path.stat().st_size > MAX_FILE_BYTES:
            problem = f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it"
        elif "\0" in (text := path.read_text("utf-8-sig", errors="replace")):
            problem = "the file holds NUL bytes, as UTF-16 does. Save it as UTF-8"
        else:
            return text
    except OSError as error:
        problem = f"the file cannot be read: {error.strerror}"
    raise Failure(Status.COMPILE_ERROR, UnreadableSource(path.name, problem))
