from bisect import bisect
from itertools import pairwise
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import gpubench

# Sizes share a level while their latencies lie this close: well above the noise, and well below
# the step from one level to the next. A larger margin takes its place.
FLAT = 0.10
LATENCY = {"cycles": "cycles", "ns": "latency_ns"}


def analyse(run: gpubench.Run) -> gpubench.Analysis:
    timed = run.results[run.results.status == "ok"].sort_values("param_kib")
    if not {"warm_up", "chase"} <= set(timed.variant):
        return gpubench.Analysis()
    timed = timed.assign(array_bytes=1024 * timed.param_kib)
    chases, streams = latencies(timed), timed[timed.gb_per_s.notna()]
    found = plateaus(chases, max(FLAT, run.manifest["settings"]["margin"]))
    levels = find_levels(found, streams, run.manifest["device"])
    # Not every card reports its clock.
    unit = "cycles" if chases.cycles.notna().all() else "ns"
    figures = {"latency": latency_figure(run, chases, levels, unit)}
    if not streams.empty:
        title = "How fast can all the SMs read?"
        figures["bandwidth"] = gpubench.plot(
            run, "array_bytes", "gb_per_s", rows=streams, title=title, xlabel="array size"
        )
    if levels.empty:
        return gpubench.Analysis("No level shows: measure more sizes.", figures=figures)
    table = levels.dropna(axis="columns", how="all")
    return gpubench.Analysis(answer(levels, unit), {"Levels": table}, figures)


def latencies(timed: pd.DataFrame) -> pd.DataFrame:
    """The chases, with the cost of one step once the warm-up is taken off."""
    warm_ups = timed.loc[
        timed.variant == "warm_up", ["problem", "time_us", "time_low_us", "time_high_us"]
    ]
    rows = timed[timed.variant == "chase"].merge(warm_ups, on="problem", suffixes=("", "_warm"))
    steps, clock_mhz = rows.param_steps.astype(float), rows.sm_clock_mhz.astype(float)
    return rows.assign(
        latency_ns=1000 * (rows.time_us - rows.time_us_warm) / steps,
        cycles=clock_mhz * (rows.time_us - rows.time_us_warm) / steps,
        cycles_low=clock_mhz * (rows.time_low_us - rows.time_high_us_warm) / steps,
        cycles_high=clock_mhz * (rows.time_high_us - rows.time_low_us_warm) / steps,
    )


def plateaus(chases: pd.DataFrame, flat: float) -> list[pd.DataFrame]:
    """Runs of two or more sizes with about the same latency. The other sizes lie on a cliff."""
    runs: list[list[int]] = []
    for index, latency_ns in chases.latency_ns.items():
        if runs and abs(latency_ns / chases.latency_ns[runs[-1]].median() - 1) <= flat:
            runs[-1].append(index)
        else:
            runs.append([index])
    return [chases.loc[run] for run in runs if len(run) > 1]


def names(found: list[pd.DataFrame], device: dict[str, Any]) -> list[str]:
    """The curve gives the levels. What the driver says of the card only names them."""
    limits = [device["shared_bytes_per_sm"], device["l2_bytes"]]
    kinds = [("L1", "L2", "memory")[bisect(limits, rows.array_bytes.median())] for rows in found]
    if kinds.count("L2") == 2:
        first = kinds.index("L2")
        # An L2 in two halves: an SM reaches the other half only through its own.
        if 1 / 3 <= found[first].array_bytes.max() / device["l2_bytes"] <= 2 / 3:
            kinds[first : first + 2] = "near L2", "far L2"
    return [
        f"{kind} (step {kinds[: index + 1].count(kind)})" if kinds.count(kind) > 1 else kind
        for index, kind in enumerate(kinds)
    ]


def find_levels(
    found: list[pd.DataFrame], streams: pd.DataFrame, device: dict[str, Any]
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "level": name,
            "from_kib": rows.param_kib.min(),
            "to_kib": rows.param_kib.max(),
            "cycles": rows.cycles.median(),
            "latency_ns": rows.latency_ns.median(),
            "gb_per_s": bandwidth(streams[streams.param_kib.isin(rows.param_kib)], name),
        }
        for name, rows in zip(names(found, device), found, strict=True)
    )


def bandwidth(streams: pd.DataFrame, level: str) -> float:
    return streams[
        streams.variant == ("whole_array" if level.startswith("L1") else "own_slice")
    ].gb_per_s.median()


def size(kib: int) -> str:
    return f"{kib} KiB" if kib < 1024 else f"{kib / 1024:.3g} MiB"


def answer(levels: pd.DataFrame, unit: str) -> str:
    cliffs = [
        f"{below.level} ends between {size(below.to_kib)} and {size(above.from_kib)}"
        for below, above in pairwise(levels.itertuples())
    ]
    lines = ["; ".join(cliffs) or "These sizes show no cliff"]
    for _, row in levels.iterrows():
        rate = f", and all the SMs read {row.gb_per_s:,.0f} GB/s" if pd.notna(row.gb_per_s) else ""
        lines.append(f"At {row.level} sizes, a load takes {row[LATENCY[unit]]:.0f} {unit}{rate}")
    return "\n".join(f"{line}." for line in lines)


def latency_figure(
    run: gpubench.Run, chases: pd.DataFrame, levels: pd.DataFrame, unit: str
) -> Figure:
    figure = gpubench.plot(
        run,
        "array_bytes",
        LATENCY[unit],
        rows=chases,
        by=None,
        xlabel="array size",
        ylabel=f"latency of one load ({unit})",
    )
    axes = figure.axes[0]
    for level in levels.itertuples():
        first, last = 1024 * level.from_kib, 1024 * level.to_kib
        axes.axvspan(first, last, color="grey", alpha=0.12, linewidth=0)
        latency = getattr(level, LATENCY[unit])
        text = f"{level.level}: {latency:.0f}"
        axes.annotate(text, (last, latency), (0, 7), textcoords="offset points", ha="right")
    return figure
