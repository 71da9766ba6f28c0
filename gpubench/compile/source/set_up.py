"""Finds the globals that a launcher needs and that only `main`, which never runs, would set."""

import re

from gpubench.compile.source.program import Program
from gpubench.compile.source.reading import Function
from gpubench.findings.launcher import UnsetGlobals

# The define that holds code to run before a launcher's first call.
SETUP = "GPUBENCH_SETUP"


def unset_globals(program: Program, launcher: str) -> UnsetGlobals | None:
    """The globals that the launcher reads, and that only functions it never calls assign."""
    functions = [Function(each) for each in program.host_functions()]
    reached = _reached(functions, launcher)
    # For each such global, the functions that assign it.
    setters: dict[str, set[str]] = {}
    for declaration in program.host_variables():
        is_handle = bool({"cublasHandle_t", "cublasLtHandle_t"} & set(declaration.head))
        for name in sorted(declaration.names):
            # A null handle gets made, so all that it lacks is its modes.
            sets = rf"(?<!\. )(?<!- > )\b{name} = (?!=)|[(,)] & {name}\b"
            sets = rf"\bcublasSet\w+Mode \( {name}\b" if is_handle else sets
            users = [each for each in functions if _uses_global(each, name)]
            found = {each.name for each in users if re.search(sets, each.body)}
            if found and not found & reached and any(each.name in reached for each in users):
                setters[f"the modes of {name}" if is_handle else name] = found
    if not setters:
        return None
    # One that main does not call may choose otherwise than main does, such as TF32.
    names = {each.name for each in functions}
    allowed = _reached(functions, "main") - {"main"} if "main" in names else names
    candidates = (
        each.declaration.qualified_name
        for each in functions
        if each.name in allowed and not each.parameters
        if all(found & _reached(functions, each.name) for found in setters.values())
        # One that goes on to call the launcher is a test.
        if launcher not in _reached(functions, each.name)
    )
    return UnsetGlobals(tuple(setters), next(candidates, None))


def _reached(functions: list[Function], start: str) -> set[str]:
    """The names of `start` and of all that it calls, directly or not."""
    found: set[str] = set()
    new = {start}
    while new:
        found |= new
        new = {call.name for each in functions if each.name in new for call in each.calls} - found
    return found


def _uses_global(function: Function, name: str) -> bool:
    """Whether it mentions the name, and has no parameter or local variable of that name."""
    if name in function.parameters or name not in function.body:
        return False
    local = rf"(?:^|[;{{}}] |for \( )(?!return|else)(?:\w+ )+(?:\* )*{name} [=;,]"
    mention = rf"(?<!\. )(?<!- > )\b{name}\b"
    return bool(re.search(mention, function.body)) and not re.search(local, function.body)
