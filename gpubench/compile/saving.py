"""Lists what a run must save, so that its builds read nothing of the user's outside the copy."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from gpubench.compile.flags import experiment_folder
from gpubench.compile.header_folders import (
    INDEX,
    SAVED_HEADERS,
    Contents,
    HeaderFolder,
    is_installed,
    read_index,
)
from gpubench.compile.off_path import folder_of_missing, is_missing
from gpubench.compile.source.includes import File, library_files, read_files
from gpubench.compile.source.program import Sources
from gpubench.errors import Failure
from gpubench.model import Build


def files_to_save(
    builds: Iterable[Build], moved: Mapping[Path, Path] | None = None
) -> dict[Path, Path | bytes]:
    """By its place among the original files, each file to copy or the content to write.

    An absolute folder of headers that lies in a key of `moved` is read from its value.
    """
    files: dict[Path, Path | bytes] = {}
    experiments: dict[Path, list[Sources]] = defaultdict(list)
    units = {replace(unit, kernel="") for build in builds for unit in build.units()}
    for build in units:
        try:
            experiments[_normal(experiment_folder(build.source))].append(Sources(build, moved))
        except Failure:
            # The compile reports it.
            if build.source.is_file():
                files[_normal(build.source)] = _normal(build.source)
    for folder, all_sources in experiments.items():
        files |= _SavedExperiment(folder, all_sources).files()
    return files


class _SavedExperiment:
    def __init__(self, folder: Path, all_sources: list[Sources]) -> None:
        self._folder, self._all_sources = folder, all_sources
        self._index = read_index(folder)
        self._in_place: set[Path] = set()
        # The files that no relative path reaches, by the folder in which they were found.
        self._elsewhere: dict[HeaderFolder, set[Path]] = {}

    def files(self) -> dict[Path, Path | bytes]:
        for sources in self._all_sources:
            self._add(sources)
        places = {path: path for path in self._in_place}
        files: dict[Path, Path | bytes] = dict(places)
        for folder, paths in self._elsewhere.items():
            copies = self._place_copies(folder, paths)
            files |= {copy: path for path, copy in copies.items()}
            places |= copies
        for sources in self._all_sources:
            for file in sources.files:
                if content := _without_absolute_includes(file, sources, places):
                    files[places[file.path]] = content
        if self._index.copies or self._index.off_path:
            index = json.dumps(asdict(self._index), indent=2, sort_keys=True)
            files[self._folder / SAVED_HEADERS / INDEX] = index.encode()
        return files

    def _add(self, sources: Sources) -> None:
        found = [(file.path, file.found_in) for file in sources.files]
        found += [*_named_by_macros(sources), *_from_cutlass(sources)]
        # In the order of the search, which the index keeps.
        for folder in sources.flags.folders:
            if folder.label:
                self._elsewhere.setdefault(folder, set())
        for path, found_in in found:
            if found_in and found_in.label:
                self._elsewhere.setdefault(found_in, set()).add(path)
            else:
                self._in_place.add(path)
        self._in_place.update(self._libraries(sources))
        for header in sources.other_headers():
            if header not in self._index.off_path and is_missing(header, sources):
                self._index.off_path[header] = folder_of_missing(header, sources)

    def _libraries(self, sources: Sources) -> Iterator[Path]:
        """Those that `-l` names in a relative `-L` folder."""
        for folder in sources.flags.values_of("-L"):
            if not folder.startswith("/"):
                for name in sources.flags.values_of("-l"):
                    for pattern in (f"lib{name}.a", f"lib{name}.so*"):
                        yield from _normal(self._folder / folder).glob(pattern)

    def _place_copies(self, folder: HeaderFolder, paths: set[Path]) -> dict[Path, Path]:
        """The place of each file's copy. They keep their layout, so that `../` still works."""
        if not paths:
            return {}
        number = sum(map(len, self._index.copies.values()))
        home = self._folder / SAVED_HEADERS / str(number)
        root = os.path.commonpath([folder.path, *paths])
        copy_of_folder = home / folder.path.relative_to(root)
        copies = self._index.copies.setdefault(folder.label, [])
        copies.append(os.path.relpath(copy_of_folder, self._folder))
        return {path: home / path.relative_to(root) for path in paths}


def _named_by_macros(sources: Sources) -> Iterator[tuple[Path, HeaderFolder | None]]:
    """The user's headers that `#include MACRO` may read, as far as the macros spell them out."""
    folders = [HeaderFolder(sources.folder, Contents.OWN), *sources.flags.folders]
    for header in sources.headers_in_macros():
        folder = next((folder for folder in folders if (folder.path / header).is_file()), None)
        if folder and folder.has_own(header):
            try:
                files = read_files(folder.path / header, sources.flags.folders)
            except Failure:
                # No header, then, but a data file that a macro names.
                continue
            yield from ((file.path, file.found_in or folder) for file in files)


def _from_cutlass(sources: Sources) -> Iterator[tuple[Path, HeaderFolder]]:
    copies = [folder for folder in sources.flags.folders if folder.contents is Contents.CUTLASS]
    if not copies:
        return
    # The first of these marks a folder as CUTLASS's.
    headers = ["cutlass/cutlass.h", *sources.other_headers()]
    for path in library_files(headers, [folder.path for folder in copies]):
        folder = next((copy for copy in copies if path.is_relative_to(copy.path)), copies[0])
        if not (folder.label and is_installed(folder.path)):
            yield path, folder


def _without_absolute_includes(file: File, sources: Sources, places: Mapping[Path, Path]) -> bytes:
    """The file's content, with each `#include "/path"` led to the copy. Empty if it has none."""
    absolute = [line for line in file.includes if line.rest[1:].startswith("/")]
    content = file.path.read_bytes() if absolute else b""
    for line in absolute:
        header = sources.files[file.includes[line]]
        relative = os.path.relpath(places[header.path], places[file.path].parent)
        content = content.replace(line.rest.encode(), f'"{relative}"'.encode())
    return content


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
