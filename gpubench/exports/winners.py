"""The winner of each problem: its knobs, and how it was compiled and launched."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from gpubench.compile.flags import read_flags
from gpubench.config.schema import saved_variants
from gpubench.errors import Failure, InputError
from gpubench.exports.entries import ExportRow, SavedRun
from gpubench.expressions import Evaluator
from gpubench.model import DeviceInfo, Point
from gpubench.report.results import grouped
from gpubench.store.columns import point_of
from gpubench.store.folder import MANIFEST
from gpubench.store.snapshot import old_variants


@dataclass(frozen=True)
class Winner:
    """Its fields are the keys of `export --format json`."""

    experiment: str
    card: str
    arch: str
    timing: str
    problem: Point
    variant: str
    knobs: Point
    kernel: str | None
    defines: dict[str, str]
    options: list[str]
    launch: dict[str, Any] | None
    time_us: float
    time_low_us: float
    time_high_us: float
    beaten_by: list[str]
    warning: str
    findings: list[str]
    complete: bool


def winners(saved: SavedRun) -> list[Winner]:
    """One winner for each problem with a time, however many of a sweep's jobs timed it."""
    by_problem = grouped(saved.best, lambda entry: entry.problem_key)
    return [_describe(min(entries, key=_rank), saved) for entries in by_problem.values()]


def _rank(entry: ExportRow) -> tuple[bool, bool, float]:
    """The lowest wins. A library that is there to be beaten has no knobs to hand over."""
    return not entry.row["knobs"], bool(entry.cpu_fault), entry.row["time_us"]


def _describe(entry: ExportRow, saved: SavedRun) -> Winner:
    row = entry.row
    point = _typed_point(entry)
    knobs = {name: value for name, value in point.items() if _is_knob(name, row["knobs"])}
    faster = _faster_entries(entry)
    warnings = [row["warning"], entry.cpu_fault, saved.unfinished_note]
    for rival in faster:
        warnings += [f"{rival.row['variant']} is faster, but: {doubt}" for doubt in rival.doubts]
    return Winner(
        experiment=row["experiment"],
        card=entry.card,
        timing=row["timing"],
        problem={name: value for name, value in point.items() if name not in knobs},
        variant=row["variant"],
        knobs=knobs,
        **_build_and_launch(entry, point),
        time_us=row["time_us"],
        time_low_us=row["time_low_us"],
        time_high_us=row["time_high_us"],
        beaten_by=[rival.row["variant"] for rival in faster],
        warning="\n".join(filter(None, warnings)),
        findings=row["findings"].split(),
        complete=not saved.unfinished_note,
    )


def _is_knob(name: str, knobs_label: str) -> bool:
    return f", {name}=" in f", {knobs_label}"


def _typed_point(entry: ExportRow) -> Point:
    """The row's parameters as the config has them. A column with a fraction holds 2 as 2.0."""
    point = point_of(entry.row)
    typed: dict[str, Any] = {}
    for name, value in point.items():
        listed = (entry.manifest["config"].get("params") or {}).get(name)
        declared = listed if isinstance(listed, list) else [listed]
        typed[name] = declared[declared.index(value)] if value in declared else value
    return typed


def _faster_entries(entry: ExportRow) -> list[ExportRow]:
    """The other variants of the entry's own job that are clearly faster at its problem."""
    faster = []
    for row in entry.results.best[entry.row["problem"]]:
        ratio = entry.results.versus(row, entry.row)
        if (
            ratio
            and ratio.verdict == "faster"
            and row["variant"] not in old_variants(entry.manifest)
        ):
            faster.append(ExportRow(entry.results, row))
    return faster


def _build_and_launch(entry: ExportRow, point: Point) -> dict[str, Any]:
    """The winner's `arch`, `kernel`, `defines`, `options` and `launch`, from the saved config."""
    manifest, folder = entry.manifest, entry.results.run.folder
    card = manifest["device"]
    if not manifest["sources"]:
        # `measure` times functions, and compiles nothing itself.
        return {"arch": card["arch"], "kernel": None, "defines": {}, "options": [], "launch": None}
    try:
        variant = saved_variants(manifest["config"], folder)[entry.row["variant"]]
        device = DeviceInfo(**{key.name: card[key.name] for key in fields(DeviceInfo)})
        configuration = variant.configure(point, {}, Evaluator(device))
        flags, launch = read_flags(configuration.build), configuration.launch
    except (KeyError, Failure) as error:
        raise InputError(
            f"{folder / MANIFEST} is damaged: its config does not fit the results ({error}). "
            "Restore it from an unedited copy of the run."
        ) from None
    return {
        "arch": flags.arch or card["arch"],
        "kernel": configuration.build.kernel if launch else None,
        "defines": flags.defines,
        "options": flags.options,
        "launch": asdict(launch) if launch else None,
    }
