"""Runs one problem's batches and its finals, and saves their rows."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from math import inf

from gpubench.config.job import Job
from gpubench.jobs.batches import with_references
from gpubench.jobs.builds import Builds
from gpubench.jobs.cpu_check import CpuCheck
from gpubench.jobs.finals import Finals
from gpubench.jobs.picker import Picker
from gpubench.jobs.prebuilding import Prebuilding
from gpubench.jobs.problem import Problem
from gpubench.jobs.profiling import Profiling
from gpubench.jobs.review import Review
from gpubench.jobs.rows import BatchFacts, RowMaker
from gpubench.jobs.sanitizing import Sanitizing
from gpubench.model import Phase, Row
from gpubench.store.row import ResultRow
from gpubench.store.writer import RunWriter
from gpubench.worker.messages import Outcome
from gpubench.worker.supervisor import Worker


@dataclass(frozen=True)
class Stages:
    """The parts of a job that all its problems pass through, in their order."""

    builds: Builds
    prebuilding: Prebuilding
    sanitizing: Sanitizing
    worker: Worker
    row_maker: RowMaker
    review: Review
    # Saves a batch while the worker has the next. It takes one task at a time.
    saver: Executor
    writer: RunWriter
    cpu_check: CpuCheck
    profiling: Profiling | None


class ProblemRun:
    """Nothing runs until `batches` is iterated."""

    def __init__(self, job: Job, problem: Problem, stages: Stages) -> None:
        self._job, self._problem, self._stages = job, problem, stages
        # By position. After a resume, it starts with the rows that were saved.
        self._rows = problem.by_position(stages.writer.rows_of(problem.key))
        self._picker = Picker(job, problem, self._rows, stages.builds, stages.writer)
        numbers = (row.get("clock_group") or 0 for row in self._rows.values())
        self._batch_number = max(numbers, default=0)
        # By phase, the samples that are not yet saved. Only the last race's are kept.
        self._samples: dict[Phase, list[Row]] = {}
        # The rows that have been handed to the saver, in their order, and its latest task.
        self._saved = dict(self._rows)
        self._saving: Future[None] | None = None

    def batches(self) -> Iterator[tuple[list[ResultRow], float]]:
        """Has each batch saved, and yields its new rows and the work done so far.

        Work is in seconds for a search, and else in rows. After the last batch it is infinite.
        """
        yield list(self._rows.values()), self._work_done()
        picks = self._picker.picks()
        picked = next(picks, [])
        while True:
            new = self._sweep(picked)
            picked = next(picks, [])
            if not picked:
                break
            self._wait_for_saver()
            self._saving = self._stages.saver.submit(self._save, None, *self._take_unsaved(new))
            yield [self._rows[position] for position in new], self._work_done()
        # The last batch is saved with the finals, so that a saved problem is a settled one.
        right = [position for position, row in self._rows.items() if row.is_right]
        Finals(self._job, self._problem, self._rows, self._run_batch).run()
        self._wait_for_saver()
        if self._picker.is_search:
            self._picker.save_search()
        self._save(self._problem.key, *self._take_unsaved(self._unsaved_in_order()))
        failed_late = [position for position in right if not self._rows[position].is_right]
        yield [self._rows[position] for position in sorted({*new, *failed_late})], inf

    def _sweep(self, picked: list[int]) -> list[int]:
        """Runs those rows beside their references, and returns the positions whose rows changed."""
        positions = with_references(self._problem, picked, self._rows)
        changed = []
        for position, row in self._run_batch(positions, "sweep").items():
            earlier = self._rows.get(position)
            # A reference from an earlier batch is here for the ratios alone, unless it now fails.
            if earlier is None or not row.is_timed:
                self._rows[position] = earlier.followed_by(row) if earlier else row
                changed.append(position)
        return changed

    def _run_batch(self, positions: list[int], phase: Phase) -> dict[int, ResultRow]:
        problem, stages = self._problem, self._stages
        outcomes = self._outcomes(positions, phase) if positions else {}
        if stages.profiling:
            stages.profiling.note_kernels(problem, outcomes.values())
        if phase == "sweep":
            stages.cpu_check.look_ahead(problem, outcomes.values())
        self._samples[phase] = [
            stages.row_maker.samples(problem, outcome, phase)
            for position, outcome in sorted(outcomes.items())
            if outcome.samples and (phase == "confirm" or position not in self._rows)
        ]
        self._batch_number += 1
        facts = BatchFacts(
            self._batch_number,
            stages.worker.facts.get("copy_gb_per_s"),
            tried_s=self._picker.spent_s if self._picker.is_search else None,
        )
        rows = stages.row_maker.rows(problem, outcomes, facts)
        return {position: stages.review.warned(row) for position, row in rows.items()}

    def _outcomes(self, positions: list[int], phase: Phase) -> dict[int, Outcome]:
        problem, stages = self._problem, self._stages
        batch, outcomes = stages.builds.batch(problem, positions)
        stages.builds.disassemble_ahead(batch)
        outcomes |= stages.sanitizing.failures(problem, positions)
        outcomes |= stages.prebuilding.failures(problem, positions)
        batch = stages.prebuilding.with_folders(batch.without(outcomes))
        if phase == "sweep":
            batch = replace(batch, leaders_us=self._picker.leaders_us(positions))
        elif phase == "confirm":
            batch = replace(batch, phase=phase)
        else:
            batch = replace(batch, phase=phase, timed=False, tuned=frozenset())
        outcomes |= stages.worker.run(batch)
        return stages.sanitizing.with_warnings(problem, outcomes)

    def _take_unsaved(self, positions: list[int]) -> tuple[list[ResultRow], list[Row]]:
        """Those rows and the new samples, which from now on count as saved."""
        rows = {position: self._rows[position] for position in positions}
        if self._problem.check_only:
            rows = {position: row for position, row in rows.items() if row.failed}
            self._stages.review.note_small_rows(rows.values())
        for position, row in rows.items():
            self._saved.pop(position, None)
            self._saved[position] = row
        samples = [entry for entries in self._samples.values() for entry in entries]
        self._samples.clear()
        return list(rows.values()), samples

    def _save(
        self, finished_problem: str | None, rows: list[ResultRow], samples: list[Row]
    ) -> None:
        writer, machine_code = self._stages.writer, self._stages.builds.machine_code
        writer.note(**self._stages.worker.facts)
        writer.add(finished_problem, machine_code.save(rows, writer), samples)

    def _wait_for_saver(self) -> None:
        """Raises what it raised, such as on a full disk."""
        if self._saving:
            self._saving.result()

    def _unsaved_in_order(self) -> list[int]:
        """The positions to save, so that the problem's saved rows are up to date and in order."""
        positions, saved = sorted(self._rows), list(self._saved.values())
        unchanged = 0
        while unchanged < len(saved) and saved[unchanged] == self._rows[positions[unchanged]]:
            unchanged += 1
        return positions[unchanged:]

    def _work_done(self) -> float:
        return self._picker.spent_s if self._picker.is_search else len(self._rows)
