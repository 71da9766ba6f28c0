"""Adds to a job, for `against=REV`, each of its variants as that git revision has it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpubench.config.compose import compose_revision
from gpubench.config.job import Experiment, Job, OldVersion, with_sources_moved
from gpubench.config.references import check_variant
from gpubench.config.schema import revision_experiment
from gpubench.errors import InputError
from gpubench.revisions.checkout import Checkout
from gpubench.revisions.modules import RevisionImportError
from gpubench.store import manifest, snapshot
from gpubench.store.copies import Copies
from gpubench.store.folder import AGAINST
from gpubench.store.portable import portable
from gpubench.variants.variant import Variant


@dataclass
class Revision:
    """The experiment at the revision that a job is timed against."""

    # As the user wrote it.
    name: str
    experiment: Experiment
    # The manifest's `against`, as far as it is known.
    record: dict[str, Any]
    # None if the revision's files come from a saved run.
    checkout: Checkout | None = None
    # By variant, why the revision's version of it cannot run.
    unfit: dict[str, str] = field(default_factory=dict)

    def join(self, new: Experiment, old: Experiment) -> Experiment:
        """`new`, with those of the old variants that can run. Both lie in working copies."""
        self._find_unfit_functions(self._joined(new, old))
        return self._joined(new, old)

    def manifest_entry(self, copies: Copies) -> dict[str, Any]:
        """The manifest's `against`. Its lists grow as the run reads more files."""
        if self.checkout is None:
            return self.record
        repository, places = self.checkout.repository, {}
        added: set[str] = set()
        borrowed: set[str] = set()
        for home, copy in copies.by_home.items():
            places[home] = os.path.relpath(copy.original_of(copy.folder), repository)
            for path in map(copy.original_of, copy.pinned()):
                if (
                    path.is_relative_to(repository)
                    and path.exists()
                    and not self.checkout.has(path)
                ):
                    names = borrowed if home.startswith(AGAINST) else added
                    names.add(str(path.relative_to(repository)))
        return self.record | {
            "places": {home: place for home, place in places.items() if not place.startswith("..")},
            "added_files": sorted(added),
            "borrowed_files": sorted(borrowed),
        }

    def keep_shared_variants(self, new: Experiment) -> None:
        """Drops the old variants that the working tree lacks, and those that are invalid."""
        old = {variant.name: variant for variant in self.experiment.variants}
        names = [variant.name for variant in new.variants]
        self.record["removed"] = [name for name in old if name not in names]
        self.record["new"] = [name for name in names if name not in old]
        kept = []
        for variant in (old[name] for name in names if name in old):
            try:
                check_variant(variant, self.experiment.params)
                kept.append(variant)
            except InputError as error:
                self.unfit[variant.name] = str(error)
        self.experiment = replace(self.experiment, variants=tuple(kept))

    def _find_unfit_functions(self, joined: Experiment) -> None:
        needs = {
            variant.name.removesuffix(f"@{self.name}"): variant.functions()
            for variant in joined.variants
            if joined.is_old(variant) and variant.functions()
        }
        if not needs:
            return
        try:
            with joined.functions() as functions:
                for name, needed in needs.items():
                    for function in set(needed) - functions.keys():
                        self.unfit[name] = f"case.py has no function '{function.partition('@')[0]}'"
        except RevisionImportError as error:
            self.unfit |= dict.fromkeys(needs, str(error))

    def _joined(self, new: Experiment, old: Experiment) -> Experiment:
        """Each old variant follows the new one, and is its parent."""
        fit = {variant.name: variant for variant in old.variants if variant.name not in self.unfit}
        old_names = {name: f"{name}@{self.name}" for name in fit}
        variants = []
        for variant in new.variants:
            if variant.name in old_names.values():
                raise InputError(f"against={self.name} needs the name {variant.name}. Rename that.")
            if variant.name in fit:
                change = f"the edits since {self.name}"
                variants.append(replace(variant, parent=old_names[variant.name], change=change))
                variants.append(_named_for(self.name, fit[variant.name]))
            else:
                variants.append(variant)
        unfit = {name: portable(cause) for name, cause in self.unfit.items()}
        self.record |= {"variants": old_names, "unfit": self.record.get("unfit", {}) | unfit}
        version = OldVersion(
            self.name, frozenset(old_names.values()), old.folders, old.params, old.small
        )
        return replace(new, variants=tuple(variants), old=version)


def revision_of(job: Job, scratch: Path) -> Revision | None:
    """None without `against`. A revision that no run has saved is checked out below `scratch`."""
    name = job.settings.against
    if name is None:
        return None
    if job.saved_run:
        return _saved_revision(name, job, job.saved_run)
    checkout = Checkout.create(job.experiment.folders[0], name, scratch / "revision")
    if not checkout.has(job.experiment.file):
        # The experiment is newer than the revision, though the code that it measures may not be.
        for folder in job.experiment.folders:
            if folder.is_relative_to(checkout.repository):
                checkout.path_of(folder).mkdir(parents=True, exist_ok=True)
                checkout.borrow(folder)
    checkout.borrow_untracked()
    try:
        config, folders = compose_revision(job, checkout.path_of)
        experiment = revision_experiment(job.experiment, config, folders)
    except InputError as error:
        cause = str(error).replace(f"{checkout.folder}/", "")
        raise InputError(f"against={name}: that revision's config is not valid. {cause}") from None
    outside = {text: checkout.path_of(Path(text)) for text in experiment.outside_sources}
    record = {"revision": name, "commit": checkout.commit, "config": config}
    revision = Revision(name, _with_outside_sources(experiment, outside), record, checkout)
    revision.keep_shared_variants(job.experiment)
    return revision


def _saved_revision(name: str, job: Job, run: Path) -> Revision:
    saved = manifest.read(run)
    record = dict(saved["against"])
    folders = snapshot.revision_folders(run, saved)
    experiment = revision_experiment(job.experiment, record["config"], folders)
    kept = [variant for variant in experiment.variants if variant.name in record["variants"]]
    experiment = replace(experiment, variants=tuple(kept))
    outside = snapshot.kept_files(run, saved, "against_sources")
    return Revision(name, _with_outside_sources(experiment, outside), record)


def _with_outside_sources(experiment: Experiment, files: Mapping[str, Path]) -> Experiment:
    variants = tuple(with_sources_moved(variant, files) for variant in experiment.variants)
    present = {text: file for text, file in files.items() if file.is_file()}
    return replace(experiment, variants=variants, outside_sources=present)


def _named_for(revision: str, variant: Variant) -> Variant:
    """The variant as `NAME@REV`. `Experiment.functions` names the revision's functions so too."""
    is_function = variant.entry in replace(variant, prepare=None).functions()
    return replace(
        variant,
        name=f"{variant.name}@{revision}",
        entry=f"{variant.entry}@{revision}" if is_function else variant.entry,
        prepare=f"{variant.prepare}@{revision}" if variant.prepare else None,
        prebuild=f"{variant.prebuild}@{revision}" if variant.prebuild else None,
        parent=None,
        change="",
    )
