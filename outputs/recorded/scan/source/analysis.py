import pandas as pd

from gpubench import Analysis, Run, plot

LIBRARY = "cumsum"
PRECISION = {"float": "float32", "double": "float64"}


def analyse(run: Run) -> Analysis:
    timed = run.results[(run.results.status == "ok") & run.results.best]
    ours = timed[timed.variant != LIBRARY]
    if ours.empty:
        return Analysis()
    timed = timed.assign(precision=timed.param_dtype.map(PRECISION))
    longest = ours[ours.param_n == ours.param_n.max()]
    best = longest.sort_values("time_us").iloc[0]
    peers = timed[timed.problem == best.problem].set_index("variant")
    own = timed[timed.variant == best.variant]
    sentences = [cost(best, peers), rungs(peers), doubles(own), shortest(own, best)]
    sizes = {"x": "n", "rows": timed, "panels": "precision", "xlabel": "elements"}
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"ladder": ladder(peers)},
        {"bandwidth": plot(run, y="gb_per_s", **sizes), "time": plot(run, **sizes)},
    )


def cost(best: pd.Series, peers: pd.DataFrame) -> str:
    text = (
        f"The fastest scan of {best.param_n:,} {best.param_dtype}s, {best.variant}, takes "
        f"{1 / best.copy_share:.2f}× as long as copying them: {best.time_us:,.0f} µs, or "
        f"{best.copy_share:.0%} of copy bandwidth."
    )
    if LIBRARY in peers.index:
        text += f" CuPy's cumsum takes {peers.time_us[LIBRARY] / best.time_us:.1f}× as long as it."
    return text


def rungs(peers: pd.DataFrame) -> str:
    """What each change did to the time. A change whose interval settles nothing is named so."""

    def effect(row: pd.Series) -> str:
        if row.parent_verdict not in ("faster", "slower"):
            return f"{row.name} is not clearly different from {row.parent}"
        ratio = max(row.parent_speedup, 1 / row.parent_speedup)
        return f"{row.name} is {ratio:.3g}× {row.parent_verdict} than {row.parent}"

    effects = [effect(row) for _, row in peers[peers.parent_verdict != ""].iterrows()]
    return f"Rung by rung, {'; '.join(effects)}." if effects else ""


def doubles(own: pd.DataFrame) -> str:
    times = own.pivot_table(index="param_n", columns="param_dtype", values="time_us").dropna()
    if set(times) != set(PRECISION) or times.empty:
        return ""
    ratios = times["double"] / times["float"]
    ends = ratios.iloc[[-1, 0]] if len(ratios) > 1 else ratios
    costs = " and ".join(f"{ratio:.2f}× at {n:,}" for n, ratio in ends.items())
    return f"With twice the bytes, float64 costs {costs} elements."


def shortest(own: pd.DataFrame, best: pd.Series) -> str:
    row = own[own.param_dtype == best.param_dtype].sort_values("param_n").iloc[0]
    if row.param_n == best.param_n:
        return ""
    return (
        f"{row.param_n:,} {row.param_dtype}s take {row.time_us:.1f} µs, where an empty launch "
        f"takes {row.launch_floor_us:.1f}."
    )


def ladder(peers: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "problem": "problem",
        "gb_per_s": "GB/s",
        "copy_share": "share of copy",
        "parent_speedup": "against parent",
        "registers": "registers",
        "load_width_bytes": "widest load (bytes)",
    }
    return peers[list(columns)].rename(columns=columns).reset_index()
