"""Describes the launchers or kernels of a file that has no experiment yet, as a best guess."""

import os
import re
from collections.abc import Callable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

from gpubench.compile.kernel import compile_kernel
from gpubench.compile.launcher import compile_library
from gpubench.compile.source.declarations import Declaration, split_list
from gpubench.compile.source.program import Program
from gpubench.compile.source.reading import Call, Code, Function
from gpubench.compile.source.set_up import unset_globals
from gpubench.compile.source.sizes import Sizes
from gpubench.compile.source.tokens import Token
from gpubench.errors import Failure
from gpubench.findings.launcher import UnsetGlobals
from gpubench.model import Build, CType, Member

_ARCH = "sm_90"
# An integer of such a name chooses how to launch, and is no size of the problem.
KNOB = re.compile(r"(?i)(sqrt_)?(block_?size|(n|num_?)?threads(_?per_?block)?)")
_OUTPUT = re.compile(r"(?i)(d_)?(out\w*|\w*_out|dst|dest|result\w*|y|c)(_d)?")
_Built = TypeVar("_Built")


@dataclass(frozen=True)
class Use:
    """A parameter or a `__constant__` variable, and what the code seems to do with it."""

    name: str
    type: CType
    is_read: bool = True
    is_written: bool = False
    # False if the pointer goes where it cannot be followed, as into a library.
    is_plain: bool = True
    # As the file's host code has them: an array's count of elements, and a number's value.
    count: str | None = None
    value: float | None = None
    # What an array's integers stay below.
    limit: str | None = None


@dataclass(frozen=True)
class Found:
    kind: Literal["kernel", "launcher"]
    name: str
    # With its namespaces and any template arguments.
    expression: str
    # As the file has them, each on one line.
    declaration: str
    launches: list[str] = field(default_factory=list)
    # Empty if it does not compile.
    uses: list[Use] = field(default_factory=list)
    failure: Failure | None = None
    # The expressions for a kernel's grid, block and shared memory, from one of its launches.
    launch: dict[str, list[str]] = field(default_factory=dict)
    is_2d: bool = False
    has_dynamic_shared: bool = False
    unset: UnsetGlobals | None = None


class Survey:
    """Raises `Failure` if the file cannot be read."""

    def __init__(self, source: Path, options: tuple[str, ...] = ()) -> None:
        self._program = Program(Build(source, "", (), options))
        self._code = Code(self._program)
        self._sizes = Sizes(self._program, self._code)
        # The source and its local headers.
        self.paths = [file.path for file in self._program.files]

    def launchers(self) -> list[Found]:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            return list(threads.map(self._launcher, self._code.launchers()))

    def kernels(self) -> list[Found]:
        kernels = {d.qualified_name: d for d in self._program.kernels() if d.names}
        return [self._kernel(Function(declaration)) for declaration in kernels.values()]

    def _launcher(self, function: Function) -> Found:
        found, library = self._first_built("launcher", function, compile_library)
        taken = library.given_parameters if library else []
        unset = unset_globals(self._program, function.name)
        return replace(found, uses=list(self._uses(function, taken, set())), unset=unset)

    def _kernel(self, function: Function) -> Found:
        found, kernel = self._first_built("kernel", function, compile_kernel)
        text = " ".join(" ".join(file.text for file in self._program.files).split())
        launches = re.findall(rf"\b{function.name} ?(?:<[^;<]*>)? ?(<<<[^;]*?>>>)", text)
        is_2d = bool(re.search(r"\b(threadIdx|blockIdx) \. y\b", function.body))
        found = replace(found, launches=list(dict.fromkeys(launches))[:3], is_2d=is_2d)
        if kernel is None:
            return found
        uses = list(self._uses(function, kernel.parameters, _const_words(self._program)))
        shapes = (self._launch(call, kernel.parameters) for call in self._code.calls_of(found.name))
        launch, is_dynamic = (
            next(filter(None, shapes), {}),
            ".extern .shared" in kernel.ptx.read_text(),
        )
        return replace(
            found,
            uses=uses + [Use(variable.name, variable.type) for variable in kernel.constants],
            launch=launch if "shared" in launch or not is_dynamic else {},
            has_dynamic_shared=is_dynamic,
        )

    def _first_built(
        self,
        kind: Literal["kernel", "launcher"],
        function: Function,
        compile: Callable[[Build, str], _Built],
    ) -> tuple[Found, _Built | None]:
        declaration = function.declaration
        head = " ".join(self._program.head_text(declaration).split())
        for arguments in _template_arguments(declaration, self._code.calls_of(function.name)):
            found = Found(kind, function.name, declaration.qualified_name + arguments, head)
            try:
                return found, compile(replace(self._program.build, kernel=found.expression), _ARCH)
            except Failure as failure:
                found = replace(found, failure=failure)
        return found, None

    def _uses(
        self, function: Function, parameters: Sequence[Member], const_words: Set[str]
    ) -> Iterator[Use]:
        integers = _integers(parameters)
        for name, ctype in ((each.name, each.type) for each in parameters if each.name):
            if ctype.kind != "pointer":
                read = self._sizes.value if name in integers else self._sizes.real
                yield Use(name, ctype, value=read(function.name, name))
                continue
            access = self._code.access(function.name, name)
            is_plain = "unknown" not in access or "write" in access
            if not is_plain:
                # An array that is taken for updated in place still runs, whatever it truly is.
                guess = {"write"} if _OUTPUT.fullmatch(name) else {"read", "write"}
                access |= {"read"} if name in const_words else guess
            is_written = "write" in access
            is_read = "read" in access or not is_written
            count = self._sizes.allocated(function.name, name, integers)
            limit = self._sizes.limit(function.name, name, integers)
            yield Use(name, ctype, is_read, is_written, is_plain, count, limit=limit)

    def _launch(self, call: Call, parameters: Sequence[Member]) -> dict[str, list[str]]:
        known = {name: name for name in call.caller.parameters if KNOB.fullmatch(name)}
        known |= self._sizes.known_at(call, _integers(parameters))
        written = zip(("grid", "block", "shared"), call.launch, strict=False)
        launch = {key: self._sizes.dimensions(text, call, known) or [] for key, text in written}
        if launch.get("shared") == ["0"]:
            del launch["shared"]
        return launch if all(launch.values()) else {}


def _integers(parameters: Sequence[Member]) -> list[str]:
    return [each.name for each in parameters if re.fullmatch(r"u?int(32|64)", each.type.dtype)]


def _template_arguments(declaration: Declaration, calls: Sequence[Call]) -> list[str]:
    """Argument lists to try: as the file calls it, with those names filled in, then a guess."""
    if "template" not in declaration.head:
        return [""]
    items = split_list(_template_parameters(declaration.tokens))
    guesses = [
        "float" if item[0] in ("class", "typename") else "true" if "bool" in item else "16"
        for item in items
    ]
    lists = []
    for call in (call for call in calls if call.template):
        texts = call.template.replace(" :: ", "::").split(" , ")
        filled = (
            _filled(text, guess, call.before) for text, guess in zip(texts, guesses, strict=False)
        )
        lists += [", ".join(texts), ", ".join(filled)]
    lists.append(", ".join(guesses[: sum("=" not in item for item in items)]))
    return [f"<{arguments}>" for arguments in dict.fromkeys(lists)]


def _filled(argument: str, guess: str, code_before: str) -> str:
    """A template argument that holds outside the host function which makes the call."""
    if re.fullmatch(r"\d+|true|false|float|double|int", argument):
        return argument
    return [guess, *re.findall(rf"\b{re.escape(argument)} = (\d+) [,;]", code_before)][-1]


def _template_parameters(tokens: Sequence[Token]) -> Sequence[Token]:
    depth = 0
    for position, token in enumerate(tokens):
        depth += (token.text == "<") - (token.text == ">")
        if token.text == ">" and depth == 0:
            return tokens[2:position]
    return ()


def _const_words(program: Program) -> set[str]:
    """The words of the parameters that any of the kernels promises not to write through."""
    items = (item for kernel in program.kernels() for item in split_list(kernel.parameters))
    return {word for item in items if "const" in item[:2] and item[1:2] != ["*"] for word in item}
