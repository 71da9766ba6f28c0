"""Describes the launchers or kernels of a file that has no experiment yet, as a best guess."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Literal

from gpubench.compile.framework import Framework
from gpubench.compile.kernel import compile_kernel
from gpubench.compile.launcher import compile_libraries
from gpubench.compile.library import OPTIONAL_TENSOR, TENSOR, Library
from gpubench.compile.source.declarations import split_list
from gpubench.compile.source.program import Program, plain_name
from gpubench.compile.source.reading import Call, Code, Function
from gpubench.compile.source.sizes import SizeGuesser
from gpubench.compile.source.tensors import guess_tensor, tensor_launchers
from gpubench.compile.source.tokens import Token
from gpubench.errors import Failure
from gpubench.findings.launcher import UnsetGlobals
from gpubench.model import Build, CType, Kernel, Member

_ARCH = "sm_90"
# An integer of such a name chooses how to launch, and is no size of the problem.
KNOB = re.compile(r"(?i)(sqrt_)?(block_?size|(n|num_?)?threads(_?per_?block)?)")
_OUTPUT = re.compile(r"(?i)(d_)?(out\w*|\w*_out|dst|dest|result\w*|y|c|o)(_d)?")
_BLOCK_SIZE = re.compile(
    r"(?i)k?_?(block(_?(size|dim|threads))?|(n|num_?)?threads(_?per_?block)?|tpb)"
)
# By a tensor's rank, names for its sizes.
_AXES = {
    1: ("n",),
    2: ("rows", "cols"),
    3: ("batch", "rows", "cols"),
    4: ("batch", "heads", "rows", "cols"),
}


@dataclass(frozen=True)
class Use:
    """A parameter or a `__constant__` variable, and what the code seems to do with it."""

    name: str
    type: CType
    is_read: bool = True
    is_written: bool = False
    # False if the pointer goes where it cannot be followed, as into a library.
    is_certain: bool = True
    # As the file's host code has them: an array's count of elements, and a number's value.
    count: str | None = None
    value: float | None = None
    # What an array's integers stay below.
    limit: str | None = None


@dataclass(frozen=True)
class Candidate:
    """A kernel or launcher that could become a variant."""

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
    # The threads of a block, or of its side, if a template argument fixes them.
    block_size: int | None = None
    has_dynamic_shared: bool = False
    unset: UnsetGlobals | None = None


class Survey:
    """Raises `Failure` if a file cannot be read."""

    def __init__(self, build: Build, frameworks: Sequence[Framework] = ()) -> None:
        self._build, self._frameworks = build, frameworks
        self._files = [_SurveyedFile(unit) for unit in build.units()]
        # The sources, and then the user's own headers.
        sources = [file.program.files[0].path for file in self._files]
        everything = (each.path for file in self._files for each in file.program.files)
        self.paths = list(dict.fromkeys([*sources, *everything]))

    def launchers(self) -> list[Candidate]:
        """All are built together. A template gets further tries, with other arguments."""
        candidates = self._possible_launchers()
        found: dict[str, Candidate] = {}
        for attempt in range(max((len(each.expressions) for each in candidates), default=0)):
            builds = {
                replace(self._build, kernel=each.expressions[attempt]): each
                for each in candidates
                if attempt < len(each.expressions)
                and (each.name not in found or found[each.name].failure)
            }
            if builds:
                for build, result in compile_libraries([*builds], _ARCH, self._frameworks).items():
                    found[builds[build].name] = builds[build].described(build.kernel, result)
        return [found[each.name] for each in candidates]

    def kernels(self) -> list[Candidate]:
        return [kernel for file in self._files for kernel in file.kernels()]

    def _possible_launchers(self) -> list["_Launcher"]:
        headers = [header for file in self._files for header in file.program.other_headers()]
        if any(framework.is_used_by(headers) for framework in self._frameworks):
            names = [name for file in self._files for name in tensor_launchers(file.program)]
            if names:
                return [self._named(name) for name in dict.fromkeys(names)]
        return [
            _Launcher(function.name, file.expressions(function), file, function)
            for file in self._files
            for function in file.code.launchers()
        ]

    def _named(self, expression: str) -> "_Launcher":
        name = plain_name(expression)
        for file in self._files:
            if function := file.code.host_functions.get(name):
                return _Launcher(name, file.expressions(function), file, function)
        return _Launcher(name, [expression], self._files[0], None)


@dataclass(frozen=True)
class _Launcher:
    name: str
    # The ways to name it that are worth a try.
    expressions: list[str]
    file: "_SurveyedFile"
    # None if a macro makes it.
    function: Function | None

    def described(self, expression: str, built: Library | Failure) -> Candidate:
        head = self.file.head_of(self.function) if self.function else expression
        found = Candidate("launcher", self.name, expression, head)
        if isinstance(built, Failure):
            return replace(found, failure=built)
        parameters = built.given_parameters
        tensors = [each for each in parameters if each.type.spelling in (TENSOR, OPTIONAL_TENSOR)]
        uses = list(self._tensor_uses(tensors, built.returns_value))
        others = [each for each in parameters if each not in tensors]
        if self.function:
            uses += self.file.uses(self.function, others, set())
        else:
            uses += [Use(each.name, each.type) for each in others]
        return replace(found, uses=uses, unset=built.unset_globals)

    def _tensor_uses(self, tensors: Sequence[Member], returns_value: bool) -> Iterator[Use]:
        """All are given one shape, whose sizes become parameters of the experiment."""
        names = [each.name for each in tensors if each.type.spelling == TENSOR]
        if not names:
            return
        body = self.function.body if self.function else ""
        guesses = {name: guess_tensor(self.name, body, name) for name in names}
        axes = _AXES.get(max(guess.rank for guess in guesses.values()), _AXES[2])
        yield from (Use(axis, CType("int", "number", 4, "int32")) for axis in axes)
        if returns_value:
            outputs = ["result"]
            guesses["result"] = guesses[names[0]]
        else:
            outputs = list(filter(_OUTPUT.fullmatch, names))[-1:] or names[-1:]
        for name, guess in guesses.items():
            element = CType(guess.dtype, "number", 1, guess.dtype)
            is_written = name in outputs
            yield Use(
                name,
                CType("Tensor", "pointer", 8, element=element),
                is_read=not is_written or len(guesses) == 1,
                is_written=is_written,
                count=" * ".join(axes),
            )


class _SurveyedFile:
    """One source file, with its own headers."""

    def __init__(self, build: Build) -> None:
        self.program = Program(build)
        self.code = Code(self.program)
        self._sizes = SizeGuesser(self.program, self.code)

    def kernels(self) -> list[Candidate]:
        kernels = {d.qualified_name: d for d in self.program.kernels() if d.names}
        return [self._kernel(Function(declaration)) for declaration in kernels.values()]

    def head_of(self, function: Function) -> str:
        return " ".join(self.program.head_text(function.declaration).split())

    def expressions(self, function: Function) -> list[str]:
        """Its name, with each list of template arguments that is worth a try."""
        lists = _template_arguments(function, self.code.calls_of(function.name))
        return [function.declaration.qualified_name + arguments for arguments in lists]

    def _kernel(self, function: Function) -> Candidate:
        found, kernel = self._first_built(function)
        text = " ".join(" ".join(file.text for file in self.program.files).split())
        launches = re.findall(rf"\b{function.name} ?(?:<[^;<]*>)? ?(<<<[^;]*?>>>)", text)
        found = replace(
            found,
            launches=list(dict.fromkeys(launches))[:3],
            is_2d=_is_2d(function),
            block_size=_block_size(function, found.expression),
        )
        if kernel is None:
            return found
        uses = list(self.uses(function, kernel.parameters, _const_words(self.program)))
        shapes = (self._launch(call, kernel.parameters) for call in self.code.calls_of(found.name))
        launch = next(filter(None, shapes), {})
        is_dynamic = ".extern .shared" in kernel.ptx.read_text()
        return replace(
            found,
            uses=uses + [Use(variable.name, variable.type) for variable in kernel.constants],
            launch=launch if "shared" in launch or not is_dynamic else {},
            has_dynamic_shared=is_dynamic,
        )

    def _first_built(self, function: Function) -> tuple[Candidate, Kernel | None]:
        for expression in self.expressions(function):
            found = Candidate("kernel", function.name, expression, self.head_of(function))
            try:
                return found, compile_kernel(replace(self.program.build, kernel=expression), _ARCH)
            except Failure as failure:
                found = replace(found, failure=failure)
        return found, None

    def uses(
        self, function: Function, parameters: Sequence[Member], const_words: Set[str]
    ) -> Iterator[Use]:
        integers = _integers(parameters)
        for name, ctype in ((each.name, each.type) for each in parameters if each.name):
            if ctype.kind != "pointer":
                read = self._sizes.integer_value if name in integers else self._sizes.float_value
                yield Use(name, ctype, value=read(function.name, name))
                continue
            access = self.code.access(function, name)
            is_certain = "unknown" not in access or "write" in access
            if not is_certain:
                # An array that is taken for updated in place still runs, whatever it truly is.
                guess = {"write"} if _OUTPUT.fullmatch(name) else {"read", "write"}
                access |= {"read"} if name in const_words else guess
            is_written = "write" in access
            is_read = "read" in access or not is_written
            count = self._sizes.allocated_count(function.name, name, integers)
            limit = self._sizes.index_limit(function.name, name, integers)
            yield Use(name, ctype, is_read, is_written, is_certain, count, limit=limit)

    def _launch(self, call: Call, parameters: Sequence[Member]) -> dict[str, list[str]]:
        """A `<<<...>>>` as an experiment's `launch`. Empty if it cannot be translated."""
        known = {name: name for name in call.caller.parameters if KNOB.fullmatch(name)}
        known |= self._sizes.known_at(call, _integers(parameters))
        written = zip(("grid", "block", "shared"), call.launch, strict=False)
        launch = {key: self._sizes.dimensions(text, call, known) or [] for key, text in written}
        if launch.get("shared") == ["0"]:
            del launch["shared"]
        return launch if all(launch.values()) else {}


def _integers(parameters: Sequence[Member]) -> list[str]:
    return [each.name for each in parameters if re.fullmatch(r"u?int(32|64)", each.type.dtype)]


def _template_arguments(function: Function, calls: Sequence[Call]) -> list[str]:
    """Argument lists to try: as the file calls it, with those names filled in, then a guess."""
    if "template" not in function.declaration.head:
        return [""]
    items = split_list(_template_parameters(function.declaration.tokens))
    guesses = [_guessed_argument(item, function) for item in items]
    lists = []
    for call in (call for call in calls if call.template):
        texts = call.template.replace(" :: ", "::").split(" , ")
        pairs = zip(texts, guesses, strict=False)
        lists += [texts, [_filled(text, guess, call.before) for text, guess in pairs]]
    lists.append(guesses[: sum("=" not in item for item in items)])
    known = [f"<{', '.join(arguments)}>" for arguments in lists if all(arguments)]
    # With no arguments at all, the compiler's error asks the user for them.
    return list(dict.fromkeys(known if all(lists[-1]) else [*known, ""]))


def _guessed_argument(parameter: Sequence[str], function: Function) -> str:
    """Empty for a class whose members the function uses: only the user knows one that fits."""
    name = _declared_name(parameter)
    if parameter[0] in ("class", "typename"):
        code = " ".join(token.text for token in function.declaration.tokens)
        return "" if re.search(rf"\b{name} (::|\{{ \}} \(|\( \) \()", code) else "float"
    if "bool" in parameter:
        return "true"
    return "256" if _BLOCK_SIZE.fullmatch(name) and not _is_2d(function) else "16"


def _declared_name(parameter: Sequence[str]) -> str:
    return " ".join(parameter).partition(" = ")[0].rpartition(" ")[2]


def _block_size(function: Function, expression: str) -> int | None:
    """The template argument that says how many threads a block has, if there is one."""
    if "template" not in function.declaration.head:
        return None
    names = map(_declared_name, split_list(_template_parameters(function.declaration.tokens)))
    arguments = expression.partition("<")[2].removesuffix(">").split(", ")
    for name, argument in zip(names, arguments, strict=False):
        if _BLOCK_SIZE.fullmatch(name) and argument.isdecimal():
            return int(argument)
    return None


def _is_2d(kernel: Function) -> bool:
    return bool(re.search(r"\b(threadIdx|blockIdx) \. y\b", kernel.body))


def _filled(argument: str, guess: str, code_before: str) -> str:
    """A call's template argument as a literal, since local names mean nothing elsewhere."""
    if re.fullmatch(r"\d+|true|false|float|double|int", argument):
        return argument
    return [guess, *re.findall(rf"\b{re.escape(argument)} = (\d+) [,;]", code_before)][-1]


def _template_parameters(tokens: Sequence[Token]) -> Sequence[Token]:
    """What stands between the brackets of `template <...>`."""
    depth = 0
    for position, token in enumerate(tokens):
        if token.text == "<":
            depth += 1
        elif token.text == ">":
            depth -= 1
            if depth == 0:
                return tokens[2:position]
    return ()


def _const_words(program: Program) -> set[str]:
    """The words of the parameters that any of the kernels promises not to write through."""
    items = (item for kernel in program.kernels() for item in split_list(kernel.parameters))
    return {word for item in items if "const" in item[:2] and item[1:2] != ["*"] for word in item}
