"""Which rows and columns the terminal shows, and the text of their cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gpubench.model import Row
from gpubench.ranking.speedup import is_sustained
from gpubench.report.explain.load import energy_claim, energy_saving
from gpubench.report.rates import RateUnit
from gpubench.report.ratios import Ratio
from gpubench.report.results import Results
from gpubench.report.several import RUN, ratio_across_runs
from gpubench.report.words import (
    count,
    duration,
    number,
    percent,
    scientific,
    setting,
    shorten,
    size,
    spread,
)
from gpubench.store.columns import PARAM_PREFIX, column

# A run this small is shown whole.
_ALL_ROWS = 16
_MOST_ROWS = 32
# Where one variant is being tuned, its fastest knobs are the result.
_TUNED_ROWS = 10
_COLOURS = {"faster": "green", "slower": "yellow"}


@dataclass(frozen=True)
class ShownColumn:
    """A column of a table in the terminal."""

    title: str
    cell: Callable[[Row], str]
    numeric: bool = True
    # Whether its cells may take several lines.
    folds: bool = False
    # Whether it gives way when the table is too wide.
    spare: bool = False
    # Each cell's colour, or "".
    colour: Callable[[Row], str] = lambda row: ""


_VARIANT = ShownColumn("variant", lambda row: row["variant"], numeric=False, folds=True)
_PROBLEM_NAME = ShownColumn("problem", lambda row: row["problem_name"], numeric=False)


@dataclass(frozen=True)
class Excerpt:
    """The rows that the terminal shows."""

    # The rows of each problem shown.
    groups: list[list[Row]]
    # A sentence on the other rows.
    left_out: str = ""

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group]


def select(results: Results) -> Excerpt:
    """All rows of a small run. Of a larger one, each variant's best at a few problems."""
    problems, total = results.problems, len(results.rows)
    if total <= _ALL_ROWS and (results.timed or len(problems) <= 1):
        return Excerpt(list(problems.values()))
    rest = f"results.csv has all {count(total, 'row')}."
    variants = len(results.row_for_each_variant(results.headline))
    if results.timed and len(problems) == variants == 1:
        ranked = sorted(
            results.timed, key=lambda r: (not r["best"], not is_sustained(r), r["time_us"])
        )
        shown = ranked[:_TUNED_ROWS]
        return Excerpt([shown], f"Shown: the fastest {len(shown)}. {rest}")
    # What the compiler reports hardly depends on the problem.
    room = max(1, _MOST_ROWS // max(len(results.variants), 4)) if results.timed else 1
    chosen = spread(list(problems), room)
    if results.headline not in chosen:
        chosen[-1] = results.headline
    groups = [
        results.row_for_each_variant(name)[:_MOST_ROWS] for name in problems if name in chosen
    ]
    parts = []
    if variants > _MOST_ROWS:
        parts.append(f"{_MOST_ROWS} of {len(results.variants):,} variants")
    if any(len(rows) > len(results.row_for_each_variant(name)) for name, rows in problems.items()):
        parts.append(f"each variant's {'fastest' if results.timed else 'first'} knobs")
    if len(groups) < len(problems):
        parts.append(f"{len(groups)} of {len(problems):,} problems")
    return Excerpt(groups, f"Shown: {', '.join(parts)}. {rest}" if parts else "")


def fixed(results: Results, excerpt: Excerpt) -> dict[str, str]:
    """The parameters that need no column, as they have one value throughout."""
    found = {}
    for names, rows in (
        (results.problem_params, excerpt.rows),
        (results.knob_params, results.rows),
    ):
        for name in names:
            values = {row[PARAM_PREFIX + name] for row in rows} - {None}
            if len(values) == 1:
                found[name] = setting(*values)
    return found


def layout(results: Results, excerpt: Excerpt, width: int) -> tuple[list[ShownColumn], list[str]]:
    """The columns that have something to say, and a heading for each group, which may be empty.

    Where a column for each parameter would not fit, the problem goes into the heading, and then
    the knobs share one column.
    """
    rows, settled = excerpt.rows, fixed(results, excerpt)
    sizes, knobs = (
        [_parameter(name, rows) for name in names if name not in settled]
        for names in (results.problem_params, results.knob_params)
    )
    if len({row["problem_name"] for row in rows} - {""}) > 1:
        sizes.insert(0, _PROBLEM_NAME)
    figures = _timed(results, excerpt) if results.timed else _untimed()
    figures = [shown for shown in figures if any(map(shown.cell, rows))]
    knobs = [shown for shown in knobs if any(map(shown.cell, rows))]

    def fits(columns: list[ShownColumn]) -> bool:
        return sum(2 + max(map(len, [c.title, *map(c.cell, rows)])) for c in columns) - 2 <= width

    if not fits([_VARIANT, *knobs, *figures]):
        figures = [shown for shown in figures if not shown.spare]
    if fits(columns := [*sizes, _VARIANT, *knobs, *figures]):
        return columns, [""] * len(excerpt.groups)
    if knobs and not fits([_VARIANT, *knobs, *figures]):
        knobs = [ShownColumn("knobs", partial(_joined, knobs), numeric=False, folds=True)]
    # Other columns can break at a space.
    variant = replace(_VARIANT, folds=any(len(row["variant"]) > width // 6 for row in rows))
    return [variant, *knobs, *figures], [_joined(sizes, group[0]) for group in excerpt.groups]


def _joined(parts: list[ShownColumn], row: Row) -> str:
    return ", ".join(f"{part.title}={part.cell(row)}" for part in parts if part.cell(row))


def _parameter(name: str, rows: list[Row]) -> ShownColumn:
    key = PARAM_PREFIX + name
    words = any(isinstance(row[key], str) for row in rows)
    return ShownColumn(name, lambda row: setting(row[key]), numeric=not words)


def _figure(
    name: str, write: Callable[[float], str], title: str = "", spare: bool = False
) -> ShownColumn:
    """A numeric column of the results, under its declared short title unless one is given."""

    def cell(row: Row) -> str:
        return "" if row[name] is None else write(row[name])

    return ShownColumn(title or column(name).short_title, cell, spare=spare)


def _text(name: str, folds: bool = False) -> ShownColumn:
    return ShownColumn(column(name).short_title, lambda row: row[name], numeric=False, folds=folds)


def _against(name: str, ratio_of: Callable[[Row], Ratio | str]) -> ShownColumn:
    """`ratio_of` gives a row's speed-up, or else the words that stand in its place."""

    def colour(row: Row) -> str:
        ratio = ratio_of(row)
        return _COLOURS.get(ratio.verdict, "") if isinstance(ratio, Ratio) else ""

    return ShownColumn(
        f"against {name}", lambda row: str(ratio_of(row)), numeric=False, folds=True, colour=colour
    )


def _time(row: Row) -> str:
    return duration(row["time_us"]) if row["status"] == "ok" else row["status"]


def _timed(results: Results, excerpt: Excerpt) -> list[ShownColumn]:
    def against(row: Row) -> Ratio | str:
        baseline = results.reference_of(row)
        if not (baseline and row["time_us"]) or row is baseline:
            return ""
        if row["timer"] != baseline["timer"]:
            return f"another clock ({row['timer']})"
        if row.get("clock_group") != baseline.get("clock_group"):
            return "not timed alike"
        return results.versus(row, baseline) or ""

    rows, unit = excerpt.rows, RateUnit.of(excerpt.rows)
    mixed = any(map(is_sustained, results.timed)) and any(row["load"] == "burst" for row in rows)
    # Of two rates, the one that limits the rows is kept.
    has_bytes = any(row["gb_per_s"] for row in rows)
    computes = any(row["bound"] == "arithmetic" for row in rows) or not has_bytes
    return [
        ShownColumn("time", _time),
        *([_text("load")] if mixed else []),
        _figure("gb_per_s", number, column("gb_per_s").unit, spare=computes),
        _figure("copy_share", percent, spare=computes),
        _figure("gops_per_s", unit.figure, unit.name, spare=not computes),
        _figure("peak_share", percent, spare=not computes),
        _text("bound"),
        *([_figure("peak_bytes", size)] if any(row["peak_bytes"] for row in rows) else []),
        *([_figure("error", scientific)] if any(row["error"] for row in rows) else []),
        _against(shorten(results.reference_title, 27), against),
        _text("tolerance", folds=True),
    ]


def under_load(results: Results) -> tuple[list[Row], list[ShownColumn]]:
    """Each variant's best row at the answer's problem, if it was timed under sustained load."""

    def against(row: Row) -> str:
        baseline = results.best_of(row["problem"], results.baseline)
        return energy_claim(energy_saving(results, row, baseline)) if baseline else ""

    rows = list(filter(is_sustained, results.best.get(results.headline, [])))[:_MOST_ROWS]
    columns = [
        _VARIANT,
        _figure("burst_us", duration),
        _figure("time_us", duration, "sustained"),
        _figure("power_w", lambda watts: f"{number(watts)} W"),
        _figure("energy_mj", lambda energy: f"{number(energy)} mJ"),
        ShownColumn(
            f"energy against {shorten(results.baseline_title, 27)}", against, numeric=False
        ),
    ]
    return rows, [shown for shown in columns if any(map(shown.cell, rows))]


def side_by_side(groups: list[list[Row]]) -> list[ShownColumn]:
    """The columns for several runs. Each group holds one variant's rows from those."""
    firsts = {group[0]["variant"]: group[0] for group in groups}
    names = {group[0][RUN] for group in groups}

    def against(row: Row) -> Ratio | str:
        first = firsts[row["variant"]]
        if row is first or not (row["time_us"] and first["time_us"]):
            return ""
        return ratio_across_runs(row, first) or "not timed alike"

    first_run = shorten(names.pop(), 30) if len(names) == 1 else "the variant's first run"
    columns = [
        _VARIANT,
        ShownColumn("run", lambda row: row[RUN], numeric=False, folds=True),
        ShownColumn("time", _time),
        _against(first_run, against),
    ]
    return [shown for shown in columns if any(shown.cell(row) for g in groups for row in g)]


def _untimed() -> list[ShownColumn]:
    return [
        _text("status"),
        _figure("registers", "{:,}".format),
        _figure("spill_bytes", "{:,} B".format),
        _figure("shared_bytes", "{:,} B".format),
        _figure("instructions", "{:,}".format),
        _figure("global_loads", "{:,}".format),
        _figure("error", lambda error: scientific(error) if error else "", spare=True),
    ]
