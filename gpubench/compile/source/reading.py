"""Guesses what a file's functions do: whom they call, with what, and which arrays they write.

Code is read as its tokens with a space between each two, so `<<<` is `<< <`.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property

from gpubench.compile.source.declarations import Declaration, split_list
from gpubench.compile.source.program import Program

# `[i]`, `[a[i]]` or `[i].x`
_INDEX = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\](?: \. \w+)?"
# The groups are the name, the template arguments, and what stands between `<<<` and `>>>`.
_CALL = re.compile(r"\b(\w+) (?:< ([^;<]*?) > )?(?:<< < ([^;]*?) > > > )?\(")
_LIBRARY_CALL = re.compile(r"<< <|\bcudaLaunch\w+|\bcublas\w+ \(|\b(thrust|cub|cutlass) :: ")
# A pointer or an array, but not a string or a pointer to pointers.
_ARRAY_PARAMETER = re.compile(r"(?<!char )(?<!\* )[*\[](?! \*)")
# How many calls deep the reading goes.
_DEPTH = 5


@dataclass(frozen=True)
class Call:
    caller: "Function"
    name: str
    template: str
    # What stands between `<<<` and `>>>`.
    launch: list[str]
    arguments: list[str]
    # The caller's code up to here.
    before: str

    def by_parameter(self, callee: "Function") -> dict[str, str]:
        """The arguments, by the names that the callee gives them."""
        return dict(zip(callee.parameters, self.arguments, strict=False))


@dataclass(frozen=True, eq=False)
class Function:
    declaration: Declaration

    @property
    def name(self) -> str:
        return min(self.declaration.names)

    @cached_property
    def body(self) -> str:
        return " ".join(token.text for token in self.declaration.body or ())

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The declaration of each parameter, by its name."""
        items = (
            " ".join(tokens).partition(" = ")[0]
            for tokens in split_list(self.declaration.parameters)
        )
        return {item.partition(" [")[0].rpartition(" ")[2]: item for item in items}

    @cached_property
    def defaults(self) -> dict[str, str]:
        """The default value of each parameter that has one."""
        items = (
            " ".join(tokens).partition(" = ") for tokens in split_list(self.declaration.parameters)
        )
        return {head.rpartition(" ")[2]: value for head, _, value in items if value}

    @property
    def callees(self) -> set[str]:
        return {call.name for call in self.calls}

    @cached_property
    def calls(self) -> list[Call]:
        return [
            Call(
                self,
                found[1],
                found[2] or "",
                items_of(found[3] or ""),
                items_of(self.body[found.end() :]),
                self.body[: found.start()],
            )
            for found in _CALL.finditer(self.body)
        ]


class Code:
    """The functions of one file, by name."""

    def __init__(self, program: Program) -> None:
        self.functions = {each.name: each for each in map(Function, program.functions())}
        # A kernel may have the name of the function that launches it.
        self.host_functions = {each.name: each for each in map(Function, program.host_functions())}
        self._on_host = list(self.host_functions.values())
        kernels = (Function(each) for each in program.kernels() if each.names)
        self._kernels = {kernel.name: kernel for kernel in kernels}
        self.functions |= self.host_functions

    def callee_of(self, call: Call) -> Function | None:
        if call.launch and call.name in self._kernels:
            return self._kernels[call.name]
        return self.functions.get(call.name)

    def calls_of(self, name: str) -> list[Call]:
        return [call for each in self._on_host for call in each.calls if call.name == name]

    def launchers(self) -> list[Function]:
        """The host functions that take arrays on the device and launch work on them."""
        launching = {each.name for each in self._on_host if _LIBRARY_CALL.search(each.body)}
        for _ in range(_DEPTH):
            launching |= {each.name for each in self._on_host if launching & each.callees}
        found = {
            each.name: each
            for each in self._on_host
            if each.name in launching - {"main"} and _takes_device_arrays(each)
        }
        return [each for each in found.values() if not _only_dispatches(each, found.keys())]

    def access(self, own: Function, name: str, depth: int = _DEPTH) -> set[str]:
        """What the function does through that pointer: any of `read`, `write` and `unknown`."""
        if not depth or not name.isidentifier():
            return {"unknown"}
        if re.match(r"[^*\[]*\bconst\b", own.parameters.get(name, "")):
            return {"read"}
        found: set[str] = set()
        body, pointer = _with_plain_accesses(own.body, name)
        # Each mention that is understood is taken off this count.
        mentions = len(re.findall(pointer, body))
        for operator in re.findall(rf"(?<!& ){pointer} {_INDEX} (?=(= |[-+*/|&^] = |))", body):
            if operator:
                found.add("write")
            if operator != "= ":
                found.add("read")
            mentions -= 1
        for call in own.calls:
            for position, argument in enumerate(call.arguments):
                if re.match(rf"(?:& |\( [^()]*\* \) ){pointer}|{pointer}(?! \[)", argument):
                    found |= self._passed(call, position, depth - 1)
                    mentions -= 1
        return found | {"unknown"} if mentions > 0 else found

    def _passed(self, call: Call, position: int, depth: int) -> set[str]:
        """As `access`, for a pointer that is the call's argument at that position."""
        callee = call.name
        if re.match(r"_*(ld|load)", callee):
            return {"read"}
        if position == 0 and re.match(r"_*(st[a-z]{2}$|store)|cudaMemset|atomic", callee):
            return {"read", "write"} if callee.startswith("atomic") else {"write"}
        function = self.callee_of(call)
        if function is None or position >= len(function.parameters):
            return {"unknown"}
        return self.access(function, list(function.parameters)[position], depth)


def _takes_device_arrays(function: Function) -> bool:
    # One that copies its arrays in takes them on the host.
    if "cudaMemcpyHostToDevice" in function.body:
        return False
    return any(map(_ARRAY_PARAMETER.search, function.parameters.values()))


def _only_dispatches(function: Function, launchers: Set[str]) -> bool:
    """Whether it chooses among other launchers, as `run_kernel(int number, ...)` does."""
    callees = {call.name for call in function.calls if not call.launch} - {function.name}
    count = len(callees & launchers)
    if count > 1:
        return bool(re.search(r"\b(switch|else)\b", function.body))
    switched_on = re.findall(r"\bswitch \( (\w+) \)", function.body)
    return count == 1 and any(name in function.parameters for name in switched_on)


def _with_plain_accesses(body: str, name: str) -> tuple[str, str]:
    """Rewrites a body so that uses of a pointer read `p [ i ]`.

    Also returns a pattern for the pointer, and for the pointers that are made from it.
    """
    names = {name}
    # Remove `float* q = p` and `p += step`. Twice, for a pointer that is made from `q`.
    for _ in range(2):
        any_name = "|".join(names)
        copy = rf"\* (?:\w+ )*(\w+) = (?:& |\( [^()]*\* \) )?(?:{any_name})\b"
        names |= set(re.findall(copy, body))
        body = re.sub(rf"{copy}|(?<!\* )\b(?:{any_name}) \+ =", "", body)
    pointer = rf"(?<!\. )\b(?:{'|'.join(names)})\b"
    # `*p = ` and `*(p + i) = ` become `p[0] = `.
    store = rf"(?:^|(?<=[;{{}})] ))\* (?:({pointer})|\( ({pointer}) \+ [^;=]* \)) (?=\S? ?= )"
    return re.sub(store, r"\1\2 [ 0 ] ", body), pointer


def items_of(text: str) -> list[str]:
    """The items of a list, up to the bracket or the semicolon that ends it."""
    items: list[list[str]] = [[]]
    for token, depth in nested(iter(text.split(" "))):
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return [joined for item in items if (joined := " ".join(item).strip())]


def nested(tokens: Iterator[str]) -> Iterator[tuple[str, int]]:
    """Each token with its depth in brackets, up to where the list ends."""
    depth = 0
    for token in tokens:
        if token.endswith(("(", "[", "{")):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth < 0 or (token == ";" and not depth):
            return
        yield token, depth
