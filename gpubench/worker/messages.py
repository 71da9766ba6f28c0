"""What a job and its worker say to each other. Rows are named by position in their problem."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpubench.check.guards import GUARD_BYTES
from gpubench.config.job import Experiment
from gpubench.findings.finding import Finding, message_of
from gpubench.model import Kernel, Launch, Mode, Point, Settings, Status
from gpubench.timing.schedule import BEHIND_IN_SEARCH, FAR_BEHIND
from gpubench.variants.variant import Compiled, Configuration


@dataclass(frozen=True)
class Batch:
    """Rows of one problem that are checked and timed together."""

    experiment: Experiment
    settings: Settings
    # The problem's key and parameters.
    problem: str
    params: Point
    rows: Mapping[int, tuple[Configuration, Compiled]]
    timed: bool
    # The first variant's rows. One of them gives the right answer, where the case has none.
    baselines: tuple[tuple[Configuration, Compiled], ...] = ()
    # Which pass of a function is checked and timed. It is not among `params`.
    mode: Mode = "forward"
    # The variants that have so many rows in this problem that only the best get other inputs.
    tuned: frozenset[str] = frozenset()
    # `confirm` times the winners of the problem's other batches again.
    phase: str = "sweep"
    # By row, its variant's best time so far. Rows that are far behind get few samples.
    leaders_us: Mapping[int, float] = field(default_factory=dict)
    # Run each sample alone, to find out which row fails while being timed.
    careful: bool = False
    guard_bytes: int = GUARD_BYTES
    # For a pass under the profiler: the number by which each row is known in its table.
    marks: Mapping[int, int] = field(default_factory=dict)
    # The made-up inputs on which a row, or for None the baseline, has crashed or hung.
    crashes: frozenset[tuple[int | None, str]] = frozenset()
    # For each row that has a `prebuild`, where PyTorch builds its extensions.
    extension_folders: Mapping[int, Path] = field(default_factory=dict)

    @property
    def is_under_tool(self) -> bool:
        """Whether it runs under the profiler, or the sanitizer, which needs no guard bands."""
        return bool(self.marks) or not self.guard_bytes

    @property
    def is_sustained(self) -> bool:
        return self.phase == "confirm" and self.settings.load == "sustained"

    def contenders(self, times_us: Mapping[int, float]) -> set[int]:
        if not self.leaders_us:
            return set(times_us)
        variants = {row: self.rows[row][0].variant.name for row in times_us}
        # The slowest come first, so that each variant ends with its fastest.
        slowest_first = sorted(times_us, key=times_us.__getitem__, reverse=True)
        best_us = {variants[row]: times_us[row] for row in slowest_first}
        reach = BEHIND_IN_SEARCH if self.settings.search_s else FAR_BEHIND
        return {
            row
            for row, time_us in times_us.items()
            if time_us <= reach * min(self.leaders_us[row], best_us[variants[row]])
        }

    def without(self, rows: Container[int]) -> "Batch":
        return replace(self, rows={row: pair for row, pair in self.rows.items() if row not in rows})


@dataclass(frozen=True)
class Outcome:
    """A batch's last word on one row."""

    row: int
    status: Status
    # Why it has no time.
    causes: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    launched: tuple[tuple[Kernel, Launch], ...] = ()
    # Columns of the results.
    columns: Mapping[str, Any] = field(default_factory=dict)
    # Columns of the samples.
    samples: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Whether it may allocate its outputs itself.
    returns_outputs: bool = False

    @property
    def message(self) -> str:
        return message_of(self.causes)


@dataclass(frozen=True)
class Finished:
    """The end of a batch. Rows with no outcome yet need a fresh worker."""

    # Facts for the manifest.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Whether the device, or the data on it, can no longer be trusted.
    corrupted: bool = False
    bad_case: bool = False
    # Whether the worker has not begun the batch, because earlier problems have left it unfit.
    is_declined: bool = False
    # Why it is corrupted, or `case()` failed.
    causes: tuple[Finding, ...] = ()
