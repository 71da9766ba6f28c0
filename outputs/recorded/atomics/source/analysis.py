import pandas as pd
from matplotlib.figure import Figure

from gpubench import Analysis, Run, plot

RATE = "rate_adds"
# Work counts as hidden while it adds no more than this share to the time, or the margin if larger.
HIDDEN = 0.10


def analyse(run: Run) -> Analysis:
    timed = run.results[run.results.status == "ok"]
    # The figures below are speed-ups over the baseline, so it must be the one shared counter.
    if run.manifest["variants"][0] != "one_counter" or of(timed, "one_counter").empty:
        return Analysis()
    # One size and one block, so that each comparison below has a single difference in it.
    timed = timed[timed.param_n == timed.param_n.max()]
    timed = at(timed, "param_block", timed.param_block.max())
    plain = timed[timed.param_arithmetic == timed.param_arithmetic.min()]
    # The variants are compared at the resident warps where the most of them ran.
    ladder = at(plain, "param_warps", plain.param_warps.mode().max())
    best = ladder.sort_values("time_us").drop_duplicates("variant").set_index("variant", drop=False)
    loaded = timed[timed.param_warps.isin(ladder.param_warps)]
    swept = loaded.groupby("variant").filter(lambda rows: rows.param_arithmetic.nunique() > 1)
    sentences = [
        per_sm(ladder),
        winner(best),
        conditions(ladder),
        merging(best),
        warps(plain),
        arithmetic(swept, max(HIDDEN, run.manifest["settings"]["margin"])),
    ]
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"Variants": variants_table(run, best)},
        figures(run, plain, ladder, swept),
    )


def of(rows: pd.DataFrame, *variants: str) -> pd.DataFrame:
    return rows[rows.variant.isin(variants)]


def at(rows: pd.DataFrame, knob: str, value: int) -> pd.DataFrame:
    """A variant that does not use the knob counts at every value of it."""
    return rows[rows[knob].fillna(value) == value]


def per_sm(ladder: pd.DataFrame) -> str:
    rows = of(ladder, "per_sm").dropna(subset="speedup").sort_values("param_spacing_bytes")
    if rows.empty:
        return "Counters for each SM were not timed against one counter."
    closest, best = rows.iloc[0], rows.loc[rows.speedup.idxmax()]
    verdicts = set(rows.verdict)
    word = "Yes" if "faster" in verdicts else "Unclear" if "unclear" in verdicts else "No"
    packed = f", and {closest.speedup:.1f}× when {closest.param_spacing_bytes} bytes apart"
    return (
        f"{word}: counters for each SM run at {best.speedup:.1f}× the rate of one counter when "
        f"{best.param_spacing_bytes:,} bytes apart{packed if closest.name != best.name else ''}."
    )


def conditions(ladder: pd.DataFrame) -> str:
    """The terminal's table has each variant at its fastest, which may be at other warps."""
    warps, block = ladder.param_warps.max(), ladder.param_block.max()
    return f"Variants are compared at {warps} warps on each SM, in blocks of {block}."


def winner(best: pd.DataFrame) -> str:
    top = best.iloc[0]
    if top.variant == "one_counter" or pd.isna(top.speedup):
        return ""
    return (
        f"The fastest is {top.variant}, at {top.speedup:.1f}× one counter "
        f"({top.speedup_low:.1f} to {top.speedup_high:.1f})."
    )


def merging(best: pd.DataFrame) -> str:
    if not {"one_counter", "one_counter_unmerged"} <= set(best.index):
        return ""
    return (
        f"One counter takes {best[RATE]['one_counter']:.3g} billion adds a second as compiled, and "
        f"{best[RATE]['one_counter_unmerged']:.3g} when the compiler cannot merge a warp's adds."
    )


def warps(plain: pd.DataFrame) -> str:
    rows = of(plain, "one_counter", "waiting")
    rates = rows.pivot(index="param_warps", columns="variant", values=RATE).dropna()
    if rates.shape[0] < 2 or rates.shape[1] < 2:
        return ""
    gain = rates.iloc[-1] / rates.iloc[0]
    return (
        f"Going from {rates.index[0]} to {rates.index[-1]} resident warps multiplies one "
        f"counter's rate by {gain.one_counter:.2f}, or by {gain.waiting:.2f} if the warps wait for "
        "the result."
    )


def arithmetic(swept: pd.DataFrame, allowed: float) -> str:
    rows = of(swept, "one_counter").set_index("param_arithmetic").sort_index()
    if len(rows) < 2:
        return ""
    plain, loaded = rows.iloc[0], rows.iloc[1:]
    hidden = loaded.index[loaded.time_high_us.cummax() <= (1 + allowed) * plain.time_low_us]
    if len(hidden):
        verdict, steps, cost = "hides", hidden[-1], "less"
    elif loaded.time_low_us.iloc[0] > (1 + allowed) * plain.time_high_us:
        verdict, steps, cost = "does not hide", loaded.index[0], "more"
    else:
        return "The run is too noisy to say whether arithmetic hides behind the atomics."
    return (
        f"Arithmetic {verdict} behind it: {steps} multiply-adds between atomics cost {cost} than "
        f"{allowed:.0%}."
    )


def merge_in(listing: str) -> str:
    """How the machine code sums a warp's amounts ahead of its first atomic."""
    before = min((listing.split(name)[0] for name in (" RED.", " REDG.", " ATOMS.")), key=len)
    return "REDUX" if "REDUX" in before else "shuffles" if "SHFL" in before else "none"


def variants_table(run: Run, best: pd.DataFrame) -> pd.DataFrame:
    listings = [run.sass(row) for row in best.itertuples()]
    table = {
        "variant": best.variant,
        "at": best.knobs,
        "billion adds a second": best[RATE],
        "against one_counter": best.speedup,
        "warp merge (SASS)": [merge_in(listing) if listing else "" for listing in listings],
    }
    return pd.DataFrame(table).reset_index(drop=True)


def figures(
    run: Run, plain: pd.DataFrame, ladder: pd.DataFrame, swept: pd.DataFrame
) -> dict[str, Figure]:
    charts = {
        "variants": (ladder, "variant", None, None),
        "spacing": (
            of(ladder, "one_counter", "per_sm", "per_sm_unmerged", "per_block"),
            "spacing_bytes",
            "How far apart must the SMs' counters be?",
            "distance between counters",
        ),
        "resident_warps": (
            plain.groupby("variant").filter(lambda rows: rows.param_warps.nunique() > 1),
            "warps",
            "Do more warps hide the atomics?",
            "warps on each SM",
        ),
        "arithmetic": (
            swept,
            "arithmetic",
            "Does arithmetic hide behind the atomics?",
            "extra multiply-adds between atomics",
        ),
    }
    return {
        name: plot(run, x, RATE, rows=rows, title=title, xlabel=xlabel)
        for name, (rows, x, title, xlabel) in charts.items()
        if not rows.empty
    }
