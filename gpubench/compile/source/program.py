"""Reduces a CUDA file, as people write it, to what one kernel needs.

NVRTC takes no host code and has no standard library, so everything that the kernel cannot reach
is blanked. That includes the file's other kernels, which would only cost time to compile.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from gpubench.compile.dependencies import Dependencies
from gpubench.compile.flags import read_flags
from gpubench.compile.header_folders import is_installed
from gpubench.compile.source.declarations import (
    Declaration,
    declarations,
    split_list,
    unclosed_brace,
)
from gpubench.compile.source.includes import INCLUDED_NAME, File, read_files
from gpubench.compile.source.macros import Macros
from gpubench.compile.source.reach import Selection, opened_library, select
from gpubench.compile.source.tokens import Edit, edit, lex, words
from gpubench.errors import Failure
from gpubench.findings.building import NotForCpu, UnreadableSource
from gpubench.model import Build, Status
from gpubench.working_copy import WorkingCopy


@dataclass(frozen=True)
class DeviceSource:
    """The source and its local headers. Each starts with a `#line` that names the user's file.

    The headers have plain file names, which the `#include` lines now use: save them side by side.
    """

    text: str
    headers: Mapping[Path, str]
    # Every word that the remaining code, with its macros, may use.
    words: Set[str]


def plain_name(expression: str) -> str:
    """A function's name without its namespaces and template arguments."""
    return expression.partition("<")[0].rpartition("::")[2].strip()


def kernel_names(build: Build) -> set[str]:
    """The kernels that the source defines. Those that a macro names count as one with no name."""
    try:
        return {name for kernel in Program(build).kernels() for name in kernel.names or [""]}
    except Failure:
        # It may define any, and the compile reports what is wrong with it.
        return words(build.source.read_text(errors="replace"))


def function_names(build: Build) -> set[str]:
    """The host functions that the source defines, or may."""
    try:
        return {name for function in Program(build).host_functions() for name in function.names}
    except Failure:
        return words(build.source.read_text(errors="replace"))


def launcher_names(build: Build) -> set[str]:
    """The host functions that the source defines, with their namespaces."""
    try:
        return {function.qualified_name for function in Program(build).host_functions()} - {"main"}
    except Failure:
        return set()


def device_source(build: Build) -> DeviceSource:
    """What the build's kernel needs. Its defines (see `read_flags`) are not yet applied."""
    try:
        return Program(build).device_source()
    except Failure as failure:
        # nvcc has compiled what cannot be read here.
        raise Failure(Status.COMPILED, NotForCpu(failure.message)) from None


class Sources:
    """A build's flags, its source and the user's own headers. `header_folders` explains `moved`."""

    def __init__(self, build: Build, moved: Mapping[Path, Path] | None = None) -> None:
        self.build = build
        self.flags = read_flags(build, moved)
        self.files = read_files(build.source, self.flags.folders)
        self.name, self.folder = self.files[0].name, self.files[0].path.parent

    def key(self) -> object:
        """What is known to decide the code before a compiler runs. `Dependencies` has the rest.

        Where the experiment lies does not count.
        """
        texts = [(file.name, file.text, list(file.includes.values())) for file in self.files]
        folders = [self.portable_name(folder.path) for folder in self.flags.folders]
        return self.build.defines, self.build.options, texts, folders

    def portable_name(self, path: Path) -> str:
        """Relative to the source's folder if the path moves with the experiment, else absolute."""
        if copy := WorkingCopy.around(self.folder):
            moves = path.is_relative_to(copy.tree)
        else:
            moves = not is_installed(path)
        return os.path.relpath(path, self.folder) if moves else str(path)

    def were_steady(self, dependencies: Dependencies, since_ns: int) -> bool:
        """Whether no file was edited during a build that began then, so that it may be cached."""
        if dependencies.changed_since(since_ns, self.folder):
            return False
        try:
            return Sources(self.build).key() == self.key()
        except Failure:
            return False

    def other_headers(self) -> list[str]:
        """The headers that its files include, and that are not the user's own."""
        return list(dict.fromkeys(name for file in self.files for name in file.other_headers()))

    @property
    def has_macro_includes(self) -> bool:
        """Whether a macro names a header, as in `#include CONFIG`."""
        lines = (line for file in self.files for line in file.include_lines())
        return not all(INCLUDED_NAME.match(line.rest) for line in lines)

    def headers_in_macros(self) -> list[str]:
        """What `#include MACRO` may stand for, as far as a macro spells it out."""
        if not self.has_macro_includes:
            return []
        directives = (directive for file in self.files for directive in lex(file.text).directives)
        bodies = [directive.rest for directive in directives if directive.name == "define"]
        found = map(INCLUDED_NAME.search, [*bodies, *self.flags.defines.values()])
        return [named[1] or named[2] for named in found if named]

    def mentions(self, pattern: str) -> bool:
        """Whether the code does, outside its comments."""
        tokens = (token.text for file in self.files for token in lex(file.text).tokens)
        directives = (one.rest for file in self.files for one in lex(file.text).directives)
        return bool(re.search(pattern, " ".join([*tokens, *directives])))


class Program(Sources):
    """The declarations of a build's source and of its local headers."""

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        lexed = [lex(file.text) for file in self.files]
        directives = [directive for one in lexed for directive in one.directives]
        written = [directive.rest for directive in directives if directive.name == "define"]
        self.macros = Macros([*written, *map(" ".join, self.flags.defines.items())])
        self._by_file = [self._declarations(file) for file in self.files]
        self._all = [declaration for found in self._by_file for declaration in found]
        self._unread = {word for one in lexed for word in one.unread}
        # `#pragma unroll DEPTH` may be the only use of a constant.
        pragmas = " ".join(directive.rest for directive in directives if directive.name == "pragma")
        self._roots = words(f"{build.kernel} {pragmas}") | self._unread
        # What lies in an inline namespace is found without its name.
        self._roots.update(*(re.findall(r"inline\s+namespace\s+(\w+)", f.text) for f in self.files))

    def open_libraries(self) -> bool:
        """Lets every `using namespace` for a heavy library take effect. False if none is left."""
        closed = set(filter(None, map(opened_library, self._all))) - self.device_source().words
        self._roots |= closed
        return bool(closed)

    def _declarations(self, file: File) -> list[Declaration]:
        tokens = lex(file.text).tokens
        if brace := unclosed_brace(tokens):
            finding = UnreadableSource(file.place(brace.start), "this '{' is never closed")
            raise Failure(Status.COMPILE_ERROR, finding)
        return declarations(tokens, self.macros)

    def kernels(self) -> list[Declaration]:
        """The definitions of `__global__` functions, and the macros that may make more."""
        found = (d for d in self._all if d.body is not None or d.kind == "macro")
        return [d for d in found if "__global__" in self.macros.reach(d.head)]

    def functions(self) -> list[Declaration]:
        """The definitions that have a name, for the host or the device."""
        return [d for d in self._all if d.body is not None and d.names]

    def host_functions(self) -> list[Declaration]:
        on_device = {"__global__", "__device__"}
        return [d for d in self.functions() if not on_device & self.macros.reach(d.head)]

    def host_variables(self) -> list[Declaration]:
        """Those at namespace scope that the program may change."""
        other = {"__device__", "__constant__", "constexpr", "typedef", "using", "enum"}
        return [d for d in self._all if d.kind == "other" and not other & set(d.head)]

    def device_source(self) -> DeviceSource:
        return self._reduced(select(self._all, self.macros, self._roots))

    def outline(self, variables: Set[str]) -> DeviceSource:
        """Just enough to declare the kernel and some variables: far quicker to compile."""
        kernel = self._definition()
        body = kernel.body if kernel and kernel.body else ()
        return self._reduced(select(self._all, self.macros, self._roots | variables, body))

    def place_of_host_only(self, name: str) -> str | None:
        """The file and line that declare the name, if that declaration was blanked."""
        cuts = select(self._all, self.macros, self._roots).cuts
        for file, found in zip(self.files, self._by_file, strict=True):
            for declaration in found:
                if name in declaration.names and cuts[declaration] == [declaration.tokens]:
                    return file.place(declaration.tokens[0].start)
        return None

    def parameter_names(self) -> list[str] | None:
        """The kernel's parameter names as written, if no macro or `#if` could change them."""
        kernel = self._definition()
        if kernel is None or "#" in self.head_text(kernel):
            return None
        names = [item[-1] for item in split_list(kernel.parameters)]
        has_default = any(token.text == "=" for token in kernel.parameters)
        return None if has_default or any(name in self.macros for name in names) else names

    def head_text(self, function: Declaration) -> str:
        """A function's definition as written, up to its body."""
        pairs = zip(self.files, self._by_file, strict=True)
        text = next(file.text for file, found in pairs if function in found)
        return text[function.tokens[0].start : function.tokens[-len(function.body or ()) - 2].start]

    def _definition(self) -> Declaration | None:
        """The kernel's definition, unless there could be another."""
        name = plain_name(self.build.kernel)
        found = [kernel for kernel in self.kernels() if name in kernel.names or not kernel.names]
        return found[0] if len(found) == 1 and found[0].names and not self._unread else None

    def _reduced(self, selection: Selection) -> DeviceSource:
        """The files, with all that the selection leaves out blanked."""
        pairs = zip(self.files, self._by_file, strict=True)
        texts = [_rewritten(file, found, selection) for file, found in pairs]
        included = {position for file in self.files for position in file.includes.values()}
        headers = {Path(_header_name(position)): texts[position] for position in sorted(included)}
        return DeviceSource(texts[0], headers, selection.words)


def _header_name(position: int) -> str:
    return f"gpubench_local_{position}.h"


def _rewritten(file: File, found: Sequence[Declaration], selection: Selection) -> str:
    edits = [(d.start, d.end, f'#include "{_header_name(n)}"') for d, n in file.includes.items()]
    for declaration in found:
        for tokens in selection.cuts[declaration]:
            edits += _blank(file, tokens[0].start, tokens[-1].end)
        if not selection.cuts[declaration]:
            edits += _constexpr_float(declaration)
    return f"#line 1 {json.dumps(file.name, ensure_ascii=False)}\n{edit(file.text, edits)}\n"


def _blank(file: File, start: int, end: int) -> list[Edit]:
    """Edits that blank a span. Its directives stay, since later code needs them, save pragmas."""
    edits = []
    for directive in lex(file.text).directives:
        if start < directive.start < end and directive.name != "pragma":
            edits.append((start, directive.start, ""))
            start = directive.end
    return [*edits, (start, end, "")]


def _constexpr_float(declaration: Declaration) -> list[Edit]:
    """nvcc folds `const float TAU = 2 * PI;`. NVRTC does so only if PI is constexpr."""
    texts = [token.text for token in declaration.tokens[:5]]
    at = int(texts[0] == "static")
    if texts[at : at + 2] in (["const", "float"], ["const", "double"]) and "=" in texts[at + 3 :]:
        const = declaration.tokens[at]
        if texts[at + 2].isidentifier():
            return [(const.start, const.end, "constexpr")]
    return []
