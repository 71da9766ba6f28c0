"""Reads the errors in a log of NVRTC, or of nvcc and the tools that it runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpubench.compile import libraries
from gpubench.compile.off_path import folder_of_missing
from gpubench.compile.source.program import Sources
from gpubench.findings.building import (
    AssemblerErrors,
    CompilerErrors,
    ErrorLine,
    HeaderNotFound,
    HeaderOffPath,
    NeedsWgmma,
    ReplacedDefine,
    RuledOut,
)
from gpubench.findings.finding import Finding

# NVIDIA's compilers write `file(3): error`, and g++ writes `file:3:7: error`.
_ERROR = re.compile(
    r"^(?P<file>\S.*?)(?:\(|:)(?P<line>\d+)(?:\)|:\d+)?: (?:catastrophic |fatal )?error[^:]*: "
    r"(?P<text>.*)(?P<detail>(?:\n .*)*)",
    re.MULTILINE,
)
_REDEFINITION = re.compile(
    r"^(?P<file>.*?)[(:](?P<line>\d+)[):\d]*: warning.*?"
    r"""(?:redefinition of macro "(?P<nvidia>\w+)"|["'](?P<gcc>\w+)["'] .*redefined)""",
    re.MULTILINE,
)
_RULES_OUT = re.compile(
    r"static assertion failed|uses too much (shared|local) data|Register allocation failed"
    r"|Insufficient registers"
)
# How ptxas, and libcu++, refuse an instruction such as wgmma.
_NEEDS_SPECIFIC_ARCH = re.compile(r"not supported on \.target|requires \.target sm_\d+a|SM_\d+a")


@dataclass(frozen=True)
class LoggedError:
    file: str
    line: int
    text: str
    # The file and line of each use of a template that led to the error, the innermost first.
    instantiated_at: tuple[tuple[str, int], ...] = ()


def logged_errors(log: str) -> list[LoggedError]:
    """Those that name a line of source."""
    errors = []
    for found in _ERROR.finditer(log):
        uses = re.findall(r"at line (\d+) of (.+)", found["detail"])
        instantiated_at = tuple((file.strip(), int(line)) for line, file in uses)
        text = found["text"].removeprefix("#error directive: ")
        errors.append(LoggedError(found["file"], int(found["line"]), text, instantiated_at))
    return errors


def first_on_each_line(errors: Sequence[LoggedError]) -> list[LoggedError]:
    """A line's later errors are mostly echoes of its first."""
    firsts: dict[tuple[str, int], LoggedError] = {}
    for error in errors:
        firsts.setdefault((error.file, error.line), error)
    return list(firsts.values())


def error_line(error: LoggedError, sources: Sources) -> ErrorLine:
    """Adds the user's line. An error in a library's template blames the line that used it."""
    texts = {file.name: file.text for file in sources.files}
    file, line, text = error.file, error.line, error.text
    own_uses = [place for place in error.instantiated_at if place[0] in texts]
    if file not in texts and own_uses:
        text = f"{text} (in {file}:{line})"
        file, line = own_uses[0]
    source_line = "".join(texts.get(file, "").split("\n")[line - 1 : line])
    return ErrorLine(file, line, text, source_line.strip()[:200])


def as_finding(errors: Sequence[ErrorLine]) -> Finding:
    """Later errors often follow from the first, so that one decides the kind."""
    kind = RuledOut if _RULES_OUT.search(errors[0].text) else CompilerErrors
    return kind(tuple(errors))


def errors_without_lines(log: str, sources: Sources) -> list[Finding]:
    """For a log that blames no line of source, such as that of ptxas or the linker."""
    lines = re.findall(r".*(?:error|fatal) *:.*|.*cannot find.*", log) or [log[:600].strip()]
    # A line of the PTX is none of the user's.
    lines = [re.sub(r"^(ptxas|nvcc).*?(error|fatal) *:", r"\1:", line) for line in lines]
    lines = [line for line in dict.fromkeys(lines) if "aborted due to" not in line] or lines
    errors = tuple(ErrorLine(sources.name, 0, line) for line in lines)
    finding = as_finding(errors)
    if lines[0].startswith("ptxas:") and not isinstance(finding, RuledOut):
        finding = AssemblerErrors(errors)
    if "wgmma" in log and "not supported on .target" in log:
        return [finding, NeedsWgmma()]
    return [finding]


def header_not_found(header: str, error: LoggedError, sources: Sources) -> Finding:
    if folder := folder_of_missing(header, sources):
        return HeaderOffPath(header, folder)
    return HeaderNotFound(f"{error.file}:{error.line}", header, libraries.how_to_install(header))


def replaced_define(log: str, sources: Sources) -> ReplacedDefine | None:
    """The first `#define` in the user's files that replaces one of the variant's."""
    own_files = {file.name for file in sources.files}
    for found in _REDEFINITION.finditer(log):
        name = found["nvidia"] or found["gcc"]
        if found["file"] in own_files and name in sources.flags.defines:
            return ReplacedDefine(f"{found['file']}:{found['line']}", name)
    return None


def needs_specific_arch(log: str) -> bool:
    """Whether the build failed for want of an architecture such as sm_90a."""
    return bool(_NEEDS_SPECIFIC_ARCH.search(log))
