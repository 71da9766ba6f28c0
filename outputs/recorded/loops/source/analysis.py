from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gpubench import Analysis, Run, plot

RADEON_CSV = Path(__file__).with_name("radeon_hd5850_loops.csv")
PROBES = ["unrolled", "resident", "static_pitched", "dynamic_pitched"]
READ = "rate_read_bytes"
# A suspect explains the slow loop if changing it alone wins back this share of the lost bandwidth.
EXPLAINS = 0.5
# Below this count, starting the blocks takes longer than reading their rows.
LONG_COUNT = 12
# By whether unrolling explains the slow loop, and whether the pitch does.
VERDICTS = {
    (True, False): "Loads in flight explain the slow dynamic loop, and memory channels do not.",
    (False, True): "Memory channels explain the slow dynamic loop, and loads in flight do not.",
    (True, True): "Both loads in flight and memory channels slow the dynamic loop.",
    (False, False): "Neither loads in flight nor memory channels explain the slow dynamic loop.",
}


def analyse(run: Run) -> Analysis:
    timed = run.results[run.results.status == "ok"]
    if timed.empty:
        return Analysis(untimed_answer(run.results))
    # The figures below are speed-ups over the baseline, so it must be the static loop.
    if run.manifest["variants"][0] != "static":
        return Analysis()
    ladder = timed[~timed.variant.isin(PROBES)]
    plain = ladder[ladder.param_arithmetic == 0]
    # The probes share one problem, and the arithmetic is swept at the same count and width.
    probed = timed[timed.problem.isin(timed.problem[timed.variant.isin(PROBES)].head(1))]
    loaded = ladder[ladder.param_arithmetic > 0]
    swept = ladder.merge(loaded[["param_count", "param_width", "param_blocks"]].head(1))
    sentences = [cause(probed), vendors_remedy(plain), best_loop(plain), masking(swept)]
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"Bandwidth": bandwidth_table(plain), "One suspect at a time": suspects_table(probed)},
        figures(run, plain, probed, swept),
    )


def of(rows: pd.DataFrame, *variants: str) -> pd.DataFrame:
    return rows[rows.variant.isin(variants)]


def untimed_answer(results: pd.DataFrame) -> str:
    plain = results[(results.status == "checked") & (results.param_arithmetic == 0)]
    most = plain.groupby("variant").loads_in_flight.max().dropna()
    if not {"static", "dynamic", "predicated"} <= set(most.index):
        return ""
    return (
        "Nothing was timed, but the machine code shows one suspect.\n"
        f"A thread has {most['dynamic']} load{'s' * int(most['dynamic'] != 1)} in flight in "
        f"dynamic, {most['predicated']} in predicated and up to {most['static']} in static.\n"
        "Only a GPU can say whether that, or the memory channels, costs bandwidth."
    )


def cause(probed: pd.DataFrame) -> str:
    """Which of unroll depth and pitch, changed alone, gives the rolled loop its speed back."""
    needed = {"static", "dynamic", "unrolled", "dynamic_pitched"}
    if not needed <= set(probed.variant):
        return "The variants that find the cause, at count 17 and width 64, were not all timed."
    static, dynamic = (of(probed, name).iloc[0] for name in ("static", "dynamic"))
    gap = (
        f"At count {dynamic.param_count} and {dynamic.param_width} threads, dynamic reads "
        f"{dynamic[READ]:,.0f} GB/s and static {static[READ]:,.0f}."
    )
    if dynamic.verdict == "unclear":
        return f"The run is too noisy to say whether a run-time count costs bandwidth.\n{gap}"
    if dynamic.verdict != "slower":
        return f"A run-time count costs no measurable bandwidth on this card.\n{gap}"
    unrolled, pitched = (fastest(of(probed, name)) for name in ("unrolled", "dynamic_pitched"))

    def explains(row: pd.Series) -> bool:
        surely = row[READ] * row.time_us / row.time_high_us
        return surely - dynamic[READ] >= EXPLAINS * (static[READ] - dynamic[READ])

    verdict = VERDICTS[explains(unrolled), explains(pitched)]
    return (
        f"{verdict}\n{gap}\nUnrolling alone, by {unrolled.param_unroll}, takes dynamic to "
        f"{unrolled[READ]:,.0f} GB/s; the best pitch alone, to {pitched[READ]:,.0f}."
        + resident_warps(of(probed, "resident"))
    )


def fastest(rows: pd.DataFrame) -> pd.Series:
    return rows.sort_values(["best", "time_us"], ascending=[False, True]).iloc[0]


def resident_warps(resident: pd.DataFrame) -> str:
    rolled = resident[resident.param_unroll == 1].sort_values("param_warps")
    if len(rolled) < 2:
        return ""
    few, many = rolled.iloc[0], rolled.iloc[-1]
    return (
        f"\nThe rolled loop reads {few[READ]:,.0f} GB/s with {few.param_warps} warps on each SM, "
        f"and {many[READ]:,.0f} with {many.param_warps}."
    )


def vendors_remedy(plain: pd.DataFrame) -> str:
    """The vendor's remedy was an odd width, which spreads the rows over the channels."""
    dynamic = of(plain, "dynamic").dropna(subset="speedup")
    longest = dynamic[dynamic.param_count == dynamic.param_count.max()]
    if longest.param_width.nunique() < 2:
        return ""
    shares = (f"{row.speedup:.0%} with {row.param_width} threads" for row in longest.itertuples())
    return (
        f"At count {longest.param_count.iloc[0]}, dynamic's share of static's speed is "
        f"{' and '.join(shares)}."
    )


def best_loop(plain: pd.DataFrame) -> str:
    """The other loop whose worst point is best, among those that ran at every point."""
    long = plain[plain.best & (plain.param_count >= LONG_COUNT)].dropna(subset="speedup")
    shares = long[long.variant != "static"].pivot(
        index="problem", columns="variant", values="speedup"
    )
    worst = shares.dropna(axis="columns").min()
    if worst.empty:
        return ""
    return (
        f"Apart from static, the best loop is {worst.idxmax()}: at least {worst.max():.1%} of "
        f"static at every count from {long.param_count.min()} up."
    )


def masking(swept: pd.DataFrame) -> str:
    """Whether arithmetic turns the masked loop from faster than the rolled one to slower."""
    masked = of(swept[swept.parent == "dynamic"], "predicated")
    masked = masked.dropna(subset="parent_speedup").sort_values("param_arithmetic")
    if masked.empty:
        return ""
    most = masked.iloc[-1]
    ratio = (
        f"at {most.param_arithmetic}, predicated is {most.parent_speedup:.2f}× as fast as dynamic."
    )
    paying = masked.param_arithmetic[masked.parent_verdict == "faster"]
    if paying.empty:
        return f"Masking clearly pays at no count of multiply-adds a word: {ratio}"
    if paying.max() == most.param_arithmetic:
        return f"Masking still pays with the most multiply-adds a word: {ratio}"
    stops = masked.param_arithmetic[masked.param_arithmetic > paying.max()].min()
    return f"Masking stops paying between {paying.max()} and {stops} multiply-adds a word: {ratio}"


def bandwidth_table(plain: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "param_width": "threads",
        "param_count": "count",
        "variant": "variant",
        READ: "read GB/s",
        "rate_write_bytes": "write GB/s",
        "speedup": "share of static",
        "loads_in_flight": "loads in flight (SASS)",
    }
    return tabulate(plain.sort_values(["param_width", "param_count"], kind="stable"), columns)


def suspects_table(probed: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "variant": "variant",
        "knobs": "varied",
        READ: "read GB/s",
        "loads_in_flight": "loads in flight (SASS)",
    }
    return tabulate(of(probed, "static", "dynamic", *PROBES), columns)


def tabulate(rows: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    return rows[list(columns)].rename(columns=columns).reset_index(drop=True)


def beside_radeon(plain: pd.DataFrame) -> pd.DataFrame:
    """Both cards' speeds as shares of their own static loop, with a label for each panel."""
    radeon = pd.read_csv(RADEON_CSV).rename(columns={"count": "param_count"})
    static = of(radeon, "static").set_index("param_count").read_gb_per_s
    theirs = radeon[["variant", "param_count"]].assign(
        static_share=radeon.read_gb_per_s / radeon.param_count.map(static),
        card="Radeon HD 5850, " + radeon.threads.astype(str) + " threads",
    )
    ours = plain.assign(
        static_share=plain.speedup,
        static_share_low=plain.speedup_low,
        static_share_high=plain.speedup_high,
        card="This card, " + plain.param_width.astype(str) + " threads",
    )
    return pd.concat([theirs, ours], ignore_index=True)


def figures(
    run: Run, plain: pd.DataFrame, probed: pd.DataFrame, swept: pd.DataFrame
) -> dict[str, Figure]:
    count = "words that each thread sums"
    charts: dict[str, tuple[pd.DataFrame, dict]] = {
        "beside_radeon": (
            beside_radeon(plain),
            {
                "x": "count",
                "y": "static_share",
                "panels": "card",
                "xlabel": count,
                "ylabel": "share of the static loop's speed",
            },
        ),
        "read_bandwidth": (
            plain,
            {"x": "count", "panels": "width", "xlabel": count, "title": "Read bandwidth"},
        ),
        "unroll_depth": (
            of(probed, "static", "unrolled"),
            {"x": "unroll", "xlabel": "loads a thread at a time", "title": "Unroll depth alone"},
        ),
        "resident_warps": (
            of(probed, "resident"),
            {
                "x": "warps",
                "by": "unroll",
                "xlabel": "warps on each SM",
                "title": "Resident warps alone, at each unroll depth",
            },
        ),
        "pitch": (
            of(probed, "static_pitched", "dynamic_pitched"),
            {"x": "pitch", "xlabel": "words from one row to the next", "title": "Pitch alone"},
        ),
        "arithmetic": (
            swept.groupby("variant").filter(lambda rows: len(rows) > 1),
            {
                "x": "arithmetic",
                "xlabel": "multiply-adds on each word",
                "title": "Does masking still pay with more arithmetic?",
            },
        ),
    }
    return {
        name: plot(run, rows=rows, **{"y": READ, **how})
        for name, (rows, how) in charts.items()
        if not rows.empty
    }
