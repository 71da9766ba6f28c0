"""Which of a problem's rows a job runs: all of them, or those of a search."""

import os
import time
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from math import inf

import numpy as np

from gpubench.config.job import Job
from gpubench.jobs.batches import SMALL_PROBLEM_ROWS, in_batches, running_order
from gpubench.jobs.builds import Builds
from gpubench.jobs.problem import Problem
from gpubench.store.columns import point_of
from gpubench.store.row import ResultRow
from gpubench.store.writer import RunWriter


def sure_to_run(job: Job, problem: Problem) -> list[int]:
    """The positions that are known before any has run, in their order.

    A new search has none. A repeated one has those that the first tried.
    """
    if not job.experiment.searched:
        return running_order(problem)
    saved_search = job.searches.get(problem.key, {})
    return [
        position
        for name, variant_rows in problem.variants.items()
        if name in saved_search
        for position in variant_rows.positions_of(saved_search[name]["tried"])
    ]


class Picker:
    """Picks the batches of one problem. The caller adds each batch's rows to `rows`."""

    def __init__(
        self,
        job: Job,
        problem: Problem,
        rows: Mapping[int, ResultRow],
        builds: Builds,
        writer: RunWriter,
    ) -> None:
        self._job, self._problem, self._rows = job, problem, rows
        self._builds, self._writer = builds, writer
        self.is_search = job.experiment.searched and not problem.check_only
        spent_before_resume_s = max((row.get("tried_s") or 0 for row in rows.values()), default=0)
        self._began_s = time.monotonic() - spent_before_resume_s

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._began_s

    def picks(self) -> Iterator[list[int]]:
        if positions := sure_to_run(self._job, self._problem):
            return self._in_batches(positions)
        if self.is_search:
            return self._searched()
        # The finalists of a search, at a small size.
        return self._in_batches(sorted(set(self._with_knobs_of("finalist"))))

    def _in_batches(self, positions: list[int]) -> Iterator[list[int]]:
        return in_batches(positions, self._rows, partial(self._builds.is_built, self._problem))

    def leaders_us(self, positions: list[int]) -> dict[int, float]:
        """In a large problem, each row's time to beat: 0 if it is there only as a reference."""
        if len(self._problem) <= SMALL_PROBLEM_ROWS:
            return {}
        best_us: dict[str, float] = {}
        for row in self._rows.values():
            if row.is_timed:
                best_us[row["variant"]] = min(row["time_us"], best_us.get(row["variant"], inf))
        leaders_us = {}
        for position in positions:
            variant = self._problem[position].variant.name
            leaders_us[position] = 0 if position in self._rows else best_us.get(variant, inf)
        return leaders_us

    def save_search(self) -> None:
        """Saves what a search tried, for the report and for `rerun`."""
        search = {}
        for name, variant_rows in self._problem.variants.items():
            tried = [position for position in self._rows if position in variant_rows.positions]
            search[name] = {
                "configurations": len(variant_rows.positions),
                "tried": [variant_rows.point_number(position) for position in tried],
            }
        self._writer.note(search={**self._writer.manifest["search"], self._problem.key: search})

    def _with_knobs_of(self, flag: str) -> Iterator[int]:
        """The positions with the knobs of the saved rows whose `flag` is true, newest first."""
        resized = self._job.experiment.small if self._problem.check_only else {}
        for row in reversed(self._writer.rows.values()):
            if row.get(flag):
                point = {key: value for key, value in point_of(row).items() if key not in resized}
                yield from self._problem.matching(row["variant"], point)

    def _searched(self) -> Iterator[list[int]]:
        # It imports SciPy, which is slow.
        from gpubench.jobs.search import search

        problem, rows, settings = self._problem, self._rows, self._job.settings
        assert settings.search_s
        variants = problem.variants.values()
        batches = search(
            variants,
            rows,
            starts=list(self._with_knobs_of("best")),
            first_ready=partial(self._builds.first_ready, problem),
            cores=len(os.sched_getaffinity(0)),
            rng=np.random.default_rng([settings.seed, zlib.crc32(problem.key.encode())]),
        )
        while self.spent_s < settings.search_s and (batch := next(batches, None)):
            yield batch
        # However short the time, no variant is left out.
        first_of_untried = [
            variant.positions[0]
            for variant in variants
            if not any(position in variant.positions for position in rows)
        ]
        yield from self._in_batches(first_of_untried)
