"""What every format starts from: the best rows of a run, or of all a sweep's jobs."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from gpubench.errors import InputError
from gpubench.model import Row
from gpubench.ranking.speedup import is_narrow
from gpubench.report.notices import faulty_on_cpu
from gpubench.report.results import Results, grouped
from gpubench.store.manifest import Manifest
from gpubench.store.row import is_small_check
from gpubench.store.run import Run, load_jobs
from gpubench.store.snapshot import old_variants


@dataclass(frozen=True)
class ExportRow:
    """A row, with the job that it belongs to."""

    results: Results
    row: Row

    @property
    def manifest(self) -> Manifest:
        return self.results.manifest

    @property
    def card(self) -> str:
        return self.manifest["device"]["name"]

    @property
    def problem_key(self) -> Hashable:
        """Equal for the rows of any jobs that did the same work, and were timed alike."""
        row = self.row
        # Two experiments in different folders may have one name.
        experiment = row["experiment"], str(self.manifest["config"].get("experiment"))
        load = self.manifest["settings"].get("load")
        return experiment, self.card, row["timing"], str(load), row["problem"]

    @property
    def cpu_fault(self) -> str:
        """What the CPU check found in the row's variant, or "" if it found nothing."""
        fault = faulty_on_cpu(self.manifest).get(self.row["variant"])
        return f"The CPU check found a fault: {fault['message']}" if fault else ""

    @property
    def doubts(self) -> list[str]:
        """Why the row may be wrong on other inputs. They go wherever its speed is claimed."""
        condition = self.row["warning"] if is_narrow(self.row) else ""
        return list(filter(None, [condition, self.cpu_fault]))


@dataclass(frozen=True)
class SavedRun:
    """A run or a sweep, as the results of each of its jobs."""

    run: Run

    @cached_property
    def jobs(self) -> list[Results]:
        if self.run.manifest["kind"] == "run":
            return [Results(self.run)]
        listed = self.run.manifest["jobs"]
        runs = load_jobs(self.run.folder, listed)
        if self.run.manifest["complete"] and len(runs) < len(listed):
            raise InputError(
                f"{self.run.folder} lacks the folders of some jobs. Copy the whole sweep."
            )
        return list(map(Results, runs.values()))

    @cached_property
    def best(self) -> list[ExportRow]:
        """Each variant's fastest row at each problem, over all the jobs that timed it."""
        entries = [
            ExportRow(job, row)
            for job in self.jobs
            for row in job.timed
            if row["best"] and row["variant"] not in old_variants(job.manifest)
        ]
        rivals = grouped(entries, lambda entry: (entry.problem_key, entry.row["variant"]))
        return list(map(_fastest, rivals.values()))

    @property
    def unfinished_note(self) -> str:
        """A sentence that every format shows if the run is unfinished, and else ""."""
        if self.run.manifest["complete"]:
            return ""
        return "The run is unfinished, so results are missing. `gpubench resume` finishes it."

    @property
    def has_one_problem(self) -> bool:
        """Whether it is finished and has a single problem, counting those that have no time."""
        problems = {
            ExportRow(job, row).problem_key
            for job in self.jobs
            for row in job.rows
            if not is_small_check(row["problem"], row["problem_name"])
        }
        return len(problems) == 1 and not self.unfinished_note


def _fastest(entries: list[ExportRow]) -> ExportRow:
    """The entry of the fastest configuration, among those without a fault if there are any."""
    typical = []
    for repeats in grouped(entries, _configuration_key).values():
        # The median, since the fastest of several repeats would be the luckiest.
        repeats.sort(key=lambda entry: entry.row["time_us"])
        typical.append(repeats[len(repeats) // 2])
    return min(typical, key=lambda entry: (bool(entry.cpu_fault), entry.row["time_us"]))


def _configuration_key(entry: ExportRow) -> Hashable:
    """Equal for jobs that timed the same knobs again, with the same seed or another."""
    overrides = tuple(text for text in entry.manifest["overrides"] if not text.startswith("seed="))
    return entry.row["knobs"], overrides
