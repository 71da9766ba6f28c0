"""Why a kernel or a launcher could not be built."""

from dataclasses import dataclass

from gpubench.findings.finding import Caller, Finding

MAX_ERRORS = 3
_ELSEWHERE = "If it is in another folder, add -IFOLDER to `options`."


@dataclass(frozen=True)
class ErrorLine:
    """One error of a compiler, assembler or linker."""

    file: str
    # 0 if the tool names no line.
    line: int
    text: str
    # What the user's file has on that line.
    source_line: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.text}\n    {self.source_line}".rstrip()


class CompilerErrors(Finding):
    code = "compiler_errors"
    errors: tuple[ErrorLine, ...]

    def words(self, caller: Caller) -> str:
        lines = [str(error) for error in self.errors[:MAX_ERRORS]]
        if len(self.errors) > MAX_ERRORS:
            lines.append(f"... and {len(self.errors) - MAX_ERRORS} more.")
        return "\n".join(lines)


class RuledOut(CompilerErrors):
    """The first error is a `static_assert` or a limit of the card: other knob values may build."""

    code = "ruled_out"


class NvccFailsToo(CompilerErrors):
    """Follows NVRTC's errors, where nvcc's are different."""

    code = "nvcc_fails_too"

    def words(self, caller: Caller) -> str:
        return f"nvcc cannot compile it either: {super().words(caller)}"


class AssemblerErrors(CompilerErrors):
    """ptxas refuses the code, as for a mistake in an `asm` statement."""

    code = "assembler_errors"


class NeedsWgmma(Finding):
    code = "needs_wgmma"

    def words(self, caller: Caller) -> str:
        return "wgmma needs -arch=sm_90a, and so a Hopper card such as the H100."


class HeadersTakenAsEmpty(Finding):
    """Follows an error about a name that one of these headers may declare."""

    code = "headers_taken_as_empty"
    headers: tuple[str, ...]
    # Empty if the first belongs to no library that gpubench knows.
    how_to_install: str

    def words(self, caller: Caller) -> str:
        names = ", ".join(f"<{header}>" for header in self.headers[:MAX_ERRORS])
        return f"Not found, and so taken as empty: {names}. {self.how_to_install or _ELSEWHERE}"


class HostLibraryType(Finding):
    """Follows an error about a name in a namespace that NVRTC does not have."""

    code = "host_library_type"

    def words(self, caller: Caller) -> str:
        return (
            "A kernel cannot use a host library, such as PyTorch or most of std. "
            "Give it pointers and CUDA's own types, or time the file's launcher."
        )


class HeaderNotFound(Finding):
    code = "header_not_found"
    # Such as `kernels.cu:3`.
    place: str
    header: str
    # Empty if the header belongs to no library that gpubench knows.
    how_to_install: str = ""

    def words(self, caller: Caller) -> str:
        remedy = self.how_to_install or _ELSEWHERE
        return f'{self.place}: cannot find "{self.header}". {remedy}'


class HeaderOffPath(Finding):
    """A header that was not found, though the user has a file of that name."""

    code = "header_off_path"
    header: str
    # The folder that would find it, relative to the experiment's.
    folder: str

    def words(self, caller: Caller) -> str:
        return (
            f"<{self.header}> is not on the include path, though there is one in {self.folder}. "
            f"Add -I{self.folder} to `options`."
        )


class BadOption(Finding):
    code = "bad_option"
    option: str
    problem: str

    def words(self, caller: Caller) -> str:
        return f"The option '{self.option}' {self.problem}."


class UnreadableSource(Finding):
    code = "unreadable_source"
    # A file's name, with a line if one is to blame.
    place: str
    problem: str

    def words(self, caller: Caller) -> str:
        return f"{self.place}: {self.problem}."


class NotForCpu(Finding):
    """nvcc has compiled a source that cannot be prepared for the CPU check."""

    code = "source_not_for_cpu"
    reason: str

    def words(self, caller: Caller) -> str:
        return f"The CPU cannot run this kernel: {self.reason}"


class ReplacedDefine(Finding):
    """Variants would differ only in name."""

    code = "replaced_define"
    place: str
    name: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.place}: this #define replaces the value that the variant gives {self.name}. "
            f"Put it between `#ifndef {self.name}` and `#endif`."
        )


class NoSuchFunction(Finding):
    code = "no_such_function"
    source: str
    # "kernel" or "function".
    kind: str
    name: str
    suggestion: str

    def words(self, caller: Caller) -> str:
        return f"{self.source} has no {self.kind} '{self.name}'. {self.suggestion}"


class LeftOutByIf(Finding):
    code = "left_out_by_if"
    source: str
    name: str

    def words(self, caller: Caller) -> str:
        return f"{self.source}: an #if leaves out '{self.name}'. Set the define that it needs."


class NeedsTemplateArguments(Finding):
    code = "needs_template_arguments"
    source: str
    # The variant's key: "kernel" or "launcher".
    key: str
    name: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.source}: '{self.name}' is a template. "
            f"Give its arguments: `{self.key}: {self.name}<...>`."
        )


class Overloaded(Finding):
    code = "overloaded"
    source: str
    name: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.source}: several functions are called '{self.name}'. "
            "Give each a name of its own."
        )


class UnusableName(Finding):
    """The compiler refuses the name of the kernel or launcher, for none of the usual reasons."""

    code = "unusable_name"
    source: str
    name: str
    reason: str

    def words(self, caller: Caller) -> str:
        return f"{self.source}: cannot use '{self.name}': {self.reason}"


class NotAKernel(Finding):
    code = "not_a_kernel"
    source: str
    name: str

    def words(self, caller: Caller) -> str:
        return f"{self.source}: '{self.name}' is not a __global__ function with a body."


class NotALauncher(Finding):
    code = "not_a_launcher"
    source: str
    name: str

    def words(self, caller: Caller) -> str:
        return f"{self.source}: '{self.name}' is a kernel. Name it with `kernel:`, not `launcher:`."


class ParameterOwnsMemory(Finding):
    code = "parameter_owns_memory"
    source: str
    name: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.source}: '{self.name}' takes an object that owns memory, such as a "
            "std::vector. Name a function that takes pointers, tensors, numbers and plain structs."
        )


class UnknownParameters(Finding):
    code = "unknown_parameters"
    name: str

    def words(self, caller: Caller) -> str:
        return (
            f"the parameters of {self.name} are unknown. Name a function that the source itself "
            "defines, and leave -O and -g out of -Xcompiler."
        )


class UndefinedSymbols(Finding):
    code = "undefined_symbols"
    source: str
    names: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"{self.source}: nothing defines {', '.join(self.names[:MAX_ERRORS])}. Add the file "
            "that does to `source`, or its library to `options`, as -LFOLDER and -lNAME."
        )


class DuplicateSymbols(Finding):
    code = "duplicate_symbols"
    names: tuple[str, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"two files in `source` define {', '.join(self.names[:MAX_ERRORS])}. Leave out a "
            "file that another one includes, or make the definition static or inline."
        )


class NvccMissing(Finding):
    code = "nvcc_missing"
    remedy: str

    def words(self, caller: Caller) -> str:
        return f"needs nvcc, which was not found. {self.remedy}"


class NvccBroken(Finding):
    code = "nvcc_broken"
    cause: str

    def words(self, caller: Caller) -> str:
        return f"nvcc cannot compile host code: {self.cause}"


class MissingForExtension(Finding):
    """The source is an extension of a framework, such as PyTorch, which lacks a part here."""

    code = "missing_for_extension"
    needed: str
    remedy: str

    def words(self, caller: Caller) -> str:
        return f"needs {self.needed}. {self.remedy}"


class CompilerCrashed(Finding):
    code = "compiler_crashed"
    source: str
    how: str

    def words(self, caller: Caller) -> str:
        return f"{self.source}: the compiler crashed ({self.how})."


class BuildTooLong(Finding):
    code = "build_too_long"
    source: str
    limit_s: float

    def words(self, caller: Caller) -> str:
        return (
            f"compiling {self.source} took over {self.limit_s:g} s of CPU time. "
            "Raise timeout_s to wait longer."
        )


class BuildStalled(Finding):
    code = "build_stalled"
    source: str
    timeout_s: float

    def words(self, caller: Caller) -> str:
        return (
            f"the compiler did no work on {self.source} for {self.timeout_s:g} s. "
            "Look for a file that it waits to read, as on a network drive."
        )
