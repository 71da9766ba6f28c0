"""Imports a revision's Python beside the working tree's, whose modules have the same names.

The revision's modules go into a package of ours, such as `gpubench_revision_0.kernels`, and have an
`__import__` of their own that looks there. So an import inside a function finds the right version
too, a call costs nothing extra, and `torch.compile`, which finds a module by its name, sees two.
"""

import builtins
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from functools import partial
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from gpubench import usercode
from gpubench.devices.pytorch.operators import registers_operator
from gpubench.errors import InputError
from gpubench.pinning import is_installed
from gpubench.revisions.draws import RandomStates
from gpubench.working_copy import TREE, WorkingCopy, normalized, original, pin

_LOADERS = (ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"])


class RevisionImportError(InputError):
    """The revision's case.py cannot be imported."""


@contextmanager
def functions_of_both(
    new_folders: Sequence[Path], old_folders: Sequence[Path]
) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
    """The functions of case.py in the working tree's folders, and in a revision's."""
    random_states = RandomStates()
    with usercode.case_functions(new_folders) as new, ExitStack() as stack:
        old: usercode.Functions = {}
        with random_states.replayed():
            # In the order of `case_functions`, so that both draw the same numbers.
            for number, folder in enumerate(reversed(old_folders)):
                if (folder / "case.py").is_file():
                    importer = _Importer(folder, f"gpubench_revision_{number}")
                    stack.enter_context(importer.installed())
                    old |= usercode.functions_of(importer.import_case())
        yield new, old


class _Importer:
    """Finds and runs the modules of one case.py."""

    def __init__(self, folder: Path, package: str) -> None:
        copy = WorkingCopy.around(folder)
        assert copy
        self._folder, self._package, self._copy = folder, package, copy
        # The folder of each top-level module that is the revision's. None if it lacks that one.
        self._roots: dict[str, Path | None] = {"case": folder, **copy.modules()}
        # The top-level modules that both versions share, such as NumPy.
        self._shared = {"__main__", package}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=partial(getattr, importlib), import_module=self._import_module
        )

    @contextmanager
    def installed(self) -> Iterator[None]:
        spec = ModuleSpec(self._package, None, is_package=True)
        sys.modules[self._package] = module_from_spec(spec)
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._hide_from_python)
        try:
            yield
        finally:
            sys.path_hooks.remove(self._hide_from_python)
            sys.meta_path.remove(self)
            for name in list(sys.modules):
                if name.partition(".")[0] == self._package:
                    del sys.modules[name]

    def import_case(self) -> ModuleType:
        # A relative path that it opens as it is imported must lead to the revision's file.
        directory = self._copy.working_directory()
        try:
            with chdir(directory) if directory and directory.is_dir() else nullcontext():
                return self._import_module("case")
        except (Exception, SystemExit) as error:
            cause = usercode.describe(error).replace(f"{self._package}.", "")
            raise RevisionImportError(cause) from None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, own_name = name.partition(".")
        if package != self._package:
            return None
        root = self._roots.get(own_name)
        for folder in [str(root)] if root else path or []:
            spec = FileFinder(folder, *_LOADERS).find_spec(name)
            if spec and isinstance(spec.loader, ExtensionFileLoader):
                raise ImportError(
                    f"{own_name} is a built extension, and only one build of it can be loaded"
                )
            if spec and spec.origin:
                spec.loader = _RevisionLoader(name, spec.origin, self._builtins)
            if spec:
                return spec
        raise ModuleNotFoundError(f"No module named '{own_name}'", name=name)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._is_own(top):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        full_name = importlib.util.resolve_name(name, package)
        if self._is_own(full_name.partition(".")[0]):
            full_name = f"{self._package}.{full_name}"
        return importlib.import_module(full_name)

    def _is_own(self, top: str) -> bool:
        """Whether a top-level module is the user's, so that each version has its own."""
        if top in self._roots or top in self._shared:
            return top in self._roots
        spec = _found_by_python(top)
        root_now = self._users_root(spec)
        exists_elsewhere = spec is not None and spec.origin is not None and root_now is None
        if exists_elsewhere and top in sys.modules:
            self._shared.add(top)
            return False
        root = self._root_in_revision(top, root_now, may_lack_init=not exists_elsewhere)
        if root is None and root_now is None:
            return False
        self._roots[top] = root
        if root:
            self._copy.add_module(top, root)
        return True

    def _users_root(self, spec: ModuleSpec | None) -> Path | None:
        """The folder in which Python has found a module, if that module is the user's."""
        if spec is None or not spec.has_location or not spec.origin:
            return None
        file, repository = Path(spec.origin), self._copy.repository
        is_in_repository = repository is not None and file.is_relative_to(repository)
        if is_installed(file) or not (TREE in file.parts or is_in_repository):
            return None
        return file.parents[1] if spec.submodule_search_locations else file.parent

    def _root_in_revision(
        self, top: str, root_now: Path | None, may_lack_init: bool
    ) -> Path | None:
        """Searches beside case.py, along `sys.path`, and where the working tree has the module."""
        folders = [self._folder]
        for entry in [*map(Path, sys.path), *filter(None, [root_now])]:
            folder, repository = original(normalized(entry)), self._copy.repository
            is_in_repository = repository is not None and folder.is_relative_to(repository)
            if normalized(entry).is_relative_to(self._copy.tree) or is_in_repository:
                folders.append(self._copy.path_of(folder))
        found = {
            folder: spec
            for folder in folders
            if not is_installed(folder / top)
            and (spec := FileFinder(str(folder), *_LOADERS).find_spec(top))
        }
        # As in Python, a folder without __init__.py is the last resort.
        roots = [folder for folder, spec in found.items() if spec.origin]
        if may_lack_init:
            roots += found
        return roots[0] if roots else None

    def _hide_from_python(self, entry: str) -> Any:
        """A path hook. The working tree's code must not search what the revision's has added."""
        if entry in sys.path and normalized(Path(entry)).is_relative_to(self._copy.tree):
            return None
        raise ImportError


class _RevisionLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        path = Path(self.path)
        pin(path)
        source = path.read_bytes()
        if registers_operator(source):
            raise ImportError(
                f"{path.name} registers a PyTorch operator, which would replace the working tree's"
            )
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _found_by_python(name: str) -> ModuleSpec | None:
    # A loaded module may have no spec.
    with suppress(ImportError, ValueError):
        return find_spec(name)
    return None
