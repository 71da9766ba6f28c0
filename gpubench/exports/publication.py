"""What a table to paste says, in plain text: the conditions, the summary, the best rows, notes."""

from collections.abc import Callable

from gpubench.exports.entries import ExportRow, SavedRun
from gpubench.exports.summary import summary_table
from gpubench.exports.text_table import TextColumn, TextTable, one_line
from gpubench.model import Status
from gpubench.ranking.speedup import is_sustained
from gpubench.report.notices import cautions, cpu_faults, failures
from gpubench.report.rates import RateUnit
from gpubench.report.words import count, listing, number, shorten
from gpubench.store.columns import column

_MOST_NOTES = 12
_NOTE_WIDTH = 400
_MIB = 1 << 20


def title(saved: SavedRun) -> str:
    questions = {job.manifest["question"] for job in saved.jobs}
    return one_line(questions.pop() if len(questions) == 1 else saved.run.manifest["experiment"])


def conditions(saved: SavedRun) -> str:
    """A sentence with the cards, the dates, and how the rows were timed."""
    manifests = [job.manifest for job in saved.jobs]
    days = sorted(str(manifest["started"])[:10] for manifest in manifests)
    dates = " to ".join(dict.fromkeys([days[0], days[-1]]))
    cards = ["the CPU" if job.on_host else job.manifest["device"]["name"] for job in saved.jobs]
    place = f"on {listing(cards, most=len(cards))}, {dates}"
    timed = [row for job in saved.jobs for row in job.timed]
    if not timed:
        return one_line(f"Run {place}. Nothing was timed.")
    cache = listing(row["timing"] for row in timed)
    load = ", under sustained load" if any(map(is_sustained, timed)) else ""
    return one_line(f"Timed {place}, with a {cache} cache{load}. Intervals are 95%.")


def notes(saved: SavedRun) -> list[str]:
    """The failures, and the warnings about the rows that the tables show."""
    found = [saved.unfinished_note] if saved.unfinished_note else []
    for job in saved.run.manifest.get("jobs", ()):
        if job["error"]:
            found.append(f"failed: job {job['job']}: {job['error']}")
    notices = [
        notice for job in saved.jobs for notice in (*failures(job.rows), *cpu_faults(job.manifest))
    ]
    for job in saved.jobs:
        shown = [row for problem in job.problems for row in job.row_for_each_variant(problem)]
        about_rows = cautions(shown, job.manifest)
        notices += [notice for notice in about_rows if notice.kind != "note" and notice.who]
    for notice in notices:
        first_line = notice.message.partition("\n")[0]
        found.append(f"{notice.kind}: {notice.who}: {first_line}")
    lines = list(dict.fromkeys(shorten(one_line(text), _NOTE_WIDTH) for text in found))
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES:] = [
            f"The run's report has {count(len(lines) - _MOST_NOTES, 'more note')}."
        ]
    return lines


def tables(saved: SavedRun) -> list[TextTable]:
    summary = summary_table(saved)
    return [summary, best_rows(saved)] if summary else [best_rows(saved)]


def best_rows(saved: SavedRun, experiment_heading: str = "") -> TextTable:
    """A line for each variant at each problem of each job: its fastest knobs, or its failure.

    With `experiment_heading`, the experiments are named even if there is only one.
    """
    entries = [
        ExportRow(job, row)
        for job in saved.jobs
        for problem in job.problems
        for row in job.row_for_each_variant(problem)
    ]

    def text(name: str) -> TextColumn:
        return TextColumn(column(name).title, [str(entry.row[name]) for entry in entries])

    def if_it_varies(text_column: TextColumn) -> list[TextColumn]:
        return [text_column] if len(set(text_column.cells)) > 1 else []

    def figures(heading: str, name: str, write: Callable[[float], str]) -> TextColumn:
        values = [entry.row[name] for entry in entries]
        return TextColumn(
            heading, ["" if value is None else write(value) for value in values], True
        )

    experiments = text("experiment")
    if experiment_heading:
        leading = [TextColumn(experiment_heading, experiments.cells)]
    else:
        leading = if_it_varies(experiments)
    rate = RateUnit.of(entry.row for entry in entries)
    revision = saved.run.manifest["settings"].get("against")
    columns = [
        *leading,
        *if_it_varies(text("device")),
        *if_it_varies(TextColumn("job", [_own_overrides(entry, saved) for entry in entries])),
        text("problem"),
        text("variant"),
        text("knobs"),
        figures(column("time_us").heading, "time_us", number),
        TextColumn(f"against {revision or 'the baseline'}", list(map(_against_baseline, entries))),
        figures(column("gb_per_s").unit, "gb_per_s", number),
        figures(rate.name, "gops_per_s", rate.figure),
        figures(
            f"{column('peak_bytes').title} (MiB)", "peak_bytes", lambda size: number(size / _MIB)
        ),
        text("tolerance"),
        TextColumn(column("status").title, list(map(_status, entries))),
    ]
    return TextTable.of("Each variant's best row", columns)


def _own_overrides(entry: ExportRow, saved: SavedRun) -> str:
    """What sets a sweep's job apart from the others, and has no column of its own."""
    shared, has_column = saved.run.manifest["overrides"], ("experiment=", "params.")
    own = [text for text in entry.manifest["overrides"] if text not in shared]
    return " ".join(text for text in own if not text.startswith(has_column))


def _against_baseline(entry: ExportRow) -> str:
    row, results = entry.row, entry.results
    baseline = results.reference_of(row)
    if not baseline or row["status"] != Status.OK:
        return ""
    if row is baseline:
        return "baseline"
    return str(results.versus(row, baseline) or "not timed alike")


def _status(entry: ExportRow) -> str:
    """Empty for a row that has a time, and in which no fault was found."""
    if entry.row["status"] != Status.OK:
        return entry.row["status"]
    return "fails the CPU check" if entry.cpu_fault else ""
