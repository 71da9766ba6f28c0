"""Compiles one source file with nvcc, as it is, between two pieces of our own code."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench import working_copy
from gpubench.compile import cache, compiler_log, nvcc, toolkit
from gpubench.compile.dependencies import Dependencies
from gpubench.compile.framework import Framework
from gpubench.compile.header_folders import ENVIRONMENT
from gpubench.compile.source.program import Sources
from gpubench.errors import Failure
from gpubench.model import Status

# Errors in the code that we add after the user's are in a file whose name starts with this.
ENTRY_FILE = "gpubench_entry"
# The first two match what NVRTC allows by default.
_FOR_CUDA = ("--expt-relaxed-constexpr", "--extended-lambda", "-Xptxas=-v")
# Without an architecture such as sm_90a, such code may still compile, but to a trap.
_NEEDS_SPECIFIC_ARCH = r"wgmma|\bcute\b|\bcutlass\b|__CUDA_ARCH_FEAT_SM"
_AMBIGUOUS = re.compile(r"more than one (operator|conversion|instance|user-defined)")
_OUTPUT = "output"
# The folder of a framework's `lighter_headers`.
_LIGHTER = "lighter"


@dataclass(frozen=True)
class Unit:
    """What to compile."""

    sources: Sources
    card_arch: str
    before: str
    after: str
    arguments: tuple[str, ...]
    # ".cu", or ".cpp" or ".c" for host code alone.
    language: str = ".cu"
    framework: Framework | None = None


@dataclass(frozen=True)
class CompiledUnit:
    arch: str
    log: str
    # The file that the arguments asked for.
    output: bytes
    # Both are empty for host code alone.
    cubin: bytes
    ptx: str
    dependencies: Dependencies
    # False if a file was edited while nvcc ran, so that the result must not be cached.
    is_steady: bool


class UnitRejected(Exception):
    """The unit does not compile."""

    def __init__(self, unit: Unit, log: str) -> None:
        self.unit, self.log = unit, log
        self.errors = compiler_log.logged_errors(log)

    def may_depend_on_instances(self) -> bool:
        """Whether other template arguments might compile: ptxas failed, or an instance did."""
        return not self.errors or "instantiation of" in self.log

    def failure(self) -> Failure:
        sources, framework = self.unit.sources, self.unit.framework
        if replaced := compiler_log.replaced_define(self.log, sources):
            return Failure(Status.COMPILE_ERROR, replaced)
        errors = compiler_log.first_on_each_line(self.errors)
        errors = [error for error in errors if not error.file.startswith(ENTRY_FILE)] or errors
        if not errors:
            findings = compiler_log.errors_without_lines(self.log, sources)
            return Failure(Status.COMPILE_ERROR, *findings)
        if missing := re.fullmatch(r"(.*): No such file or directory", errors[0].text):
            if framework and (why := framework.why_missing(missing[1])):
                return Failure(Status.SKIPPED, why)
            finding = compiler_log.header_not_found(missing[1], errors[0], sources)
            return Failure(Status.COMPILE_ERROR, finding)
        lines = [compiler_log.error_line(error, sources) for error in errors]
        return Failure(Status.COMPILE_ERROR, compiler_log.as_finding(lines))


def compile_unit(unit: Unit) -> CompiledUnit:
    """Raises `UnitRejected`."""
    with TemporaryDirectory() as scratch:
        return _Workspace(unit, Path(scratch)).compile()


def compile_unit_cached(unit: Unit) -> CompiledUnit:
    """Through the cache, so that an edit to one of several files compiles only that one."""
    sources = unit.sources
    settings = (unit.card_arch, unit.before, unit.after, unit.arguments, unit.language)
    key = cache.digest(nvcc.fingerprint(), sources.key(), settings, unit.framework)
    entry = cache.root() / "kernels" / key
    compiled: CompiledUnit | None = cache.load(entry)
    if compiled is None or not compiled.dependencies.are_unchanged(sources.folder):
        compiled = compile_unit(unit)
        if compiled.is_steady:
            cache.save(entry, compiled)
    return compiled


def gencode(arch: str) -> str:
    return f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}"


def _may_lack_a_declaration(log: str) -> bool:
    """Whether the first error is in the source, and not about a header or a launcher's name."""
    errors = compiler_log.logged_errors(log)
    if not errors or errors[0].file.startswith(ENTRY_FILE):
        return False
    return not errors[0].text.endswith("No such file or directory")


class _Workspace:
    """A scratch folder, with a link to each folder of headers.

    nvcc passes its flags through a shell and splits them at commas, so it needs plain names.
    They also keep this machine's paths out of the code and the messages.
    """

    def __init__(self, unit: Unit, folder: Path) -> None:
        self._unit, self._sources, self._folder = unit, unit.sources, folder
        self._links: dict[str, Path] = {}
        self._main = f"main{unit.language}"
        (folder / self._main).write_text(self._main_text(), encoding="utf-8")
        self._include_flags = list(self._link_folders())

    def compile(self) -> CompiledUnit:
        unit, flags, framework = self._unit, self._sources.flags, self._unit.framework
        arch, specific_arch = flags.arch or unit.card_arch, flags.specific_arch(unit.card_arch)
        if specific_arch and self._sources.mentions(_NEEDS_SPECIFIC_ARCH):
            arch = specific_arch
        defines = list(framework.defines) if framework else []
        spare_defines = framework.defines_against_ambiguity if framework else ()
        while True:
            started_ns = time.time_ns()
            done = nvcc.run(self._arguments(arch, defines), self._folder)
            log = self._with_own_names(done.stdout)
            if not done.returncode:
                # If nvcc read a user's file that the run had not yet copied, we copy it now, and
                # compile again from the copy.
                if not self._pin_files_read():
                    return self._result(arch, log, started_ns)
            elif specific_arch not in (None, arch) and compiler_log.needs_specific_arch(log):
                arch = str(specific_arch)
            elif spare_defines and _AMBIGUOUS.search(log):
                defines, spare_defines = [*defines, *spare_defines], ()
            elif (self._folder / _LIGHTER).exists() and _may_lack_a_declaration(log):
                shutil.rmtree(self._folder / _LIGHTER)
            else:
                raise UnitRejected(unit, log)

    def _main_text(self) -> str:
        """The defines come after CUDA's own headers, which `-DT=float` would break."""
        defines = self._sources.flags.source_defines
        return "\n".join(
            [
                self._unit.before,
                *(f"#define {name} {value}" for name, value in defines.items()),
                f'#include "source/{self._sources.name}"',
                f'#line 1 "{ENTRY_FILE}"',
                f"{self._unit.after}\n",
            ]
        )

    def _link(self, target: Path, name: str = "") -> str:
        name = name or f"include{len(self._links)}"
        (self._folder / name).symlink_to(target)
        self._links[name] = target
        return name

    def _write_headers(self, folder: str, headers: Mapping[str, str]) -> None:
        for name, text in headers.items():
            path = self._folder / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def _link_folders(self) -> Iterator[str]:
        """Makes the links, and yields the flags that name them."""
        self._link(self._sources.folder, "source")
        yield "-Xcompiler=-idirafter,source,-fmacro-prefix-map=source/="
        if framework := self._unit.framework:
            self._write_headers("replaced", framework.replaced_headers)
            if not self._sources.mentions(framework.needs_full_headers):
                self._write_headers(_LIGHTER, framework.lighter_headers)
            yield from ("-Ireplaced", f"-I{_LIGHTER}")
        for folder in self._sources.flags.folders:
            # The host's compiler finds the environment's folders by itself, after CUDA's.
            if folder.label != ENVIRONMENT:
                yield f"-I{self._link(folder.path)}"
        for path in framework.include_dirs if framework else ():
            yield f"-isystem={self._link(path)}"
        # The wheels' folders come last, so that a toolkit's nvcc keeps its own headers.
        for path in toolkit.include_dirs():
            yield f"-Xcompiler=-idirafter,{self._link(path)}"

    def _arguments(self, arch: str, framework_defines: Sequence[str]) -> list[str]:
        unit, flags = self._unit, self._sources.flags
        standard = unit.framework.standard if unit.framework else "c++17"
        # The first flag is NVRTC's form of the architecture.
        options = flags.effective(arch, standard)[1:]
        if unit.language == ".cu":
            options += [gencode(arch), *_FOR_CUDA, "--keep"]
        elif unit.language == ".c":
            options = []
        defines = [*framework_defines, *map("=".join, flags.header_defines.items())]
        options += [f"-D{define}" for define in defines]
        listing = ["-MD", "-MF", "dependencies"]
        return [
            self._main,
            *options,
            *self._include_flags,
            *unit.arguments,
            *listing,
            "-o",
            _OUTPUT,
        ]

    def _files_read(self) -> Iterator[Path]:
        """By nvcc's own list, in the form of a Makefile."""
        text = os.fsdecode((self._folder / "dependencies").read_bytes()).partition(":")[2]
        for word in re.findall(r"(?:\\.|[^\s\\])+", text):
            name = re.sub(r"\\(.)", r"\1", word).replace("$$", "$")
            link, _, rest = name.removeprefix("./").partition("/")
            if link in self._links:
                yield Path(os.path.normpath(self._links[link] / rest))
            elif name.startswith("/"):
                yield Path(name)

    def _pin_files_read(self) -> bool:
        """Returns whether any of them has only now been copied."""
        newly_copied = [working_copy.pin(path) for path in self._files_read()]
        return any(newly_copied)

    def _result(self, arch: str, log: str, started_ns: int) -> CompiledUnit:
        sources, folder = self._sources, self._folder
        if compiler_log.replaced_define(log, sources):
            raise UnitRejected(self._unit, log)
        names = map(sources.portable_name, self._files_read())
        dependencies = Dependencies.of(names, sources.folder)
        output, cubin, ptx = (folder / _OUTPUT).read_bytes(), b"", ""
        if self._unit.language == ".cu":
            cubin = next((path.read_bytes() for path in folder.glob("main*.cubin")), output)
            ptx = (folder / "main.ptx").read_text(errors="replace")
        is_steady = sources.were_steady(dependencies, since_ns=started_ns)
        return CompiledUnit(arch, log, output, cubin, ptx, dependencies, is_steady)

    def _with_own_names(self, log: str) -> str:
        """The log, with the user's files named as in `Sources`, and no absolute path."""
        names = {file.path.resolve(): file.name for file in self._sources.files}

        def own_name(found: re.Match[str]) -> str:
            path = found["path"]
            shortened = re.sub(r"^(source|include\d+|/.*/include(/cccl)?|/.*)/", "", path)
            return names.get((self._folder / path).resolve(), shortened)

        log = log.replace(f"{self._folder}/", "")
        path = r"(?:source/|include\d+/|/)[^\n:]+?"
        return re.sub(
            rf"(?m)(?:^|(?<=of )|(?<=from ))(?P<path>{path})(?=\(\d+\)|:\d|$)", own_name, log
        )
