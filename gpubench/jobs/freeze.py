"""Moves a job into working copies of its folders, so that it runs just what its run will save."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile.flags import experiment_folder
from gpubench.compile.saving import files_to_save
from gpubench.config.job import Experiment, Job, with_sources_moved
from gpubench.config.paths import EXPERIMENT_FILE
from gpubench.errors import InputError
from gpubench.expressions import Evaluator, parse
from gpubench.git import git_list, repository_of
from gpubench.jobs.against import Revision, revision_of
from gpubench.jobs.restore import SavedFolders
from gpubench.model import Build, DeviceInfo, Point
from gpubench.pinning import is_installed
from gpubench.store import unseen_reads
from gpubench.store.copies import Copies
from gpubench.store.folder import AGAINST, BASES, DATA, OUTSIDE, SOURCE
from gpubench.store.sendable import sendable_files
from gpubench.variants.variant import Variant
from gpubench.working_copy import TREE, WorkingCopy, normalized, replace_by_copy

# Of each knob, so many values are searched for the headers that they name.
_MOST_VALUES = 16
# In a larger repository, a module is copied only when it is first imported.
_MOST_MODULES = 5000


@contextmanager
def frozen(job: Job, device: DeviceInfo | None) -> Iterator[tuple[Job, Copies]]:
    """The job with all its paths in working copies. Without a device, no source is searched."""
    with TemporaryDirectory(prefix="gpubench-", ignore_cleanup_errors=True) as scratch:
        copies = Copies()
        freezer = _Freezer(job, Path(scratch), device, copies)
        try:
            experiment = freezer.experiment()
            # Only a repeated run knows this before it starts.
            directory = copies.by_home[SOURCE].working_directory()
            with chdir(directory) if directory else nullcontext():
                if revision := revision_of(job, Path(scratch)):
                    old_job = replace(job, experiment=revision.experiment)
                    old = _Freezer(old_job, Path(scratch), device, copies, revision).experiment()
                    experiment = revision.join(experiment, old)
                    copies.describe_revision = revision.manifest_entry
                yield replace(job, experiment=experiment), copies
        except InputError as error:
            # The user knows the files by their original paths.
            in_copy = rf"{re.escape(str(Path(scratch).resolve()))}/\d+/{TREE}"
            raise InputError(re.sub(in_copy, "", str(error))) from None
        finally:
            for copy in freezer.of_originals:
                _hand_back_written_files(copy)


class _Freezer:
    """Makes the working copies of one version: the working tree's, or else `revision`'s."""

    def __init__(
        self,
        job: Job,
        scratch: Path,
        device: DeviceInfo | None,
        copies: Copies,
        revision: Revision | None = None,
    ) -> None:
        self._job, self._scratch, self._device, self._copies = job, scratch, device, copies
        self._saved = SavedFolders(job.saved_run) if job.saved_run else None
        self._is_old = revision is not None
        self._checkout = revision.checkout if revision else None
        # The copies that mirror the user's own folders, and not a saved run's or a revision's.
        self.of_originals: list[WorkingCopy] = []

    def experiment(self) -> Experiment:
        """The job's experiment, with each of its paths moved into a working copy."""
        experiment = self._job.experiment
        folders = tuple(
            self._experiment_folder(f"{BASES}/{number}" if number else SOURCE, folder)
            for number, folder in enumerate(experiment.folders)
        )
        files = self._named_files(DATA, experiment.files)
        outside = self._named_files(OUTSIDE, experiment.outside_sources)
        if self._is_old:
            self._copies.named["against_sources"] = outside
        else:
            self._copies.named |= {"files": files, "outside_sources": outside}
        moved = {str(experiment.outside_sources[text]): outside[text] for text in outside}
        if self._device and not self._saved:
            self._pin_sources(
                self._device, dict(zip(experiment.folders, folders, strict=True)), moved
            )
        variants = tuple(
            replace(with_sources_moved(variant, moved), folders=folders)
            for variant in experiment.variants
        )
        return replace(
            experiment, folders=folders, variants=variants, files=files, outside_sources=outside
        )

    def _copy_of(self, home: str, folder: Path) -> WorkingCopy:
        """A new working copy. That of a saved folder starts with all that was saved."""
        root = self._scratch / str(len(self._copies.by_home))
        if self._saved and self._saved.holds(folder):
            copy = self._saved.restore(folder, root)
        elif self._checkout:
            copy = self._checkout.working_copy(root, folder)
        else:
            repository = None if is_installed(folder) else repository_of(folder)
            copy = WorkingCopy.create(root, folder, repository, self._job.first_seen)
            self.of_originals.append(copy)
        self._copies.by_home[f"{AGAINST}/{home}" if self._is_old else home] = copy
        return copy

    def _experiment_folder(self, home: str, folder: Path) -> Path:
        """Pins what a run saves of the folder in any case, and returns its place in the copy."""
        copy = self._copy_of(home, folder)
        for name in (EXPERIMENT_FILE, "case.py"):
            copy.pin(copy.folder / name)
        if copy in self.of_originals:
            small, large = sendable_files(folder, copy.repository)
            self._copies.left_out[home] = [str(path.relative_to(folder)) for path in large]
            for path in (*small, folder / "analysis.py"):
                copy.pin(copy.path_of(path))
            _pin_config_files(copy, self._job.config_files)
            if any(variant.functions() for variant in self._job.experiment.variants):
                _remember_modules(copy)
        if not self._saved:
            unseen_reads.prepare(copy)
        return copy.folder

    def _named_files(self, kind: str, files: Mapping[str, Path]) -> dict[str, Path]:
        """Pins files that the config names. Those of one folder share a working copy."""
        by_folder: dict[Path, WorkingCopy] = {}
        pinned = {}
        for text, path in files.items():
            folder = normalized(path).parent
            if folder not in by_folder:
                by_folder[folder] = self._copy_of(f"{kind}/{len(by_folder)}", folder)
            copy = by_folder[folder]
            pinned[text] = copy.folder / path.name
            if not pinned[text].is_file():
                if not path.is_file():
                    raise InputError(f"There is no file {path}, which '{text}' stands for.")
                # Its folder is too crowded to have been mirrored.
                copy.put(pinned[text], path)
            copy.pin(pinned[text])
        return pinned

    def _pin_sources(
        self, device: DeviceInfo, folders: Mapping[Path, Path], moved: Mapping[str, Path]
    ) -> None:
        """Pins each variant's source and headers, before any compiler starts.

        `folders` and `moved` hold the new place of each folder, and of each absolute `source`.
        """
        builds: dict[WorkingCopy | None, set[Build]] = {}
        for variant in self._job.experiment.variants:
            for build in sample_builds(variant, self._job.experiment, device):
                for folder, source in variant.sources:
                    copy = WorkingCopy.around(moved.get(str(source), folders[folder]))
                    builds.setdefault(copy, set()).add(
                        replace(build, source=source, more_sources=())
                    )
        checkout = self._checkout
        old_headers = {checkout.repository: checkout.folder} if checkout else None
        for copy, own_builds in builds.items():
            assert copy
            for path, content in files_to_save(own_builds, old_headers).items():
                target = copy.path_of(path)
                if content == path and target.exists():
                    copy.pin(target)
                else:
                    copy.put(target, content)
            for build in own_builds:
                # Relative include paths start from the folder that holds this file.
                copy.pin(copy.path_of(experiment_folder(build.source) / EXPERIMENT_FILE))


def _pin_config_files(copy: WorkingCopy, contents: Mapping[Path, bytes]) -> None:
    """Pins the folder's YAML files as they were composed, which may have been long ago."""
    for file, content in contents.items():
        path = copy.path_of(file)
        if path.is_relative_to(copy.folder):
            copy.pin(path)
            if not path.is_file() or path.read_bytes() != content:
                copy.put(path, content)


def _remember_modules(copy: WorkingCopy) -> None:
    """Keeps the repository's Python as it is now, since a function may import some of it late."""
    if copy.repository is None:
        return
    listing = ["ls-files", "--cached", "--others", "--exclude-standard", "*.py"]
    paths = [copy.repository / name for name in git_list(copy.repository, *listing)]
    readable = [path for path in paths if path.is_file() and os.access(path, os.R_OK)]
    own = [path for path in readable if not is_installed(path)]
    if len(own) <= _MOST_MODULES:
        copy.remember(own)


def sample_builds(variant: Variant, experiment: Experiment, device: DeviceInfo) -> set[Build]:
    """Builds with each value of the knobs that could name a header. Compilers pin any others."""
    params = experiment.params
    first = {name: values[0] for name, values in params.items()}
    points: list[Point] = [first]
    for key, text in variant.expressions(params):
        for name in parse(text).names:
            for value in params[name][1:_MOST_VALUES]:
                if key == "options" or isinstance(value, str):
                    points.append({**first, name: value})
    builds, evaluate = set(), Evaluator(device)
    for point in points:
        # The planner reports an expression that fails, unless `where` leaves that point out.
        with suppress(InputError):
            builds.add(replace(variant.configure(point, {}, evaluate).build, kernel=""))
    return builds


def _hand_back_written_files(copy: WorkingCopy) -> None:
    """Puts what the user's code wrote beside itself, such as a cache, where it meant it to go."""
    pinned = copy.pinned()
    for path in copy.entries(copy.tree):
        is_temporary = path.name.endswith(".draft") or "__pycache__" in path.parts
        if is_temporary or path.is_symlink() or path.stat().st_mtime_ns == pinned.get(path):
            continue
        original = copy.original_of(path)
        # The original folder may be read-only, and the run's results matter more.
        with suppress(OSError):
            was_edited_meanwhile = path in pinned and original.stat().st_mtime_ns != pinned[path]
            if not was_edited_meanwhile:
                original.parent.mkdir(parents=True, exist_ok=True)
                replace_by_copy(original.resolve(), path)
