"""Keeps a plot from setting times in bursts against times under sustained load, unmarked."""

from pandas import DataFrame

from gpubench.report.plots.points import is_rate
from gpubench.report.words import listing, setting
from gpubench.store.columns import COUNT_PREFIX, COUNTER_PREFIX, PARAM_PREFIX, column

_UNTIMED = ("burst_us", "bytes", "ops", "occupancy")


def under_one_load(rows: DataFrame, y: str, places: list[str]) -> tuple[DataFrame, str]:
    """The rows to draw, and the words that say how they were timed.

    `places` are the columns that say where a row is drawn.
    """
    if "load" not in rows or not _depends_on_load(y):
        return rows, ""
    sustained = rows["load"].isin(["sustained"])
    if not sustained.any():
        return rows, ""
    covered = sustained.groupby([rows[name] for name in places], dropna=False).transform("any")
    kept = rows[sustained | ~covered]
    if covered.all():
        return kept, "sustained load"
    for name in places:
        if not name.startswith(PARAM_PREFIX) and kept.groupby(name)["load"].nunique().max() == 1:
            names = listing(map(setting, rows[name][~covered]), most=6)
            return kept, f"sustained load, but in bursts: {names}"
    if (y == "time_us" or is_rate(y)) and "burst_us" in rows:
        return in_bursts(rows), "all timed in bursts"
    return rows[sustained], "only the rows timed under sustained load"


def in_bursts(rows: DataFrame) -> DataFrame:
    """With each sustained row's time in bursts, which has no interval, and its rates to suit."""
    burst = ~rows["load"].isin(["sustained"])
    time_us = rows["time_us"].where(burst, rows["burst_us"])
    rates = {name: rows[name] * rows["time_us"] / time_us for name in rows if is_rate(str(name))}
    ends = rows.filter(["time_low_us", "time_high_us"]).where(burst, axis="index")
    return rows.assign(**rates, **ends, time_us=time_us, load="burst").dropna(subset="time_us")


def _depends_on_load(y: str) -> bool:
    counted = y.startswith((PARAM_PREFIX, COUNT_PREFIX, COUNTER_PREFIX))
    return not (counted or y in _UNTIMED or column(y).dtype == "Int64")
