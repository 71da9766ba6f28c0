"""Runs NVRTC on the device code of one build."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpubench import working_copy
from gpubench.compile import libraries, nvrtc, toolkit
from gpubench.compile.header_folders import Contents
from gpubench.compile.prelude import surround
from gpubench.compile.source.includes import library_files
from gpubench.compile.source.program import DeviceSource, Program, Sources

# The symbol of an instance of this variable spells out the type that it was given.
_TYPE_PROBE = "template <class gpubench_t> __device__ char gpubench_type;"
# What nvcc allows unasked: `__int128`, and here also constexpr functions with no `__device__`.
_ALWAYS = ("-device-int128", "-default-device")
_CANNOT_OPEN = re.compile(
    r'(?m)^(.*)\(\d+\): catastrophic error: \w+ (?:not )?open source file "(.*?)"'
)


def library_folders(sources: Sources) -> list[Path]:
    """Where NVRTC looks for the headers that it reads as they are, with no host code blanked."""
    flags, headers = sources.flags, [*sources.other_headers(), *sources.headers_in_macros()]
    return [
        *flags.folders_with(Contents.CUTLASS),
        *toolkit.include_dirs(libraries.nvidia_libraries(headers)),
        *flags.folders_with(Contents.INSTALLED),
    ]


class KernelCompiler:
    """Compiles forms of one program, and keeps track of the files that NVRTC reads for them."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._folders = library_folders(program)
        self._library_headers: set[str] = set(program.headers_in_macros())
        # The user's headers that `#include MACRO` has led to, by the name that NVRTC asked for.
        self._named_by_macros: dict[str, Path] = {}

    def compile(self, source: DeviceSource, options: Sequence[str]) -> nvrtc.Output:
        """Raises `nvrtc.Rejected`.

        The output has two symbols: the kernel's, and one that spells out its parameters' types.
        """
        program, kernel = self.program, self.program.build.kernel
        text, headers = surround(source, program.flags, self._folders)
        included = re.findall(r"#include <(.*)>", "\n".join([text, *headers.values()]))
        self._library_headers.update(included)
        options = [*options, *_ALWAYS, *(f"-I{folder}" for folder in self._folders)]
        if program.has_macro_includes:
            # Left to itself, NVRTC would look for a macro's header in the working directory.
            options.append("--no-source-include")
        while True:
            for name, path in self._named_by_macros.items():
                headers[name] = path.read_text("utf-8-sig", errors="replace")
            try:
                return nvrtc.compile_program(
                    program.name,
                    f"{text}\n{_TYPE_PROBE}\n",
                    headers,
                    options,
                    [kernel, f"&gpubench_type<decltype({kernel})>"],
                )
            except nvrtc.Rejected as rejected:
                if not self._find_header_it_lacks(rejected.log):
                    raise nvrtc.Rejected(self.without_folders(rejected.log)) from None

    def files_read(self) -> list[str]:
        """As names for `Dependencies`, those beyond the program's own files."""
        paths = library_files(self._library_headers, self._folders)
        return [
            self.program.portable_name(path) for path in {*paths, *self._named_by_macros.values()}
        ]

    def without_folders(self, log: str) -> str:
        for folder in self._folders:
            log = log.replace(f"{folder}/", "")
        return log

    def _find_header_it_lacks(self, log: str) -> bool:
        """Returns whether NVRTC has asked for one more of the user's headers."""
        asked = _CANNOT_OPEN.search(log)
        if not asked or asked[2] in self._named_by_macros:
            return False
        includer, header = asked.groups()
        paths = {file.name: file.path for file in self.program.files} | self._named_by_macros
        folders = [self.program.folder, *self.program.flags.folders_with(Contents.OWN)]
        if includer in paths:
            folders.insert(0, paths[includer].parent)
        for folder in folders:
            if (path := Path(os.path.normpath(folder / header))).is_file():
                working_copy.pin(path)
                self._named_by_macros[header] = path
                return True
        return False
