"""Which of a problem's rows a job runs: all of them, or those of a search."""

import os
import time
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from math import inf

import numpy as np

from gpubench.config.job import Job
from gpubench.jobs.batches import SMALL_PROBLEM_ROWS, in_turn, running_order
from gpubench.jobs.builds import Builds
from gpubench.jobs.problem import Problem
from gpubench.model import Row, Status
from gpubench.store.columns import point_of
from gpubench.store.writer import RunWriter


def foreseen(job: Job, problem: Problem) -> list[int]:
    """The rows that are sure to run, in their order."""
    if not job.experiment.searched:
        return running_order(problem)
    tried = job.searches.get(problem.key, {})
    families = problem.variants.items()
    return [at for name, it in families if name in tried for at in it.holding(tried[name]["tried"])]


class Picker:
    """For one problem. It reads `rows` as they fill."""

    def __init__(
        self, job: Job, problem: Problem, rows: Mapping[int, Row], builds: Builds, writer: RunWriter
    ) -> None:
        self._job, self._problem, self._rows = job, problem, rows
        self._builds, self._writer = builds, writer
        self.is_search = job.experiment.searched and not problem.check_only
        spent_s = max((row.get("tried_s") or 0 for row in rows.values()), default=0)
        self._began_s = time.monotonic() - spent_s

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._began_s

    def picks(self) -> Iterator[list[int]]:
        if positions := foreseen(self._job, self._problem):
            return in_turn(positions, self._rows)
        if self.is_search:
            return self._searched()
        # The finalists of a search, at a small size.
        return in_turn(sorted(set(self._like("finalist"))), self._rows)

    def leaders_us(self, positions: list[int]) -> dict[int, float]:
        """In a large problem, each row's time to beat: 0 if it is there only as a reference."""
        if len(self._problem) <= SMALL_PROBLEM_ROWS:
            return {}
        best: dict[str, float] = {}
        for row in self._rows.values():
            if row["status"] == Status.OK:
                best[row["variant"]] = min(row["time_us"], best.get(row["variant"], inf))
        return {
            at: 0 if at in self._rows else best.get(self._problem[at].variant.name, inf)
            for at in positions
        }

    def record(self) -> None:
        """Saves what a search tried, for the report and for `rerun`."""
        tried = {
            name: {
                "configurations": len(it.positions),
                "tried": [
                    int(it.points[at - it.positions.start])
                    for at in self._rows
                    if at in it.positions
                ],
            }
            for name, it in self._problem.variants.items()
        }
        self._writer.note(search={**self._writer.manifest["search"], self._problem.key: tried})

    def _like(self, column: str) -> Iterator[int]:
        """The rows here with the knobs of the saved rows that the column marks, newest first."""
        resized = self._job.experiment.small if self._problem.check_only else {}
        for row in reversed(self._writer.rows.values()):
            if row.get(column):
                point = {name: it for name, it in point_of(row).items() if name not in resized}
                yield from self._problem.matching(row["variant"], point)

    def _searched(self) -> Iterator[list[int]]:
        from gpubench.jobs.search import search

        problem, rows, settings = self._problem, self._rows, self._job.settings
        assert settings.search_s
        families = problem.variants.values()
        rng = np.random.default_rng([settings.seed, zlib.crc32(problem.key.encode())])
        ready = partial(self._builds.first_ready, problem)
        cores = len(os.sched_getaffinity(0))
        chosen = search(families, rows, list(self._like("best")), ready, cores, rng)
        while self.spent_s < settings.search_s and (picked := next(chosen, None)):
            yield picked
        # However short the time, no variant is left out.
        untried = [it.positions for it in families if not any(at in it.positions for at in rows)]
        yield from in_turn([positions[0] for positions in untried], rows)
