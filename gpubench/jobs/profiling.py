"""The pass of `profile=true` and `profile=best`. It begins once all timing has ended."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import toolkit
from gpubench.devices.cuda import profiler
from gpubench.findings.finding import Caller, Finding
from gpubench.findings.jobs import NoKernelToProfile, NoProfilerFigures, NotProfiled
from gpubench.findings.nvidia_tools import ProfilerMissing
from gpubench.jobs.builds import Builds
from gpubench.jobs.lines import source_lines
from gpubench.jobs.problem import Problem
from gpubench.jobs.watching import read_logs, run_under_tool, why_stopped
from gpubench.model import Card, Kernel, Status
from gpubench.store import lines
from gpubench.store.columns import COUNTER_PREFIX
from gpubench.store.row import ResultRow, RowKey
from gpubench.store.writer import RunWriter
from gpubench.worker.messages import Batch, Outcome

_NO_LINES = (
    "The profiler's counts for {} cannot be traced to lines of your source. A library's kernels, "
    "such as CUB's, have none. For your own, install nvdisasm, or try `options: [-lineinfo]`."
)

# A problem, and a row's position in it.
_Target = tuple[Problem, int]


class Profiling:
    """Adds Nsight Compute's counts to saved rows. A row that it could not count gets a warning."""

    def __init__(self, card: Card, builds: Builds, writer: RunWriter, caller: Caller) -> None:
        self._card = replace(card, backend=profiler.BACKEND)
        self._builds, self._writer, self._caller = builds, writer, caller
        self._kernels: dict[_Target, list[Kernel]] = {}

    def note_kernels(self, problem: Problem, outcomes: Iterable[Outcome]) -> None:
        """Remembers what each row launched. For a launcher or a function, only a run tells."""
        for outcome in outcomes:
            kernels = [kernel for kernel, _ in outcome.launched]
            self._kernels.setdefault((problem, outcome.row), kernels)

    def run(self, problems: Sequence[Problem], only_best: bool) -> None:
        saved = self._writer.rows
        keys = _explained_rows(self._writer) if only_best else saved.keys()
        rows: dict[_Target, ResultRow] = {
            (problem, position): row
            for problem in problems
            for position, row in problem.by_position(self._writer.rows_of(problem.key)).items()
            if row.is_timed and row.key in keys
        }
        profiles = self._profiles(list(rows))
        with ThreadPoolExecutor() as threads:
            changed = list(threads.map(self._with_profile, rows, rows.values(), profiles))
        untraced = (row["variant"] for row in changed if row.get("lines") == "" and row.get("code"))
        self._writer.note(notes=list(map(_NO_LINES.format, untraced)))
        # With the rest, since saving a row again moves it to the end.
        all_rows = saved | {row.key: row for row in changed}
        self._writer.add(None, list(all_rows.values()), [])

    def _profiles(self, targets: Sequence[_Target]) -> list[profiler.Profile | NotProfiled]:
        program = toolkit.program("ncu")
        if not (targets and program):
            return [NotProfiled((ProfilerMissing(),))] * len(targets)
        # By problem and position, the number by which the profiler's table knows a row.
        marks: dict[Problem, dict[int, int]] = {}
        for mark, (problem, position) in enumerate(targets):
            marks.setdefault(problem, {})[position] = mark
        with TemporaryDirectory() as logs:
            command = partial(profiler.command, program)
            batches = map(self._batch, marks, marks.values())
            outcomes, start_error = run_under_tool(self._card, command, Path(logs), batches)
            texts = read_logs(Path(logs))
        by_mark: dict[int, profiler.Profile] = {}
        for text in texts:
            by_mark |= profiler.profiles(text)
        complaint = profiler.complaint("".join(texts))

        found: list[profiler.Profile | NotProfiled] = []
        for mark, (problem, position) in enumerate(targets):
            outcome, profile = outcomes.get((problem.key, position)), by_mark.get(mark)
            if outcome and outcome.status is not Status.CHECKED:
                found.append(NotProfiled(_why_failed(outcome, complaint)))
            elif not (outcome and profile):
                found.append(NotProfiled((complaint or start_error or NoProfilerFigures(),)))
            elif not profile.counters:
                found.append(NotProfiled((complaint or NoKernelToProfile(),)))
            else:
                # For a row that was timed before a resume.
                self.note_kernels(problem, [outcome])
                found.append(profile)
        return found

    def _batch(self, problem: Problem, marks: Mapping[int, int]) -> Batch:
        batch, _ = self._builds.batch(problem, marks.keys())
        return replace(batch, marks=marks)

    def _with_profile(
        self, target: _Target, row: ResultRow, profile: profiler.Profile | NotProfiled
    ) -> ResultRow:
        if isinstance(profile, NotProfiled):
            return row.with_warning(profile, self._caller)
        problem, position = target
        with_line_info = partial(self._builds.with_line_info, problem[position])
        kernels = self._kernels[target] if toolkit.program("nvdisasm") else []
        found = source_lines(profile.by_instruction, kernels, with_line_info)
        counters = {COUNTER_PREFIX + name: float(value) for name, value in profile.counters.items()}
        return row.with_profile(counters, lines.save(self._writer.folder, found) if found else "")


def _why_failed(outcome: Outcome, complaint: Finding | None) -> tuple[Finding, ...]:
    if outcome.status is Status.CRASHED and complaint:
        return (complaint,)
    return why_stopped(outcome)


def _explained_rows(writer: RunWriter) -> set[RowKey]:
    """The rows that the report explains: each variant's best, and where it meets its parent."""
    from gpubench.report.explain.why import steps
    from gpubench.report.results import Results
    from gpubench.store.run import Run

    results = Results(Run(writer.folder, *writer.tables(), writer.manifest))
    rows = list(results.best.get(results.headline, []))
    rows += [row for step in steps(results) for row in (step.parent, step.child)]
    return {ResultRow(row).key for row in rows}
