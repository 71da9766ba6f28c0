"""Turns the log of a kernel that NVRTC has rejected into findings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpubench.compile import compiler_log, libraries
from gpubench.compile.compiler_log import LoggedError
from gpubench.compile.prelude import NOT_FOUND, headers_taken_as_empty
from gpubench.compile.source.program import Program, plain_name
from gpubench.compile.source.tokens import words
from gpubench.errors import suggest
from gpubench.findings.building import (
    ErrorLine,
    HeadersTakenAsEmpty,
    HostLibraryType,
    LeftOutByIf,
    NeedsTemplateArguments,
    NoSuchFunction,
    Overloaded,
    UnusableName,
)
from gpubench.findings.finding import Finding

# The file that NVRTC blames for an error in the name of the kernel that it was asked for.
_KERNEL_NAME = "__nv_name_map"
_UNKNOWN_NAME = re.compile(
    r"is undefined|name followed by|not a template|has no member|name must be"
)
# An unknown type of a first parameter makes the compiler misread what comes before it.
_MISREAD = re.compile(r'does not apply here|incomplete type "void"')
_UNKNOWN_NAMESPACE = ('name followed by "::"', 'namespace "std" has no member')


def explain(log: str, program: Program) -> list[Finding]:
    """The first finding says what is wrong, and any others give likely causes."""
    errors = compiler_log.logged_errors(log)
    if not errors:
        return compiler_log.errors_without_lines(log, program)
    for error in errors:
        if error.text.startswith(NOT_FOUND):
            header = error.text.removeprefix(NOT_FOUND)
            return [compiler_log.header_not_found(header, error, program)]
    if errors[0].file == _KERNEL_NAME:
        return [_bad_kernel_name(errors[0].text, program)]
    errors = compiler_log.first_on_each_line(_causes(errors))
    lines = [_error_line(error, program) for error in errors]
    return [compiler_log.as_finding(lines), *_likely_cause(lines, log)]


def _causes(errors: Sequence[LoggedError]) -> list[LoggedError]:
    """The errors in the source, less those that an unknown name on their line explains."""
    unknown = {(error.file, error.line) for error in errors if _UNKNOWN_NAME.search(error.text)}
    return [
        error
        for error in errors
        if error.file != _KERNEL_NAME
        and not (_MISREAD.search(error.text) and (error.file, error.line) in unknown)
    ]


def _error_line(error: LoggedError, program: Program) -> ErrorLine:
    line = compiler_log.error_line(error, program)
    undefined = re.fullmatch(r'identifier "(\w+)" is undefined', error.text)
    if undefined and (place := program.place_of_host_only(undefined[1])):
        reason = f" in device code: {place} declares it for the host alone"
        return replace(line, text=line.text + reason)
    if error.text == "unrecognized token" and _has_no_break_space(line, program):
        reason = ": this line has a no-break space, as text from a web page may. Use plain spaces"
        return replace(line, text=line.text + reason)
    return line


def _has_no_break_space(error: ErrorLine, program: Program) -> bool:
    texts = (file.text for file in program.files if file.name == error.file)
    return "\xa0" in "".join(next(texts, "").split("\n")[error.line - 1 : error.line])


def _likely_cause(errors: Sequence[ErrorLine], log: str) -> list[Finding]:
    empty = [name for name in headers_taken_as_empty(log) if not libraries.is_for_host_alone(name)]
    if empty and _UNKNOWN_NAME.search(log):
        # The header that is needed most likely shares a word with the errors.
        error_words = set().union(*(words(f"{error.text} {error.source_line}") for error in errors))
        empty.sort(key=lambda header: words(header.partition(".")[0]).isdisjoint(error_words))
        return [HeadersTakenAsEmpty(tuple(empty), libraries.how_to_install(empty[0]))]
    if any(error.text.startswith(_UNKNOWN_NAMESPACE) for error in errors):
        return [HostLibraryType()]
    return []


def _bad_kernel_name(reason: str, program: Program) -> Finding:
    source, asked = program.name, program.build.kernel
    name = asked.partition("<")[0].strip()
    kernels = {kernel.qualified_name: kernel for kernel in program.kernels() if kernel.names}
    if name not in kernels:
        return NoSuchFunction(source, "kernel", name, suggest(name, kernels))
    if "template" in kernels[name].head and "<" not in asked:
        return NeedsTemplateArguments(source, "kernel", name)
    if "overloaded" in reason and "<" not in asked:
        return Overloaded(source, name)
    if "undefined" in reason and f'"{plain_name(asked)}"' in reason:
        return LeftOutByIf(source, name)
    return UnusableName(source, asked, reason)
