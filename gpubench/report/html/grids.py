"""The page's sortable tables. A row's name, time and speed-up come first, to fit on a phone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gpubench.model import Row
from gpubench.ranking.speedup import is_sustained
from gpubench.report.explain.load import energy_claim, energy_saving
from gpubench.report.rates import RateUnit
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results, kernel_names, problem_and_knobs
from gpubench.report.saved_analysis import Table
from gpubench.report.several import RUN, SideBySide, ratio_across_runs
from gpubench.report.words import brief, dotted, number, percent, setting, shorten, spread
from gpubench.store.columns import PARAM_PREFIX, RESULTS, column

_MOST_ROWS = 2000
_SETTINGS = ("job", "experiment", "device", "timing", "seed")


class Cell(NamedTuple):
    text: str = ""
    # What it is sorted by, if not its text.
    value: float | None = None
    # Smaller words beside the text.
    aside: str = ""


Column = tuple[str, list[Cell]]
# A row's speed against another row, and that row's name.
Against = tuple[Cell, str]


@dataclass(frozen=True)
class Grid:
    columns: Sequence[Column]
    note: str = ""

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(cells for _, cells in self.columns), strict=True))

    @property
    def numeric(self) -> list[bool]:
        return [any(cell.value is not None for cell in cells) for _, cells in self.columns]

    @cached_property
    def letters(self) -> int:
        """About how wide it is when every cell wraps, which sets its size in print."""
        texts = ([title, *(f"{c.text} {c.aside}" for c in cells)] for title, cells in self.columns)
        return sum(2 + max(map(len, ["", *" ".join(each).split()])) for each in texts)


def of_table(table: Table) -> Grid:
    """An analysis's own. A column of the results gets its heading in words."""
    rows = table.data[:_MOST_ROWS]
    note = f"The first {len(rows):,} of {len(table.data):,} rows." * (len(rows) < len(table.data))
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
        which = ", each a variant's fastest knobs" * pairs[0][1]["best"]
        note = f"{len(pairs):,} of {total:,} rows{which}. results.csv has them all."
    best, twins, energy = [], [], []
    for job, row in pairs:
        results = jobs[job]
        baseline = results.best_of(row["problem"], results.baseline)
        twin = baseline and results.at_same_knobs(row, baseline, row["baseline_knobs"])
        best.append((_ratio(row, baseline, results.versus), results.baseline_title))
        twins.append((_ratio(row, twin, results.versus), f"{results.baseline} at the same knobs"))
        spent = energy_saving(results, row, baseline) if baseline else None
        energy.append(
            (Cell(energy_claim(spent), 1 / spent.value if spent else None), results.baseline_title)
        )
    rows = [{**row, "job": job} for job, row in pairs]
    further = [_against("speed", twins), _against("energy", energy)]
    return _grid(rows, _against("speed", best), further, note)


def of_runs(runs: SideBySide) -> Grid:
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


def _cell(value: Any, write: Callable[[Any], str] | None = None) -> Cell:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return Cell(setting(value))
    return Cell((write or (brief if float(value).is_integer() else number))(value), value)


def _ratio(row: Row, other: Row | None, versus: Callable[[Row, Row], Ratio | None]) -> Cell:
    if not (other and other["time_us"] and row["time_us"]):
        return Cell()
    if row is other:
        return Cell(value=1)
    ratio = versus(row, other)
    return Cell(ratio.claim, ratio.value, ratio.span) if ratio else Cell("not timed alike")


def _against(what: str, ratios: list[Against]) -> Column:
    """The heading names what the ratios are against. If that differs, each cell does."""
    names = {name for cell, name in ratios if cell.text}
    if len(names) == 1:
        return f"{what} against {names.pop()}", [cell for cell, _ in ratios]
    return what, [
        cell._replace(aside=dotted(f"against {name}", cell.aside)) if cell.text else cell
        for cell, name in ratios
    ]


def _grid(rows: list[Row], speed: Column, further: list[Column], note: str) -> Grid:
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
        ("time (µs)" if timed else "status", [_time(row, mixed) for row in rows]),
        speed,
        *(
            (key.removeprefix(PARAM_PREFIX), [_cell(row.get(key), setting) for row in rows])
            for key in (*varied, *parameters)
        ),
        *further,
        *_measures(rows),
    ]
    return Grid([(title, cells) for title, cells in columns if any(c.text for c in cells)], note)


def _with_interval(row: Row, stem: str, unit: str) -> Cell:
    value, low, high = (row[f"{stem}{end}_{unit}"] for end in ("", "_low", "_high"))
    reach = f"±{(high - low) / 2 / value:.1%}" if value and low and high else ""
    return _cell(value, number)._replace(aside=reach)


def _time(row: Row, mixed: bool) -> Cell:
    if not row["time_us"]:
        return Cell(str(row["status"]))
    cell = _with_interval(row, "time", "us")
    load = "sustained" if is_sustained(row) else "in bursts"
    return cell._replace(aside=f"{cell.aside} {load}") if mixed else cell


def _measures(rows: list[Row]) -> Iterator[Column]:
    def plain(key: str, write: Callable[[Any], str] | None = None) -> Column:
        return column(key).heading, [_cell(row[key], write) for row in rows]

    unit = RateUnit.of(rows)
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
    yield "kernels launched", [Cell(shorten(", ".join(kernel_names(row)), 60)) for row in rows]
