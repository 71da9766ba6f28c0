"""The code that follows a user's file and calls its launchers, and what errors in it mean."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from gpubench.compile.nvcc_unit import ENTRY_FILE, UnitRejected
from gpubench.compile.source.declarations import split_list
from gpubench.compile.source.program import (
    Program,
    Sources,
    launcher_names,
    plain_name,
)
from gpubench.compile.source.set_up import SETUP
from gpubench.errors import Failure, suggest
from gpubench.findings import building
from gpubench.findings.finding import Finding
from gpubench.model import Status

_HERE = Path(__file__).parent
BEFORE_SOURCE = (_HERE / "launcher_entry.h").read_text()
CUBLAS_WRAPPERS = (_HERE / "launcher_cublas.h").read_text()
_OWNS_MEMORY = "a parameter owns memory"
_NOT_PART_OF_A_TYPE = {"static", "inline", "extern", '"C"', "__host__", "__forceinline__"}
# Errors are told apart by the file that `#line` names.
_ENTRY = """\
#line 1 "{file}"
{type_definition}extern "C" {{ {type} {pointer} = &{name}; }}
static_assert(gpubench_entry::gpubench_can_call(decltype({pointer})()), "{owns_memory}");
extern "C" int {function}(const char* const* gpubench_values) {{
  return gpubench_entry::gpubench_apply({pointer}, gpubench_values);
}}
"""
SET_UP_CODE = f"""\
extern "C" void gpubench_set_up() {{
#ifdef {SETUP}
// "Expression has no effect", as when a function's name lacks its brackets.
#pragma nv_diag_error 174
#line 1 "{SETUP}"
  {SETUP};
#line 1 "{ENTRY_FILE}"
#pragma nv_diag_default 174
#endif
}}
"""


def pointer_symbol(number: int) -> str:
    """The variable that points to the launcher of that number."""
    return f"gpubench_launcher_{number}"


def entry_symbol(number: int) -> str:
    """The function that calls it on packed values."""
    return f"gpubench_call_{number}"


def entry_code(launchers: Mapping[int, str], program: Program | None) -> str:
    """`launchers` has their names, by number. `program` is None if the file cannot be read."""
    code = ""
    for number, name in launchers.items():
        type_definition, pointer_type = _pointer_type(name, number, program)
        code += _ENTRY.format(
            file=f"{ENTRY_FILE}_{number}",
            type_definition=type_definition,
            type=pointer_type,
            pointer=pointer_symbol(number),
            function=entry_symbol(number),
            name=name,
            owns_memory=_OWNS_MEMORY,
        )
    return code


def _pointer_type(launcher: str, number: int, program: Program | None) -> tuple[str, str]:
    """Code that defines the type of a pointer to the launcher, and that type's name.

    The type is spelt out only where a kernel has the same name, since it then has to choose.
    """
    name = plain_name(launcher)
    if not program or "<" in launcher or not any(name in k.names for k in program.kernels()):
        return "", "auto"
    functions = [each for each in program.host_functions() if name in each.names]
    if len(functions) != 1 or "template" in functions[0].head:
        return "", "auto"
    function, alias = functions[0], f"gpubench_type_{number}"
    before_name = takewhile(lambda word: word != name, (token.text for token in function.tokens))
    result = " ".join(word for word in before_name if word not in _NOT_PART_OF_A_TYPE)
    parameters = (" ".join(item).partition(" = ")[0] for item in split_list(function.parameters))
    definition = f"using {alias} = {result} (*)({', '.join(parameters)});"
    for namespace in reversed(function.scope):
        definition = f"namespace {namespace} {{ {definition} }}"
    return f"{definition}\n", "::".join([*filter(None, function.scope), alias])


def refused_names(
    rejected: UnitRejected, launchers: Mapping[int, str], units: Sequence[Sources]
) -> dict[int, Failure]:
    """The failure of each launcher whose name the compiler has refused."""
    failures: dict[int, Failure] = {}
    for error in rejected.errors:
        entry = re.fullmatch(rf"{ENTRY_FILE}_(\d+)", error.file)
        if not entry:
            # After an error in the source, the names may fail for that reason alone.
            break
        if (number := int(entry[1])) not in failures:
            finding = _bad_name(launchers[number], error.text, rejected.unit.sources, units)
            failures[number] = Failure(Status.COMPILE_ERROR, finding)
    return failures


def is_a_kernel(name: str, program: Program) -> bool:
    """Whether only a kernel has the name that was given as a launcher's."""
    plain = plain_name(name)
    if any(plain in function.names for function in program.host_functions()):
        return False
    return any(plain in kernel.names for kernel in program.kernels())


def _bad_name(asked: str, reason: str, home: Sources, units: Sequence[Sources]) -> Finding:
    name = plain_name(asked)
    if _OWNS_MEMORY in reason:
        return building.ParameterOwnsMemory(home.name, asked)
    is_unknown = re.search("undefined|has no member|not declared|not a member", reason)
    if is_unknown and re.search(rf"""["']{name}["']""", reason):
        offer = {found for sources in units for found in launcher_names(sources.build)}
        if asked.partition("<")[0].strip() in offer:
            return building.LeftOutByIf(home.name, name)
        return building.NoSuchFunction(home.name, "function", asked, suggest(asked, offer))
    if "auto" in reason and home.mentions(rf"\btemplate < [^{{;]*\b{name} \("):
        return building.NeedsTemplateArguments(home.name, "launcher", name)
    if "auto" in reason:
        return building.Overloaded(home.name, name)
    return building.UnusableName(home.name, asked, reason)
