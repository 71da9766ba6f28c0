"""The pass of `profile=true` and `profile=best`. It begins once all timing has ended."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench.compile import toolkit
from gpubench.devices.cuda import profiler
from gpubench.findings.nvidia_tools import ProfilerMissing
from gpubench.jobs.builds import Builds
from gpubench.jobs.lines import source_lines
from gpubench.jobs.problem import Problem
from gpubench.jobs.watching import texts, watch, why_stopped
from gpubench.model import Card, Kernel, Row, Status
from gpubench.store import lines
from gpubench.store.columns import COUNTER_PREFIX, ROW_KEY
from gpubench.store.writer import RunWriter
from gpubench.worker.messages import Outcome

_NO_LINES = (
    "The profiler's counts for {} cannot be traced to lines of your source. A library's kernels, "
    "such as CUB's, have none. For your own, install nvdisasm, or try `options: [-lineinfo]`."
)

# A problem, and a position in it.
_Spot = tuple[Problem, int]


class Profiling:
    """Adds Nsight Compute's counts to saved rows. A row that it could not count gets a warning."""

    def __init__(self, card: Card, builds: Builds, writer: RunWriter) -> None:
        self._card, self._builds = replace(card, backend=profiler.BACKEND), builds
        self._writer = writer
        self._kernels: dict[_Spot, list[Kernel]] = {}

    def saw(self, problem: Problem, outcomes: Iterable[Outcome]) -> None:
        """Only the timing tells which kernels a launcher or a function launches."""
        for it in outcomes:
            self._kernels.setdefault((problem, it.row), [kernel for kernel, _ in it.launched])

    def run(self, problems: Sequence[Problem], only_best: bool) -> None:
        saved = self._writer.rows
        chosen = _compared(self._writer) if only_best else saved.values()
        by_problem: dict[str, list[Row]] = {}
        for row in chosen:
            if row["status"] == Status.OK:
                own = saved[tuple(row[name] for name in ROW_KEY)]
                by_problem.setdefault(row["problem"], []).append(own)
        wanted = {it: it.placed(by_problem[it.key]) for it in problems if it.key in by_problem}
        counted = self._count(wanted)
        with ThreadPoolExecutor() as threads:
            news = threads.map(self._columns, counted, counted.values())
            rows = [
                _with(wanted[problem][at], new)
                for (problem, at), new in zip(counted, news, strict=True)
            ]
        untraced = (row["variant"] for row in rows if row.get("lines") == "" and row.get("code"))
        self._writer.note(notes=list(map(_NO_LINES.format, untraced)))
        # With the rest, since saving a row again moves it to the end.
        changed = {tuple(row[name] for name in ROW_KEY): row for row in rows}
        self._writer.add(None, list((saved | changed).values()), [])

    def _count(
        self, wanted: Mapping[Problem, Iterable[int]]
    ) -> dict[_Spot, profiler.Profile | str]:
        """Each row's profile, or why it has none."""
        spots = [(problem, at) for problem, positions in wanted.items() for at in positions]
        if not (spots and (program := toolkit.program("ncu"))):
            return dict.fromkeys(spots, str(ProfilerMissing()))
        marks = {spot: mark for mark, spot in enumerate(spots)}
        batches = (
            replace(self._builds.batch(it, rows)[0], marks={at: marks[it, at] for at in rows})
            for it, rows in wanted.items()
        )
        with TemporaryDirectory() as logs:
            command = partial(profiler.command, program)
            outcomes, error = watch(self._card, command, Path(logs), batches)
            written = texts(Path(logs))
        counted = {mark: it for text in written for mark, it in profiler.profiles(text).items()}
        said = str(profiler.complaint("".join(written)) or "")

        def found(problem: Problem, at: int) -> profiler.Profile | str:
            outcome, profile = outcomes.get((problem.key, at)), counted.get(marks[problem, at])
            if outcome and outcome.status is not Status.CHECKED:
                return (outcome.status is Status.CRASHED and said) or why_stopped(outcome)
            if not (outcome and profile):
                return said or error or "Nsight Compute gave no figures. Check that `ncu` works."
            # For a row that was timed before a resume.
            self.saw(problem, [outcome])
            return profile if profile.counters else said or "it launches no CUDA kernel."

        return {spot: found(*spot) for spot in spots}

    def _columns(self, spot: _Spot, profile: profiler.Profile | str) -> Row:
        if isinstance(profile, str):
            return {"warning": f"Not profiled: {profile}"}
        annotate = partial(self._builds.with_line_info, spot[0][spot[1]])
        kernels = self._kernels[spot] if toolkit.program("nvdisasm") else []
        found = source_lines(profile.by_instruction, kernels, annotate)
        counters = {COUNTER_PREFIX + name: float(it) for name, it in profile.counters.items()}
        return counters | {"lines": lines.save(self._writer.folder, found) if found else ""}


def _with(row: Row, new: Row) -> Row:
    warnings = dict.fromkeys(filter(None, [*row["warning"].splitlines(), new.get("warning")]))
    return row | new | {"warning": "\n".join(warnings)}


def _compared(writer: RunWriter) -> list[Row]:
    """The rows that the report explains: each variant's best, where it meets its parent."""
    from gpubench.report.explain.why import steps
    from gpubench.report.results import Results
    from gpubench.store.run import Run

    results = Results(Run(writer.folder, *writer.tables(), writer.manifest))
    pairs = (row for step in steps(results) for row in (step.parent, step.child))
    return [*results.best.get(results.headline, []), *pairs]
