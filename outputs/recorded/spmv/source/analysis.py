from pathlib import PurePath

import numpy as np
import pandas as pd

from gpubench import Analysis, Run, plot

LIBRARY = "cusparse"


def analyse(run: Run) -> Analysis:
    timed = run.results[run.results.status == "ok"]
    # Without cuSPARSE, the baseline is the one to beat.
    baseline = LIBRARY if LIBRARY in set(timed.variant) else run.manifest["variants"][0]
    rows = against(timed, baseline, run.manifest["settings"]["margin"])
    gains = rows[rows.variant != baseline].pivot(index="problem", columns="variant", values="gain")
    means = np.exp(np.log(gains.dropna(axis="columns")).mean())
    if means.empty:
        return Analysis()
    best = rows[rows.variant == means.idxmax()]
    name = "cuSPARSE" if baseline == LIBRARY else baseline
    sentences = [headline(best, means.max(), name), losses(best), conversion(best), loops(rows)]
    figure = plot(
        run,
        "variant",
        "gain",
        rows=rows,
        panels="matrix",
        ylabel=f"speed, as a multiple of {name}'s",
    )
    for panel in figure.axes:
        panel.axvline(1, color="grey", linestyle="--", linewidth=1, zorder=0)
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"conversion": conversion_table(rows, name)},
        {"speed": figure},
    )


def against(timed: pd.DataFrame, baseline: str, margin: float) -> pd.DataFrame:
    """Each variant at its best knobs, with its gain over the baseline at the baseline's best."""
    rows = timed.sort_values(["best", "time_us"], ascending=[False, True])
    rows = rows.drop_duplicates(["problem", "variant"]).sort_index()
    theirs = rows[rows.variant == baseline][
        ["problem", "timer", "time_us", "time_low_us", "time_high_us"]
    ]
    rows = rows.merge(theirs, on=["problem", "timer"], suffixes=("", "_rival"))
    saved_us = rows.time_us_rival - rows.time_us
    gain_low = rows.time_low_us_rival / rows.time_high_us
    gain_high = rows.time_high_us_rival / rows.time_low_us
    faster = gain_low > 1 + margin
    return rows.assign(
        matrix=[PurePath(str(matrix)).name for matrix in rows.param_matrix],
        gain=rows.time_us_rival / rows.time_us,
        gain_low=gain_low,
        gain_high=gain_high,
        faster=faster,
        slower=gain_high < 1 / (1 + margin),
        repaid_after=np.ceil(rows.setup_us / saved_us.where(faster)),
    )


def headline(best: pd.DataFrame, mean: float, baseline: str) -> str:
    each = ", ".join(f"{row.matrix} {row.gain:.2f}×" for row in best.itertuples())
    return (
        f"The best kernel against {baseline} is {best.variant.iloc[0]}, at {mean:.2f}× its speed "
        f"in the geometric mean ({each})."
    )


def losses(best: pd.DataFrame) -> str:
    slower = best.matrix[best.slower]
    level = best.matrix[~best.slower & ~best.faster]
    parts = [
        f"{how} on {', '.join(names)}"
        for how, names in (("slower", slower), ("not clearly different", level))
        if len(names)
    ]
    return f"It is {' and '.join(parts) or 'faster on every matrix'}."


def conversion(best: pd.DataFrame) -> str:
    def span(values: pd.Series, form: str) -> str:
        return " to ".join(dict.fromkeys(format(end, form) for end in (values.min(), values.max())))

    repaid = best.dropna(subset="repaid_after")
    if repaid.empty:
        return ""
    return (
        f"{'Converting' if len(repaid) == len(best) else 'Where it is faster, converting'} "
        f"from CSR takes {span(repaid.setup_us / 1000, '.1f')} ms, "
        f"which {span(repaid.repaid_after, ',.0f')} products repay."
    )


def loops(rows: pd.DataFrame) -> str:
    """The loop question again: the same bytes, with one step in flight or with eight."""
    times = rows.pivot(index="problem", columns="variant", values="time_us")
    times = times.reindex(columns=["ell_rolled", "ell_predicated"]).dropna()
    if times.empty:
        return ""
    mean = np.exp(np.log(times.ell_rolled / times.ell_predicated).mean())
    return (
        f"In sliced ELL, eight masked steps at a time run at {mean:.2f}× the rolled loop's speed."
    )


def conversion_table(rows: pd.DataFrame, baseline: str) -> pd.DataFrame:
    columns = {
        "matrix": "matrix",
        "variant": "variant",
        "time_us": "product (µs)",
        "gain": f"against {baseline}",
        "setup_us": "conversion (µs)",
        "repaid_after": "products to repay",
    }
    converted = rows.dropna(subset="setup_us")
    return converted[list(columns)].rename(columns=columns).reset_index(drop=True)
