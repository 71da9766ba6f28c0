"""A run in the terminal: within 100 columns, and as clear without colour."""

import textwrap
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpubench.model import Row, label
from gpubench.report.explain.answer import above_copy_note
from gpubench.report.explain.why import Step, steps
from gpubench.report.notices import Notice, alarm, failures_by_cause
from gpubench.report.results import Results, grouped, kernel_names
from gpubench.report.several import SideBySide
from gpubench.report.summary import (
    Summary,
    named_jobs,
    sweep_answer,
    sweep_conditions,
    sweep_jobs,
    sweep_notices,
    sweep_title,
)
from gpubench.report.terminal import table
from gpubench.report.words import WIDTH, count, dotted, listing, printable, shorten
from gpubench.store.run import Run

PAGE = "report.html"
_MOST_ITEMS = 12
_MOST_AFTER_OWN_ANSWER = 4
_MOST_MESSAGE_LINES = 8
_MOST_FAILURES_WITHOUT_TALLY = 4


class Screen:
    """Prints plain text to the terminal, so nothing that a user wrote is read as markup."""

    def __init__(self) -> None:
        # In a notebook, each line would become an output of its own.
        self.console = Console(force_jupyter=False)
        self.width = min(self.console.width, WIDTH) if self.console.is_terminal else WIDTH
        self.console.width = self.width

    def text(self, words: str, style: str = "") -> Text:
        encoding = self.console.encoding
        return Text(printable(words).encode(encoding, "replace").decode(encoding), style)

    def line(self, words: str = "", style: str = "") -> None:
        self.console.print(self.text(words, style), soft_wrap=True)

    def paragraph(
        self, words: str, style: str = "", indent: str = "", most: int = 100, hanging: str = ""
    ) -> None:
        wrapper = textwrap.TextWrapper(
            self.width - len(indent), subsequent_indent=hanging, break_on_hyphens=False
        )
        lines = [piece for line in words.splitlines() for piece in wrapper.wrap(line)]
        if len(lines) > most:
            lines[most - 1 :] = [f"({len(lines) - most + 1:,} more lines in the report)"]
        for line in lines:
            self.line(indent + line, style)

    def more(self, total: int, noun: str) -> None:
        """Says how many items were left out of a list of `total`, if any were."""
        if total > _MOST_ITEMS:
            self.line(f"  and {count(total - _MOST_ITEMS, f'more {noun}')} in the report", "dim")


def show(run: Run) -> None:
    """Prints a run or a sweep."""
    screen = Screen()
    notices = _sweep(screen, run) if run.manifest["kind"] == "sweep" else _job(screen, run)
    _end(screen, notices, run.folder)


def show_side_by_side(runs: SideBySide, folder: Path) -> None:
    screen = Screen()
    _begin(screen, runs.title, runs.notices, runs.conditions)
    first = next(iter(runs.summaries.values())).results
    shared = [group for group in runs.groups if len(group) > 1]
    problems = grouped(shared, lambda group: (group[0]["experiment"], group[0]["problem"]))
    if problems:
        key = max(problems, key=lambda key: key == (first.manifest["experiment"], first.headline))
        groups = problems[key][:_MOST_ITEMS]
        rows = [row for group in groups for row in group]
        screen.line()
        _table(screen, [rows], table.side_by_side(groups), [dotted(*key)])
        screen.more(len(problems[key]), "variant")
    _lead(screen, runs.answer)
    screen.line()
    for name, summary in list(runs.summaries.items())[:_MOST_ITEMS]:
        screen.paragraph(name, "bold")
        screen.paragraph(summary.verdict, indent="  ", most=4)
    screen.more(len(runs.summaries), "run")
    _end(screen, runs.notices, folder)


def _begin(screen: Screen, title: str, notices: list[Notice], conditions: str) -> None:
    screen.paragraph(title, "bold")
    screen.paragraph(alarm(notices), "bold red")
    screen.paragraph(conditions)


def _lead(screen: Screen, lines: list[str]) -> None:
    """Prints the answer that spans several runs or jobs."""
    if lines:
        screen.line()
    for line in lines[:_MOST_ITEMS]:
        screen.paragraph(line, "bold")
    screen.more(len(lines), "answer")


def _end(screen: Screen, notices: list[Notice], folder: Path) -> None:
    _notices(screen, [notice for notice in notices if not notice.failed], "warning")
    _notices(screen, [notice for notice in notices if notice.failed], "failure")
    if (page := folder / PAGE).exists():
        screen.line()
        screen.line(str(page.relative_to(Path.cwd()) if page.is_relative_to(Path.cwd()) else page))


def _job(screen: Screen, run: Run) -> list[Notice]:
    summary = Summary.of(run)
    results = summary.results
    excerpt = table.select(results)
    conditions = results.conditions(label(table.fixed(results, excerpt)))
    _begin(screen, results.manifest["question"], summary.notices, conditions)
    if excerpt.groups:
        screen.line()
        _table(screen, excerpt.groups, *table.layout(results, excerpt, screen.width))
        screen.paragraph(excerpt.left_out, "dim")
        screen.paragraph(above_copy_note(excerpt.rows), "dim")
    for row in [r for r in results.best.get(results.headline, []) if kernel_names(r)][:_MOST_ITEMS]:
        names = listing((shorten(name, 70) for name in kernel_names(row)), 3)
        screen.paragraph(f"{row['variant']} launched {names}", "dim", hanging="  ")
    sustained, columns = table.under_load(results)
    if sustained:
        heading = results.problem_names[results.headline] if len(results.problems) > 1 else ""
        screen.line()
        _table(screen, [sustained], columns, [heading])
    screen.line()
    screen.paragraph(summary.verdict, "bold")
    for line in summary.details:
        screen.paragraph(line, indent="  ", hanging="  ")
    every_step = steps(results)
    # An experiment's own answer has done the explaining, so only the largest causes follow it.
    _why(screen, results, _largest(every_step) if summary.analysis.answer else every_step)
    if sum(notice.failed for notice in summary.notices) > _MOST_FAILURES_WITHOUT_TALLY:
        _failure_causes(screen, results.rows)
    return summary.notices


def _sweep(screen: Screen, run: Run) -> list[Notice]:
    jobs = sweep_jobs(run)
    notices = sweep_notices(jobs)
    _begin(screen, sweep_title(run, jobs), notices, sweep_conditions(jobs))
    _lead(screen, sweep_answer(jobs))
    screen.line()
    alike = list(grouped(jobs, lambda job: job.verdict).items())
    for verdict, group in alike[:_MOST_ITEMS]:
        shared = [t for t in group[0].own_overrides if all(t in job.overrides for job in group)]
        screen.paragraph(dotted(named_jobs(job.number for job in group), " ".join(shared)), "bold")
        screen.paragraph(verdict, indent="  ", most=4)
    screen.more(len(alike), "answer")
    return notices


def _table(
    screen: Screen, groups: list[list[Row]], columns: list[table.ShownColumn], headings: list[str]
) -> None:
    """Prints the groups of rows as one table, each group under its heading."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        grid.add_column(
            screen.text(column.title),
            justify="right" if column.numeric else "left",
            overflow="fold",
            no_wrap=not column.folds,
        )
    for group in groups:
        # An empty row marks where each group begins.
        grid.add_row()
        for row in group:
            grid.add_row(*(screen.text(column.cell(row), column.colour(row)) for column in columns))
    starts = enumerate(headings)
    for pieces in screen.console.render_lines(grid, pad=False):
        line = Text.assemble(*((piece.text, piece.style or "") for piece in pieces))
        line.rstrip()
        if line:
            screen.console.print(line)
            continue
        place, heading = next(starts, (0, ""))
        if place and max(map(len, groups)) > 1:
            screen.line()
        screen.paragraph(heading, "bold")


def _largest(every_step: list[Step]) -> list[Step]:
    """The few steps with a cause that change the time most, in their own order."""
    explained = [step for step in every_step if step.effect > 1 and step.reasons[0].cause]
    largest = sorted(explained, key=lambda step: -step.effect)[:_MOST_AFTER_OWN_ANSWER]
    return [step for step in explained if step in largest]


def _why(screen: Screen, results: Results, chosen: list[Step]) -> None:
    """Prints each step's strongest reason. The steps that have none are listed after those."""
    told = [s for s in chosen if s.effect > 1 or s.disagreeing or any(r.cause for r in s.reasons)]
    for problem, group in grouped(told[:_MOST_ITEMS], lambda step: step.problem).items():
        if len(results.problems) > 1:
            screen.line()
            screen.paragraph(f"At {problem}:", "dim")
        _reasons(screen, group)
    screen.more(len(told), "variant")
    unexplained = [step for step in chosen if step.reasons and not step.reasons[0].cause]
    unexplained = [step for step in unexplained if step.effect > 1 or not step.disagreeing]
    for words, group in grouped(unexplained, lambda step: step.reasons[0].figures).items():
        names = listing((step.name for step in group), 3)
        screen.paragraph(f"{names}: {words}", indent="  ", hanging="    ")


def _reasons(screen: Screen, group: list[Step]) -> None:
    """Prints each step's strongest reason, in columns if they fit."""
    lines = [(step.name, _effect_and_cause(step), step.reasons[0].source or "") for step in group]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for step, (name, words, source) in zip(group, lines, strict=True):
        line = f"{name:{widths[0]}}  {words:{widths[1]}}  {source}"
        if sum(widths) + 6 > screen.width:
            line = f"{name:{widths[0]}}  {words}"
            if step.reasons[0].source:
                line += f" ({step.reasons[0].source.short})"
        screen.paragraph(line, indent="  ", hanging="    ")
        for start, rest in (("at the same knobs: ", step.same_knobs), ("but ", step.disagreeing)):
            screen.paragraph(rest and start + rest, indent=" " * 6, hanging="  ")


def _effect_and_cause(step: Step) -> str:
    reason = step.reasons[0]
    if not (step.ratio and step.ratio.differs):
        return str(reason) if reason.cause or not step.ratio else step.ratio.claim
    return dotted(step.ratio.claim, reason if reason.cause else step.child["change"])


def _failure_causes(screen: Screen, rows: list[Row]) -> None:
    screen.line()
    screen.paragraph("Failures by cause:", "red")
    for status, code, own in failures_by_cause(rows):
        variants = listing(row["variant"] for row in own)
        line = f"{count(len(own), 'row')}: {dotted(status, code)} ({variants})"
        screen.paragraph(line, indent="  ", hanging="  ")


def _notices(screen: Screen, notices: list[Notice], noun: str) -> None:
    if notices:
        screen.line()
    for notice in notices[:_MOST_ITEMS]:
        heading = ": ".join(filter(None, [notice.kind, notice.who]))
        screen.paragraph(heading, "red" if notice.failed else "yellow")
        screen.paragraph(notice.message, indent="  ", most=_MOST_MESSAGE_LINES)
    screen.more(len(notices), noun)
