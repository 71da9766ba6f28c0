"""The code that follows a user's file and calls its launchers, and what errors in it mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpubench.compile.compiler_log import LoggedError
from gpubench.compile.nvcc_unit import ENTRY_FILE, UnitRejected
from gpubench.compile.source.program import Sources, kernel_names, launcher_names, plain_name
from gpubench.compile.source.set_up import SETUP
from gpubench.errors import Failure, suggest
from gpubench.findings import building
from gpubench.findings.finding import Finding
from gpubench.model import Status

_HERE = Path(__file__).parent
BEFORE_SOURCE = (_HERE / "launcher_entry.h").read_text()
CUBLAS_WRAPPERS = (_HERE / "launcher_cublas.h").read_text()
_OWNS_MEMORY = "a parameter owns memory"
# Errors are told apart by the file that `#line` names.
_ENTRY = """\
#line 1 "{file}"
extern "C" {{ auto {pointer} = &{name}; }}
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


def entry_code(launchers: Mapping[int, str]) -> str:
    """`launchers` has their names, by number."""
    return "".join(
        _ENTRY.format(
            file=f"{ENTRY_FILE}_{number}",
            pointer=pointer_symbol(number),
            function=entry_symbol(number),
            name=name,
            owns_memory=_OWNS_MEMORY,
        )
        for number, name in launchers.items()
    )


def failures_by_launcher(
    rejected: UnitRejected, launchers: Mapping[int, str], units: Sequence[Sources]
) -> dict[int, Failure]:
    """The failure of each launcher that errors lead back to. Empty if the file is at fault."""
    errors: dict[int, list[LoggedError]] = {}
    for error in rejected.errors:
        if (number := _launcher_behind(error)) is not None:
            errors.setdefault(number, []).append(error)
        elif not errors:
            return {}
    failures = {}
    for number, own in errors.items():
        if own[0].file.startswith(ENTRY_FILE):
            finding = _bad_name(launchers[number], own[0].text, rejected.unit.sources, units)
            failures[number] = Failure(Status.COMPILE_ERROR, finding)
        else:
            failures[number] = rejected.failure(own)
    return failures


def kernel_named_as_launcher(name: str, sources: Sources) -> Failure | None:
    """A host function may have the name of a kernel too."""
    build, plain = replace(sources.build, kernel=""), plain_name(name)
    if plain in kernel_names(build) and plain not in map(plain_name, launcher_names(build)):
        return Failure(Status.COMPILE_ERROR, building.NotALauncher(sources.name, name))
    return None


def _launcher_behind(error: LoggedError) -> int | None:
    for file in (error.file, *(file for file, _ in error.instantiated_at)):
        if found := re.fullmatch(rf"{ENTRY_FILE}_(\d+)", file):
            return int(found[1])
    return None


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
