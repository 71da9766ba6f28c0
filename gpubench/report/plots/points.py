"""Turns rows of results into the points of a plot."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpubench.errors import suggest
from gpubench.store.columns import PARAM_PREFIX, RATE_PREFIX, RESULTS

_RATES = ("gb_per_s", "gops_per_s", "copy_share", "peak_share")


def column_named(rows: pd.DataFrame, name: str, measured: bool = False) -> str:
    """The column that `name` means. A parameter called `bytes` hides that result, except as y."""
    parameter = PARAM_PREFIX + name
    if parameter in rows and (name not in rows or (name in RESULTS and not measured)):
        return parameter
    if name == "problem" and _names_tell_problems_apart(rows):
        return "problem_name"
    if name in rows:
        return name
    if name == "name" and "problem_name" in rows:
        return "problem_name"
    names = (str(column).removeprefix(PARAM_PREFIX) for column in rows.columns)
    raise ValueError(f"plot() has no column '{name}'. {suggest(name, names)}")


def _names_tell_problems_apart(rows: pd.DataFrame) -> bool:
    if "problem_name" not in rows or "problem" not in rows or (rows["problem_name"] == "").any():
        return False
    return bool(rows["problem_name"].nunique() == rows["problem"].nunique())


def is_rate(column: str) -> bool:
    return column in _RATES or column.startswith(RATE_PREFIX)


def is_numeric(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float")


def distinct(values: pd.Series) -> list[Any]:
    """Numbers in rising order, categories in their own, and anything else as it first appears."""
    found = values.dropna().drop_duplicates()
    in_order = is_numeric(found) or isinstance(found.dtype, pd.CategoricalDtype)
    return (found.sort_values() if in_order else found).tolist()


def measured(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    """The rows that have a value to draw."""
    if rows[y].notna().any() and not is_numeric(rows[y].dropna()):
        raise ValueError(f"plot() needs numbers for y, but '{y}' holds text. Pass it as x or by.")
    return rows[np.isfinite(_floats(rows, y))].reset_index(drop=True)


def points_of(
    rows: pd.DataFrame, x: str, y: str, by: str | None, panels: str | None
) -> pd.DataFrame:
    """The fastest row at each x, series and panel."""
    low, high = _interval(rows, y)
    points = pd.DataFrame(
        {
            "x": rows[x].astype(object),
            "y": _floats(rows, y),
            "low": low,
            "high": high,
            "series": rows[by].astype(object).where(rows[by].notna(), "") if by else "",
            "panel": rows[panels].astype(object) if panels else "",
            "level": rows[x].isna(),
            # A best row was timed again, so it outranks one that was quicker by luck.
            "unconfirmed": ~rows["best"].isin([True]) if "best" in rows else False,
            "time_us": _floats(rows, "time_us"),
        }
    )
    points = _everywhere(points, "x", x, distinct(rows[x]))
    if panels:
        points = _everywhere(points, "panel", panels, distinct(rows[panels]) or [""])
    ranked = points.sort_values(["unconfirmed", "time_us"], kind="stable")
    return ranked.drop_duplicates(["x", "series", "panel"]).sort_index()


def _everywhere(
    points: pd.DataFrame, role: str, column: str, values: list[Hashable]
) -> pd.DataFrame:
    """Repeats the points of a variant that does not use a knob, at each of that knob's values."""
    unused = points[role].isna()
    if not (unused.any() and column.startswith(PARAM_PREFIX)):
        return points[~unused]
    copies = points[unused].drop(columns=role).merge(pd.Series(values, name=role), how="cross")
    return pd.concat([points[~unused], copies.astype({role: object})], ignore_index=True)


def _floats(rows: pd.DataFrame, column: str) -> np.ndarray:
    if column not in rows:
        return np.full(len(rows), np.nan)
    return pd.to_numeric(rows[column]).to_numpy(float, na_value=np.nan)


def _interval(rows: pd.DataFrame, y: str) -> tuple[np.ndarray, np.ndarray]:
    """The low and high ends of y in each row. NaN where there are none."""
    values = _floats(rows, y)
    if f"{y}_low" not in rows and is_rate(y):
        work = values * _floats(rows, "time_us")
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = work / _floats(rows, "time_high_us"), work / _floats(rows, "time_low_us")
    else:
        stem, link, unit = (y, "", "") if f"{y}_low" in rows else y.rpartition("_")
        low, high = (_floats(rows, f"{stem}_{end}{link}{unit}") for end in ("low", "high"))
    # A caller who has rescaled y has left its old interval behind.
    holds = (low <= values) & (values <= high) & np.isfinite(high)
    return np.where(holds, low, np.nan), np.where(holds, high, np.nan)
