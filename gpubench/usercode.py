"""Loads and calls an experiment's Python files, and words their exceptions."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from gpubench import pinning
from gpubench.errors import InputError, suggest
from gpubench.model import Value
from gpubench.working_copy import TREE, WorkingCopy, pin

Functions = dict[str, Callable[..., Any]]

# The import system belongs to the whole process.
_IMPORTING = RLock()


@contextmanager
def imported(*paths: Path) -> Iterator[Functions]:
    """The functions of these files, by name. Of two with one name, the first file's counts.

    Each file can import its neighbours until the block ends. They are forgotten afterwards,
    because the next experiment may use the same file names.
    """
    with _IMPORTING, ExitStack() as undo:
        modules_before = dict(sys.modules)
        undo.enter_context(_as_for_a_script())
        functions: Functions = {}
        for path in reversed(paths):
            undo.enter_context(_searching_beside(path))
            undo.callback(_forget_modules, path, modules_before)
            module = sys.modules[path.stem] = ModuleType(path.stem)
            execute(path, module)
            functions |= functions_of(module)
            if path != paths[0]:
                _forget_modules(path, modules_before)
        yield functions


def case_functions(folders: Iterable[Path]) -> AbstractContextManager[Mapping[str, Any]]:
    return imported(*(file for folder in folders if (file := folder / "case.py").is_file()))


def execute(path: Path, module: ModuleType) -> None:
    """Runs a file as the body of `module`. Raises `InputError` for whatever it raises."""
    module.__file__ = str(path)
    pin(path)
    source = path.read_bytes()
    # Python's own message for this names no file.
    if b"\0" in source:
        raise InputError(f"{path} has null bytes, as UTF-16 text does. Save it as UTF-8.")
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(describe(error, path.parent)) from None


def functions_of(module: ModuleType) -> Functions:
    return {name: value for name, value in vars(module).items() if callable(value)}


@contextmanager
def _as_for_a_script() -> Iterator[None]:
    """Hides our command line, which the file might parse, and leaves no __pycache__ beside it."""
    before = sys.argv, sys.dont_write_bytecode
    sys.argv, sys.dont_write_bytecode = sys.argv[:1], True
    try:
        yield
    finally:
        sys.argv, sys.dont_write_bytecode = before


@contextmanager
def _searching_beside(path: Path) -> Iterator[None]:
    """Lets a file import its neighbours. In a working copy, what it reads is pinned."""
    entries_before = list(sys.path)
    sys.path.insert(0, str(path.parent))
    try:
        with ExitStack() as stack:
            if copy := WorkingCopy.around(path):
                stack.enter_context(pinning.watching(copy))
            yield
    finally:
        sys.path.remove(str(path.parent))
        # The file may have added folders of the working copy, which will soon be deleted.
        sys.path[:] = [entry for entry in sys.path if entry in entries_before or TREE not in entry]


def _forget_modules(path: Path, modules_before: Mapping[str, ModuleType]) -> None:
    """Drops the user's own modules that `path` has imported."""
    new_names = sys.modules.keys() - modules_before.keys()
    for name in [name for name in new_names if _is_own_module(name, path.parent)]:
        del sys.modules[name]
    if path.stem in modules_before:
        sys.modules[path.stem] = modules_before[path.stem]


def _is_own_module(name: str, folder: Path) -> bool:
    """Whether a loaded module lies beside the file that imported it, or in a working copy."""
    attributes = getattr(sys.modules[name], "__dict__", {})
    # A package without __init__.py has only its folders.
    places = [attributes["__file__"]] if attributes.get("__file__") else []
    if not places and getattr(attributes.get("__spec__"), "submodule_search_locations", None):
        places = list(attributes["__path__"])
    top = name.partition(".")[0]
    return any(
        TREE in place.parts or place == folder / f"{top}.py" or place.is_relative_to(folder / top)
        for place in map(Path, places)
    )


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A function's signature, or that of a PyTorch module's `forward`.

    A built-in that has none is taken to accept anything.
    """
    # What `torch.compile` has wrapped.
    function = getattr(function, "_orig_mod", function)
    try:
        return inspect.signature(getattr(function, "forward", function))
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters by name, without *args and **kwargs."""
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = signature_of(function).parameters
    return {
        name: parameter for name, parameter in parameters.items() if parameter.kind not in variadic
    }


def asks_for(function: Callable[..., Any]) -> dict[str, bool]:
    """The names of a function's parameters, and whether each must be given."""
    parameters = parameters_of(function)
    return {name: parameter.default is parameter.empty for name, parameter in parameters.items()}


def taken_by(function: Callable[..., Any], offer: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the offered values that a function names. Refuses a name that is not on offer."""
    wanted, who = asks_for(function), _name_of(function)
    for name, required in wanted.items():
        if required and name not in offer:
            raise InputError(f"{who}() asks for '{name}', which is unknown. {suggest(name, offer)}")
    return {name: offer[name] for name in wanted if name in offer}


def call_by_name(function: Callable[..., Any], offer: Mapping[str, Any]) -> Any:
    """Calls `function` with just the values that it asks for."""
    given, who = taken_by(function, offer), _name_of(function)
    try:
        return function(**given)
    except (KeyError, TypeError) as error:
        # The usual causes are an empty **kwargs, and a size such as 4M, which is text.
        shown = [f"{n}={value!r}" if isinstance(value, Value) else n for n, value in given.items()]
        error.add_note(f"{who}() is given just what it names: {', '.join(shown) or 'nothing'}.")
        raise


def _name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "a function")


def describe(error: BaseException, *folders: Path) -> str:
    """The exception, with the last line of the user's own code that led to it.

    That code lies in the folders or in a working copy. Without folders, it is all but libraries.
    """
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        place = f"{error.filename}:{error.lineno}"
        return f"{place}: SyntaxError: {error.msg}\n    {(error.text or '').strip()}"
    summary = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if name := _users_file_name(Path(frame.filename), folders):
            summary = f"{name}:{frame.lineno}: {summary}\n    {frame.line}"
            break
    return "\n".join([summary, *getattr(error, "__notes__", ())])


def _users_file_name(file: Path, folders: Sequence[Path]) -> str | None:
    """The file's name for a message, or None if it is not the user's own."""
    for folder in folders:
        if file.is_relative_to(folder):
            name = file.relative_to(folder)
            return None if "site-packages" in name.parts else str(name)
    # Python's own frozen modules have names such as <frozen importlib._bootstrap>.
    if pinning.is_installed(file) or file.name.startswith("<frozen"):
        return None
    return file.name if TREE in file.parts or not folders else None
