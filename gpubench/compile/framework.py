"""What a build must know of a framework, such as PyTorch, whose extensions can be launchers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpubench.findings.finding import Finding


@dataclass(frozen=True)
class Framework:
    # A pattern for the names of its headers. A source that includes one is an extension.
    headers: str
    # By a pattern for the name of a header, why the header cannot be had on this machine.
    missing_headers: Mapping[str, Finding] = field(default_factory=dict)
    include_dirs: tuple[Path, ...] = ()
    # By name, headers of our own that are found before the framework's.
    replaced_headers: Mapping[str, str] = field(default_factory=dict)
    # More of them, which are quicker to compile. They are given up if the source matches the
    # pattern, or does not compile with them.
    lighter_headers: Mapping[str, str] = field(default_factory=dict)
    needs_full_headers: str = ""
    standard: str = "c++17"
    defines: tuple[str, ...] = ()
    # More defines, for a source in which some operators are ambiguous without them.
    defines_against_ambiguity: tuple[str, ...] = ()
    libraries: tuple[Path, ...] = ()
    # A pattern for the functions that the process itself has, such as Python's.
    provided_symbols: str = ""
    # C++ that follows launcher_entry.h, and teaches it to pass and return tensors.
    entry_code: str = ""
    # A pattern for the names that debug information gives the types which `entry_code` passes.
    tensor_types: str = ""

    def is_used_by(self, headers: Iterable[str]) -> bool:
        return any(re.fullmatch(self.headers, header) for header in headers)

    def why_missing(self, header: str) -> Finding | None:
        known = self.missing_headers.items()
        return next((why for pattern, why in known if re.fullmatch(pattern, header)), None)
