"""What differs between two saved runs or sweeps, apart from their times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpubench.regression.pairs import Pair, job_manifests
from gpubench.report.words import listing
from gpubench.store.folder import BASES
from gpubench.store.manifest import Manifest
from gpubench.store.run import Run

CARD_UUID = "card's UUID"
_MOST_NAMES = 12
# With the values that describe a run from before they existed.
_SETTINGS_THAT_OLD_RUNS_LACK = {"load": "burst", "check": True, "mode": ["forward"]}


class Difference(NamedTuple):
    what: str
    how: str


class _SavedFile(NamedTuple):
    # "source" or "data".
    kind: str
    experiment: str
    name: str


def differences(old: Run, new: Run, pairs: Sequence[Pair]) -> list[Difference]:
    before, after = (list(job_manifests(run).values()) or [run.manifest] for run in (old, new))
    found = [*_environment(before, after), *_files(before, after), *_machine_code(pairs)]
    # A GPU and the CPU give different checksums for the same inputs.
    if len({manifest["device"].get("kind") for manifest in (*before, *after)}) == 1:
        found += _inputs(pairs)
    return found


def worded(found: Sequence[Difference]) -> str:
    if not found:
        return "Nothing differs in card, driver, compiler, packages, source, SASS or inputs."
    width = max(len(difference.what) for difference in found)
    return "\n".join(["What differs:", *(f"  {what:{width}}  {how}" for what, how in found)])


def _environment(before: Sequence[Manifest], after: Sequence[Manifest]) -> Iterator[Difference]:
    old, new = _facts(before), _facts(after)
    for what in {**old, **new}:
        # Another model of card has another UUID, of course.
        is_implied = what == CARD_UUID and old["card"] != new["card"]
        if old[what] != new[what] and not is_implied:
            yield Difference(what, _change_of_values(old[what], new[what]))


def _change_of_values(old: set[str], new: set[str]) -> str:
    """Such as `580 → 590`, or `-DB gone`. It leaves out the values that both sides have."""
    removed, added = ", ".join(sorted(old - new)), ", ".join(sorted(new - old))
    if old & new and not added:
        return f"{removed} gone"
    if old & new and not removed:
        return f"{added} new"
    return f"{removed or 'none'} → {added or 'none'}"


def _facts(manifests: Sequence[Manifest]) -> defaultdict[str, set[str]]:
    """The values of each fact, such as the driver. A sweep's jobs may have had several."""
    facts = defaultdict[str, set[str]](set)
    for manifest in manifests:
        settings = _SETTINGS_THAT_OLD_RUNS_LACK | manifest["settings"]
        named = {
            "card": manifest["device"].get("name"),
            CARD_UUID: manifest["device"].get("uuid"),
            "driver": manifest["device"].get("driver"),
            "compiler": manifest["compiler"],
            **manifest["packages"],
            **{name: value for name, value in settings.items() if name != "device"},
            "git commit": manifest["git_commit"],
        }
        for what, value in named.items():
            facts[what] |= set() if value in (None, "") else {str(value)}
        facts["flags"].update(manifest["flags"])
        for override in manifest["overrides"]:
            if override.partition("=")[0] not in ("experiment", *settings):
                facts["overrides"].add(override)
    return facts


def _files(before: Sequence[Manifest], after: Sequence[Manifest]) -> Iterator[Difference]:
    several_experiments = len({manifest["experiment"] for manifest in (*before, *after)}) > 1
    old, new = _hashes(before), _hashes(after)
    changes = defaultdict(list)
    for file in {**old, **new}:
        name = f"{file.experiment}/{file.name}" if several_experiments else file.name
        if file not in new:
            changes[file.kind].append(f"{name} gone")
        elif file not in old:
            changes[file.kind].append(f"{name} new")
        elif old[file] != new[file]:
            changes[file.kind].append(f"{name} changed")
    return (Difference(kind, listing(texts, _MOST_NAMES)) for kind, texts in changes.items())


def _hashes(manifests: Sequence[Manifest]) -> dict[_SavedFile, set[str]]:
    """The hashes of each source and data file. A sweep's jobs may have saved several versions."""
    hashes = defaultdict(set)
    for manifest in manifests:
        experiment = manifest["experiment"]
        for name, digest in manifest["sources"].items():
            hashes[_SavedFile("source", experiment, name)].add(digest)
        for number, base in enumerate(manifest.get("bases", ()), start=1):
            for name, digest in base["sources"].items():
                hashes[_SavedFile("source", experiment, f"{BASES}/{number}/{name}")].add(digest)
        for name, file in manifest["files"].items():
            hashes[_SavedFile("data", experiment, name)].add(file["sha256"])
    return hashes


def _machine_code(pairs: Sequence[Pair]) -> Iterator[Difference]:
    if variants := [pair.row["variant"] for pair in pairs if pair.differs_in("sass_hash")]:
        yield Difference("SASS", f"changed in {listing(variants, _MOST_NAMES)}")


def _inputs(pairs: Sequence[Pair]) -> Iterator[Difference]:
    if problems := [pair.row["problem"] for pair in pairs if pair.differs_in("inputs_hash")]:
        yield Difference("inputs", f"changed at {listing(f'({name})' for name in problems)}")
