from itertools import permutations
from math import exp, hypot, log
from statistics import geometric_mean

import pandas as pd

from gpubench import Analysis, Run, plot

CUBLAS, TRITON = "cublas", "triton"
# With more problems than this, the answer gives a mean.
MOST_LISTED = 4
# For each problem, from the least work to the most: each variant's best row, under its name.
Problems = dict[str, pd.DataFrame]


def analyse(run: Run) -> Analysis:
    timed = run.results[(run.results.status == "ok") & run.results.best]
    # A time in bursts cannot be set against one under load.
    if (timed.load == "sustained").any():
        timed = timed[timed.load == "sustained"]
    if ours(timed).empty:
        return Analysis()
    margin = run.manifest["settings"]["margin"]
    is_square = "param_m" not in timed
    cublas_us = timed[timed.variant == CUBLAS].set_index("problem").time_us
    timed = timed.assign(
        tflop_per_s=timed.gops_per_s / 1000,
        share=timed.problem.map(cublas_us) / timed.time_us,
        place=timed.apply(place_of, axis="columns"),
    ).sort_values("ops", kind="stable")
    problems = {
        str(place): rows.set_index("variant", drop=False)
        for place, rows in timed.groupby("place", sort=False)
    }
    sentences = [
        against_cublas(problems, margin),
        rungs(problems, run.manifest["variants"], margin, is_square),
        against_triton(problems),
        under_load(problems, margin),
        least_energy(problems, margin),
    ]
    figures = {}
    if is_square:
        # The slowest rungs would force a log axis, on which the others all look alike.
        drawn = timed[timed.tflop_per_s * 10 > timed.tflop_per_s.max()]
        figures["speed"] = plot(
            run, "variant", "tflop_per_s", rows=drawn, panels="place", ylabel="TFLOP/s"
        )
    else:
        drawn = timed
        if timed.share.notna().any():
            figures["speed"] = plot(
                run,
                "place",
                "share",
                rows=drawn,
                xlabel="problem",
                ylabel="share of cuBLAS's speed",
            )
    if drawn.energy_mj.notna().any():
        drawn = drawn.assign(gflop_per_j=drawn.ops / drawn.energy_mj / 1e6)
        figures["energy"] = plot(
            run, "variant", "gflop_per_j", rows=drawn, panels="place", ylabel="GFLOP a joule"
        )
    return Analysis("\n".join(filter(None, sentences)), {"ladder": ladder(problems)}, figures)


def place_of(row: pd.Series) -> str:
    """What the answer calls the row's problem."""
    return row.problem_name or (row.problem if "param_m" in row else f"n = {row.param_n:,.0f}")


def ours(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows.variant.isin([CUBLAS, TRITON])]


def fastest(rows: pd.DataFrame) -> pd.Series:
    return rows.sort_values("time_us").iloc[0]


def beats(row: pd.Series, other: pd.Series, margin: float) -> bool:
    """Each has its own best knobs, so the run's verdicts, which hold them equal, do not apply."""
    return bool(row.time_high_us * (1 + margin) < other.time_low_us)


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def beside(problems: Problems, rival: str) -> dict[str, tuple[pd.Series, pd.Series]]:
    """Our fastest row and the rival's, wherever both were timed."""
    return {
        place: (fastest(ours(rows)), rows.loc[rival])
        for place, rows in problems.items()
        if rival in rows.index and not ours(rows).empty
    }


def against_cublas(problems: Problems, margin: float) -> str:
    pairs = beside(problems, CUBLAS)
    if not pairs:
        best = fastest([ours(rows) for rows in problems.values() if not ours(rows).empty][-1])
        return (
            f"cuBLAS was not timed. Our fastest kernel at {best.place}, {best.variant}, "
            f"reaches {best.tflop_per_s:,.3g} TFLOP/s."
        )
    wins = [place for place, (best, rival) in pairs.items() if beats(best, rival, margin)]
    if len(pairs) <= MOST_LISTED:
        shares = [
            f"{best.share:.1%} at {best.place} ({best.variant})" for best, _ in pairs.values()
        ]
        verdict = f"clearly faster at {listed(wins) if wins else 'no size'}"
        return f"As a share of cuBLAS's speed, our best kernel reaches {listed(shares)}: {verdict}."
    mean = geometric_mean(best.share for best, _ in pairs.values())
    # The rows' errors are independent, so they add in quadrature.
    errors = [log(row.time_high_us / row.time_us) for pair in pairs.values() for row in pair]
    spread = exp(hypot(*errors) / len(pairs))
    worst = min((best for best, _ in pairs.values()), key=lambda best: best.share)
    losses = sum(beats(rival, best, margin) for best, rival in pairs.values())
    return (
        f"Over {len(pairs)} problems, our best kernels reach {mean:.1%} of cuBLAS's speed "
        f"(geometric mean, {mean / spread:.1%} to {mean * spread:.1%}).\n"
        f"They are clearly faster at {len(wins)}, and clearly slower at {losses}. "
        f"The lowest share is {worst.share:.1%}, at {worst.place}."
    )


def rungs(problems: Problems, variants: list[str], margin: float, is_square: bool) -> str:
    """Each rung against its parent, best against best.

    Of squares, the largest shows a rung best. Of other shapes, each rung is meant for a few, so it
    is shown where it gains most.
    """
    effects: dict[str, list[str]] = {}
    for name in variants:
        steps = [
            (rows.loc[name], rows.loc[rows.parent[name]])
            for rows in problems.values()
            if rows.parent.get(name) in rows.index
        ]
        if not steps:
            continue
        if not is_square:
            steps.sort(key=lambda step: step[1].time_us / step[0].time_us)
        row, parent = steps[-1]
        if beats(row, parent, margin):
            effect = f"is {parent.time_us / row.time_us:.3g}× faster than"
        elif beats(parent, row, margin):
            effect = f"is {row.time_us / parent.time_us:.3g}× slower than"
        else:
            effect = "is not clearly different from"
        effects.setdefault(row.place, []).append(f"{name} {effect} {row.parent}")
    text = " ".join(f"At {place}, {'; '.join(found)}." for place, found in effects.items())
    return text if is_square or not text else f"Where each rung gains most: {text}"


def against_triton(problems: Problems) -> str:
    pairs = beside(problems, TRITON)
    shares = {place: best.time_us / rival.time_us for place, (best, rival) in pairs.items()}
    if not shares:
        return ""
    if len(shares) <= MOST_LISTED:
        reached = listed([f"{share:.1%} at {place}" for place, share in shares.items()])
    else:
        reached = f"{geometric_mean(shares.values()):.1%} (geometric mean)"
    return f"As a share of our best kernel's speed, Triton reaches {reached}."


def under_load(problems: Problems, margin: float) -> str:
    loaded = [rows for rows in problems.values() if rows.burst_us.notna().any()]
    if not loaded:
        return "These are times in bursts. Add load=sustained for the order under load, and energy."
    top = fastest(loaded[-1])
    text = (
        f"Under load, {top.variant} takes {top.time_us / top.burst_us:.2f}× as long as in bursts "
        f"at {top.place}."
    )
    if all(len(rows) < 2 for rows in loaded):
        return text
    overtakes = [
        f"{row.variant} overtakes {other.variant} at {row.place}"
        for rows in loaded
        for row, other in permutations((row for _, row in rows.iterrows()), 2)
        if other.burst_us * (1 + margin) < row.burst_us and beats(row, other, margin)
    ]
    if not overtakes:
        return f"{text} Load does not clearly change the order."
    return f"{text} Load changes the order: {'; '.join(overtakes)}."


def least_energy(problems: Problems, margin: float) -> str:
    metered = [rows for rows in problems.values() if rows.energy_mj.notna().any()]
    if not metered:
        return ""
    rows = metered[-1].dropna(subset="energy_mj").sort_values("energy_mj")
    least, others = rows.iloc[0], rows.iloc[1:]
    text = (
        f"At {least.place}, {least.variant} spends the least energy: "
        f"{least.energy_mj:,.1f} mJ a product"
    )
    if CUBLAS in others.index:
        text += f", or {least.energy_mj / others.energy_mj[CUBLAS]:.1%} of what cuBLAS spends"
    close = others.variant[others.energy_low_mj <= least.energy_high_mj * (1 + margin)].tolist()
    return f"{text}. That is not clearly less than {listed(close)}." if close else f"{text}."


def ladder(problems: Problems) -> pd.DataFrame:
    rows = pd.concat(
        each.assign(gain=each.parent.map(each.time_us) / each.time_us) for each in problems.values()
    )
    columns = {
        "place": "problem",
        "variant": "variant",
        "knobs": "best knobs",
        "time_us": "µs",
        "tflop_per_s": "TFLOP/s",
        "share": "share of cuBLAS",
        "gain": "against parent",
        "burst_us": "µs in bursts",
        "energy_mj": "mJ",
    }
    table = rows[list(columns)].rename(columns=columns).reset_index(drop=True)
    return table.dropna(axis="columns", how="all")
