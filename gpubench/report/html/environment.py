"""The page's last sections: where the runs were made, and how to repeat them."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gpubench.report.rates import RateUnit, ceilings
from gpubench.report.results import Results
from gpubench.report.words import dotted, listing, number
from gpubench.store.run import Run

_MOST_VALUES = 12


def rerun_command(run: Run) -> str:
    return shlex.join(["gpubench", "rerun", f"./{run.folder.resolve().name}"])


def commands(runs: list[Run], overrides: Iterable[list[str]]) -> list[tuple[str, str]]:
    """Each way to repeat the runs: what it does, and its commands."""
    if not runs:
        return []
    as_started = (shlex.join(["gpubench", *arguments]) for arguments in overrides)
    return [
        ("On the same inputs, from beside the run's folder:", "\n".join(map(rerun_command, runs))),
        ("As it was started:", "\n".join(as_started)),
    ]


def card_and_date(all_results: Iterable[Results]) -> str:
    """The line that goes with a copied table."""
    manifests = [results.manifest for results in all_results]
    cards = listing(manifest["device"]["name"] for manifest in manifests)
    return dotted(cards, listing(str(manifest.get("started", ""))[:10] for manifest in manifests))


def environment(runs: Mapping[str, Results]) -> Iterator[tuple[str, list[str]]]:
    """Each fact's title and its value. Where the runs differ, it has a line for each value."""
    runs_by_value: dict[str, dict[str, list[str]]] = {}
    for name, results in runs.items():
        for title, value in _facts(results).items():
            runs_by_value.setdefault(title, {}).setdefault(value, []).append(name)
    for title, values in runs_by_value.items():
        lines = [
            f"{listing(names)}: {value}" if len(values) > 1 else value
            for value, names in values.items()
            if value
        ]
        if len(lines) > _MOST_VALUES:
            lines[_MOST_VALUES:] = [f"and {len(lines) - _MOST_VALUES:,} more"]
        if lines:
            yield title, lines


def _facts(results: Results) -> dict[str, str]:
    def pairs(values: Mapping[str, Any], link: str = "=") -> str:
        return ", ".join(f"{k}{link}{v}" for k, v in values.items() if v is not None)

    manifest, unit = results.manifest, RateUnit.of(results.timed)
    device, copy = manifest["device"], manifest["copy_gb_per_s"]
    return {
        "Started": manifest.get("started", ""),
        "Device": dotted(device.get("name"), device.get("arch")),
        "Driver": device.get("driver"),
        "Copy bandwidth": copy and f"{number(copy)} GB/s, read plus written",
        "Peak rates": pairs({k: unit.text(v) for k, v in ceilings(results.timed).items()}, " "),
        "Clocks": pairs(manifest["clocks"] or {}),
        "NVRTC": manifest["compiler"],
        "Flags": " ".join(manifest["flags"]),
        "Settings": pairs(manifest["settings"]),
        "Packages": pairs(manifest["packages"], " "),
        "Git commit": manifest["git_commit"],
    }
