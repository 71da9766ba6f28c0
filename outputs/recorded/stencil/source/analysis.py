import pandas as pd

from gpubench import Analysis, Run, plot

PLAIN, LIBRARY = "pixel", "ndimage"
SHARING = ["partial_sums", "shared_tile", "aligned_stores", "shuffles"]


def analyse(run: Run) -> Analysis:
    timed = run.results[(run.results.status == "ok") & run.results.best]
    ours = timed[timed.variant != LIBRARY]
    if ours.empty:
        return Analysis()
    largest = timed[timed.param_n == ours.param_n.max()].set_index("variant")
    margin = run.manifest["settings"]["margin"]
    sentences = [pays(largest, margin), shared_memory(largest, margin), odd_width(ours)]
    sentences += others(largest)
    sized = timed.assign(size=[f"{n:,} × {n:,}" for n in timed.param_n])
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"ladder": ladder(largest)},
        {"bandwidth": plot(run, "variant", "gb_per_s", rows=sized, panels="size")},
    )


def fastest(rows: pd.DataFrame) -> pd.Series:
    return rows.sort_values("time_us").iloc[0]


def order(row: pd.Series, other: pd.Series, margin: float) -> int:
    """1 if `row` is clearly the faster, -1 if clearly the slower, else 0.

    Each has its own best block size, so the run's verdicts, which hold it equal, do not apply.
    """
    if row.time_high_us * (1 + margin) < other.time_low_us:
        return 1
    return -1 if other.time_high_us * (1 + margin) < row.time_low_us else 0


def pays(largest: pd.DataFrame, margin: float) -> str:
    sharing = largest[largest.index.isin(SHARING)]
    if sharing.empty or PLAIN not in largest.index:
        return f"Sharing was not tested: that needs {PLAIN} timed beside a kernel that shares."
    best, plain = fastest(sharing), largest.loc[PLAIN]
    verdict = {1: "Yes", 0: "Not measurably", -1: "No"}[order(best, plain, margin)]
    return (
        f"{verdict}: at {best.param_n:,}², {best.name} runs at {plain.time_us / best.time_us:.2f}× "
        f"the speed of a pixel a thread, and {best.copy_share:.0%} of copy bandwidth."
    )


def shared_memory(largest: pd.DataFrame, margin: float) -> str:
    if not {"shared_tile", "partial_sums"} <= set(largest.index):
        return ""
    tile, sums = largest.loc["shared_tile"], largest.loc["partial_sums"]
    verdict = {1: "beats", 0: "does not clearly differ from", -1: "loses to"}[
        order(tile, sums, margin)
    ]
    gain = sums.time_us / tile.time_us
    return f"A tile in shared memory {verdict} partial sums alone ({gain:.2f}×)."


def odd_width(ours: pd.DataFrame) -> str:
    odd = ours[ours.param_n % 2 == 1]
    if odd.empty:
        return ""
    best = fastest(odd[odd.param_n == odd.param_n.max()])
    return f"At the odd width {best.param_n:,}, {best.variant} leads with {best.copy_share:.0%}."


def others(largest: pd.DataFrame) -> list[str]:
    """The library, and any added variant: nothing says whether those share their fetches."""
    rows = largest.drop([PLAIN, *SHARING], errors="ignore").rename({LIBRARY: "CuPy's ndimage"})
    return [
        f"{name} reaches {row.copy_share:.0%} of copy bandwidth at {row.param_n:,}²."
        for name, row in rows.iterrows()
    ]


def ladder(largest: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "problem": "problem",
        "gb_per_s": "GB/s",
        "copy_share": "share of copy",
        "global_loads": "loads (SASS)",
        "load_width_bytes": "widest load (bytes)",
        "shared_accesses": "shared accesses (SASS)",
    }
    return largest[list(columns)].rename(columns=columns).reset_index()
