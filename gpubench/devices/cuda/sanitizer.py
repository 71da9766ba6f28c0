"""How to run compute-sanitizer, and how to tell what it found from what it could not watch."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from gpubench.errors import Failure
from gpubench.findings.nvidia_tools import SanitizerFault, ToolComplaint
from gpubench.model import Status

BACKEND = "gpubench.devices.cuda.observed:SanitizedDevice"
LOG_VARIABLE = "GPUBENCH_SANITIZER_LOG"
TOOLS = ("memcheck", "racecheck", "synccheck")
# racecheck calls a race within a warp a warning. Its other warnings are about the tool itself.
_WARP_RACE = re.compile(r"warning: race reported", re.IGNORECASE)
# A fault's report names an address or a thread. What the tool says of itself names neither.
_FAULT = re.compile(r"(?!Warning|WARNING|Internal).*(\b0x[0-9a-f]|thread \()")
_ROUTINE = re.compile(r"COMPUTE-SANITIZER|\w+ SUMMARY")
# After these, the program runs on unwatched.
_GAVE_UP = re.compile(
    r"debugger interface|Device not supported|[Ss]anitizer will be disabled|No attachable process"
    r"|before first instrumented API call"
)
_REMEDIES = {
    "WDDM": "That file comes with the CUDA toolkit for Windows, and is run there, not in WSL2.",
    "enough memory": "Try a smaller size, or free the card's memory.",
    "Device not supported": "Install a CUDA toolkit that is as new as the card and its driver.",
    "": "Check that compute-sanitizer can run a program on this card.",
}


def command(program: Path, tool: str, log: Path) -> list[str]:
    """The words to put before a command, to run it under one of the sanitizer's tools."""
    return [
        *("env", f"{LOG_VARIABLE}={log}", str(program), "--tool", tool, "--log-file", str(log)),
        *("--show-backtrace", "no", "--report-api-errors", "no", "--print-limit", "0"),
        *("--kernel-name-exclude", "kns=gpubench_", "--kernel-name-exclude", "kns=cupy_"),
        # Without it, a read past one array could land in the next.
        *(("--padding", "4096") if tool == "memcheck" else ()),
    ]


class Log:
    """The log as the watched worker reads it: what is new is about the row in progress."""

    def __init__(self) -> None:
        self._path, self._seen = Path(os.environ[LOG_VARIABLE]), 0

    def check_after(self, synchronize: Callable[[], None]) -> None:
        """Waits for the GPU, and raises `Failure` for whatever the sanitizer has logged since."""
        try:
            synchronize()
        except Failure:
            if fault := first_fault(self._news()):
                raise Failure(Status.CRASHED, fault) from None
            raise
        news = self._news()
        if fault := first_fault(news):
            raise Failure(Status.WRONG, fault)
        if trouble := complaint(news):
            raise Failure(Status.SKIPPED, trouble)

    def _news(self) -> str:
        log = self._path.read_text(errors="replace")
        news, self._seen = log[self._seen :], len(log)
        return news


def first_fault(log: str) -> SanitizerFault | None:
    """The first fault that this part of the log reports."""
    reports = [text for text in _messages(log) if _WARP_RACE.match(text) or _FAULT.match(text)]
    if not reports:
        return None
    return SanitizerFault(reports[0], len(reports) - 1, bool(_WARP_RACE.match(reports[0])))


def complaint(log: str, *, lasting: bool = False) -> ToolComplaint | None:
    """The first unusual thing that the tool said or, with `lasting`, the first that stopped it."""
    if lasting:
        messages = [text for text in _messages(log) if _GAVE_UP.search(text)]
    else:
        messages = [text for text in _messages(log) if not _ROUTINE.match(text)]
    if not messages:
        return None
    remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in messages[0])
    return ToolComplaint("compute-sanitizer", messages[0], remedy)


def _messages(log: str) -> list[str]:
    # A message starts at the margin, and its details are indented.
    paragraphs = re.findall(r"^=+ (\S.*(?:\n=+  +\S.*)*)", log, re.MULTILINE)
    return [re.sub(r"\n=+ +", "; ", text) for text in paragraphs]
