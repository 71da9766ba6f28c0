"""The page's sortable tables. A row's name, time and speed-up come first, to fit on a phone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubench.model import FAILURES, Row
from gpubench.ranking.speedup import is_sustained
from gpubench.ranking.standings import Ranking, Standing, varied_conditions
from gpubench.report.explain.load import energy_claim, energy_saving
from gpubench.report.explain.overall import named_problems
from gpubench.report.notices import FailureKey, failure_key, failures_by_cause
from gpubench.report.rates import RateUnit
from gpubench.report.ratios import Ratio, with_condition
from gpubench.report.results import Results, kernel_names, problem_and_knobs
from gpubench.report.saved_analysis import Table
from gpubench.report.several import RUN, SideBySide, ratio_across_runs
from gpubench.report.words import (
    brief,
    dotted,
    listing,
    number,
    percent,
    scientific,
    setting,
    shorten,
    size,
    spread,
)
from gpubench.store.columns import PARAM_PREFIX, RESULTS, column

_MOST_ROWS = 2000
_SETTINGS = ("job", "experiment", "device", "timing", "seed")
# About so many letters of 7.5-point type fit across an upright page.
_LETTERS_ACROSS_PAPER = 105


class Cell(NamedTuple):
    text: str = ""
    # What it is sorted by, if not its text.
    value: float | None = None
    # Smaller words beside the text.
    aside: str = ""
    # The failure that it links to.
    failure: FailureKey | None = None


# A heading, and the cells under it.
GridColumn = tuple[str, list[Cell]]
# A row's speed against another row, and that row's name.
Against = tuple[Cell, str]


@dataclass(frozen=True)
class Grid:
    """A table of the page."""

    columns: Sequence[GridColumn]
    note: str = ""
    # For each row, words that the filter finds although no cell shows them.
    hidden_words: Sequence[str] = ()

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(cells for _, cells in self.columns), strict=True))

    @property
    def numeric(self) -> list[bool]:
        return [any(cell.value is not None for cell in cells) for _, cells in self.columns]

    @property
    def printed_parts(self) -> list[list[int]]:
        """The columns' positions, in groups that fit across a page. Each begins with the first."""
        widths = [_printed_letters(*grid_column) for grid_column in self.columns]
        parts = [[0]]
        for position in range(1, len(widths)):
            needed = sum(widths[other] for other in parts[-1]) + widths[position]
            if needed > _LETTERS_ACROSS_PAPER and len(parts[-1]) > 1:
                parts.append([0])
            parts[-1].append(position)
        return parts


def _printed_letters(title: str, cells: list[Cell]) -> int:
    """A column's width on paper, where its heading and its long cells wrap."""
    longest_cell = max((max(len(cell.text), len(cell.aside)) for cell in cells), default=0)
    return 2 + max(min(longest_cell, 32), *map(len, title.split()), 0)


def of_table(table: Table) -> Grid:
    """A table that an analysis returned. A column of the results gets its heading in words."""
    rows = table.data[:_MOST_ROWS]
    note = ""
    if len(rows) < len(table.data):
        note = f"The first {len(rows):,} of {len(table.data):,} rows."
    titles = (
        column(name).heading if name in RESULTS or name.startswith(PARAM_PREFIX) else name
        for name in table.columns
    )
    return Grid([(title, [_cell(row[i]) for row in rows]) for i, title in enumerate(titles)], note)


def of_jobs(jobs: dict[int, Results]) -> Grid:
    """The results of a run, or of a sweep's jobs by their numbers."""
    pairs = [(job, row) for job, results in jobs.items() for row in results.rows]
    note = ""
    if (total := len(pairs)) > _MOST_ROWS:
        pairs = spread([pair for pair in pairs if pair[1]["best"]] or pairs, _MOST_ROWS)
        which = ", each a variant's fastest knobs" if pairs[0][1]["best"] else ""
        note = f"{len(pairs):,} of {total:,} rows{which}. results.csv has them all."
    # Each row's speed against the baseline's best row, and against the baseline at the same knobs.
    best, twins, energy = [], [], []
    for job, row in pairs:
        results = jobs[job]
        baseline = results.reference_of(row)
        twin = None
        if baseline and baseline["variant"] == results.baseline:
            twin = results.at_same_knobs(row, baseline, row["baseline_knobs"])
        best.append((_ratio(row, baseline, results.versus), results.reference_title))
        twins.append((_ratio(row, twin, results.versus), f"{results.baseline} at the same knobs"))
        energy_ratio = energy_saving(results, row, baseline) if baseline else None
        energy.append(
            (
                Cell(energy_claim(energy_ratio), 1 / energy_ratio.value if energy_ratio else None),
                results.reference_title,
            )
        )
    rows = [{**row, "job": job} for job, row in pairs]
    further = [_against("speed", twins), _against("energy", energy)]
    return _grid(rows, _against("speed", best), further, note)


def of_runs(runs: SideBySide) -> Grid:
    """The results of several runs, side by side."""
    groups = spread(runs.groups, max(1, _MOST_ROWS // len(runs.summaries)))
    note = "Each variant at its fastest knobs in each run."
    if len(groups) < len(runs.groups):
        note += f" {len(groups):,} of {len(runs.groups):,} are shown."
    speeds = [
        (_ratio(row, group[0], ratio_across_runs), group[0][RUN])
        for group in groups
        for row in group
    ]
    return _grid([row for group in groups for row in group], _against("speed", speeds), [], note)


def of_standings(rankings: Sequence[Ranking]) -> Grid:
    """`run.summary`. It has no columns unless there is a mean over problems or seeds to show."""
    entries = [
        (ranking, standing)
        for ranking in rankings
        if len(ranking.problems) > 1 or len(ranking.jobs) > 1
        for standing in ranking.standings[1:]
    ]
    if not any(standing.speedups for _, standing in entries):
        return Grid([])
    standings = [standing for _, standing in entries]
    means = [(_mean(standing), ranking.conditions.baseline) for ranking, standing in entries]
    return Grid(
        [
            ("variant", [Cell(with_condition(s.variant, s.condition)) for s in standings]),
            *(
                (name, [Cell(getattr(ranking.conditions, name)) for ranking, _ in entries])
                for name in varied_conditions(rankings)
            ),
            _against("mean speed", means),
            ("at its worst", [_worst(ranking, standing) for ranking, standing in entries]),
            ("won", [_cell(standing.count("faster")) for standing in standings]),
            ("lost", [_cell(standing.count("slower")) for standing in standings]),
            ("failed", [_cell(len(standing.failed)) for standing in standings]),
        ],
        "Geometric means, best against best. A variant is ranked only if it has a time everywhere.",
    )


def _mean(standing: Standing) -> Cell:
    if not (standing.is_ranked and standing.mean):
        return Cell("not ranked")
    mean = Ratio.of(standing.mean)
    return Cell(mean.times, mean.value, mean.interval)


def _worst(ranking: Ranking, standing: Standing) -> Cell:
    if not standing.is_ranked:
        return Cell()
    worst = Ratio.of(standing.speedups[standing.worst_problem])
    (problem,) = named_problems(ranking, [standing.worst_problem])
    return Cell(worst.times, worst.value, problem)


def of_failures(rows: list[Row]) -> Grid:
    """How many rows failed for each cause."""
    causes = failures_by_cause(rows)
    statuses = [Cell(cause.status, failure=failure_key(cause.rows[0])) for cause in causes]
    variants = [Cell(listing(row["variant"] for row in cause.rows)) for cause in causes]
    columns = [
        ("status", statuses),
        ("finding", [Cell(cause.code) for cause in causes]),
        ("rows", [_cell(len(cause.rows)) for cause in causes]),
        ("variants", variants),
    ]
    return Grid(_with_text(columns))


def _with_text(columns: list[GridColumn]) -> list[GridColumn]:
    return [(title, cells) for title, cells in columns if any(cell.text for cell in cells)]


def _cell(value: Any, write: Callable[[Any], str] | None = None) -> Cell:
    """A cell for any value. `write` formats a number."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return Cell(setting(value))
    if write is None:
        write = brief if float(value).is_integer() else number
    return Cell(write(value), value)


def _ratio(row: Row, other: Row | None, versus: Callable[[Row, Row], Ratio | None]) -> Cell:
    if not (other and other["time_us"] and row["time_us"]):
        return Cell()
    if row is other:
        return Cell(value=1)
    ratio = versus(row, other)
    return Cell(ratio.claim, ratio.value, ratio.span) if ratio else Cell("not timed alike")


def _against(what: str, ratios: list[Against]) -> GridColumn:
    """A column of ratios. Its heading names what they are against, or else each cell does."""
    names = {name for cell, name in ratios if cell.text}
    if len(names) == 1:
        return f"{what} against {names.pop()}", [cell for cell, _ in ratios]
    return what, [
        cell._replace(aside=dotted(f"against {name}", cell.aside)) if cell.text else cell
        for cell, name in ratios
    ]


def _grid(rows: list[Row], speed: GridColumn, further: list[GridColumn], note: str) -> Grid:
    varied = [key for key in _SETTINGS if len({row.get(key) for row in rows}) > 1]
    if rows and RUN in rows[0]:
        varied = [RUN]
    parameters = dict.fromkeys(key for row in rows for key in row if key.startswith(PARAM_PREFIX))

    def name(row: Row) -> Cell:
        job = "job" in varied and f"job {row['job']}"
        return Cell(row["variant"], None, dotted(row.get(RUN), job, problem_and_knobs(row)))

    timed, mixed = any(row["time_us"] for row in rows), any(map(is_sustained, rows))
    columns = [
        ("variant", list(map(name, rows))),
        (column("time_us" if timed else "status").heading, [_time(row, mixed) for row in rows]),
        speed,
        (column("problem_name").title, [Cell(row["problem_name"]) for row in rows]),
        *(
            (key.removeprefix(PARAM_PREFIX), [_cell(row.get(key), setting) for row in rows])
            for key in (*varied, *parameters)
        ),
        *further,
        *_measures(rows),
    ]
    hidden = (*_SETTINGS, "mode", "status", "findings")
    words = [
        " ".join(f"{key}={row[key]}" for key in hidden if row.get(key) not in (None, ""))
        for row in rows
    ]
    return Grid(_with_text(columns), note, words)


def _with_interval(row: Row, stem: str, unit: str) -> Cell:
    value, low, high = (row[f"{stem}{end}_{unit}"] for end in ("", "_low", "_high"))
    reach = f"±{(high - low) / 2 / value:.1%}" if value and low and high else ""
    return _cell(value, number)._replace(aside=reach)


def _time(row: Row, mixed: bool) -> Cell:
    if not row["time_us"]:
        failure = failure_key(row) if row["status"] in FAILURES else None
        return Cell(str(row["status"]), failure=failure)
    cell = _with_interval(row, "time", "us")
    load = "sustained" if is_sustained(row) else "in bursts"
    return cell._replace(aside=f"{cell.aside} {load}") if mixed else cell


def _measures(rows: list[Row]) -> Iterator[GridColumn]:
    def plain(key: str, write: Callable[[Any], str] | None = None) -> GridColumn:
        return column(key).heading, [_cell(row[key], write) for row in rows]

    unit = RateUnit.of(rows)
    yield column("peak_bytes").title, plain("peak_bytes", size)[1]
    yield plain("error", scientific)
    yield plain("tolerance")
    yield f"throughput ({unit.name})", plain("gops_per_s", unit.figure)[1]
    title, shares = plain("peak_share", percent)
    yield title, [c._replace(aside=r["arithmetic"]) for c, r in zip(shares, rows, strict=True)]
    yield plain("bound")
    yield plain("gb_per_s", number)
    yield plain("copy_share", percent)
    yield plain("burst_us", number)
    yield column("power_w").heading, [_with_interval(row, "power", "w") for row in rows]
    yield column("energy_mj").heading, [_with_interval(row, "energy", "mj") for row in rows]
    if len({row["timer"] for row in rows} - {""}) > 1:
        yield plain("timer")
    yield plain("registers")
    yield plain("spill_bytes")
    yield plain("occupancy", percent)
    yield column("kernels").title, [Cell(shorten(", ".join(kernel_names(row)), 60)) for row in rows]
