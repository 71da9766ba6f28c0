"""The line under a plot's title: the card, what was held fixed, and what was chosen."""

from pandas import DataFrame

from gpubench.report.plots.marks import NAME_WIDTH
from gpubench.report.plots.points import distinct
from gpubench.report.ratios import narrow_note
from gpubench.report.words import dotted, listing, mode_words, setting, shorten
from gpubench.store.columns import PARAM_PREFIX
from gpubench.store.run import Run
from gpubench.store.tables import records

_MOST_FIXED_PARAMS = 6


def conditions(run: Run, rows: DataFrame, shown: set[str | None], load: str) -> str:
    """`shown` names the columns that the plot has as x, as colours or as panels."""
    fixed = _fixed_params(run, rows, shown)
    device = run.manifest.get("device") or {}
    if device.get("kind") == "host":
        return dotted(f"Compiled for {device.get('arch', 'a GPU')}", fixed, "nothing was timed")
    caches, timers, modes = (_texts(rows, name) for name in ("timing", "timer", "mode"))
    chosen = listing(_chosen_for_the_reader(run, rows, shown))
    return dotted(
        listing(distinct(run.results["device"]) or [device.get("name", "")]),
        fixed,
        len(modes) == 1 and mode_words(modes[0]),
        len(caches) == 1 and f"{caches[0]} cache",
        load,
        len(timers) > 1 and f"different clocks ({', '.join(timers)})",
        chosen and f"best value of {chosen} at each point",
        _narrow_variants(rows),
    )


def _texts(rows: DataFrame, name: str) -> list[str]:
    return [text for text in distinct(rows[name]) if text] if name in rows else []


def _hidden_params(run: Run, rows: DataFrame, shown: set[str | None]) -> list[str]:
    params = (name for name in run.results.columns if name.startswith(PARAM_PREFIX))
    return [name for name in params if name in rows and name not in shown]


def _fixed_params(run: Run, rows: DataFrame, shown: set[str | None]) -> str:
    """Those with one value in the whole plot, unless they are too many to list."""
    fixed = [
        shorten(f"{name.removeprefix(PARAM_PREFIX)}={setting(values[0])}", NAME_WIDTH)
        for name in _hidden_params(run, rows, shown)
        if len(values := distinct(rows[name])) == 1
    ]
    return ", ".join(fixed) if len(fixed) <= _MOST_FIXED_PARAMS else ""


def _chosen_for_the_reader(run: Run, rows: DataFrame, shown: set[str | None]) -> list[str]:
    """The columns with several values at one point, of which only the fastest is drawn."""
    points = rows.groupby([name for name in shown if name], dropna=False)
    others = [name for name in ("variant", "timing", "job") if name in rows and name not in shown]
    hidden = [*others, *_hidden_params(run, rows, shown)]
    return [name.removeprefix(PARAM_PREFIX) for name in hidden if points[name].nunique().max() > 1]


def _narrow_variants(rows: DataFrame) -> str:
    if "findings" not in rows or "variant" not in rows:
        return ""
    columns = rows.filter(["variant", "findings", "narrow_on"]).dropna().drop_duplicates()
    return narrow_note(records(columns))
