from itertools import permutations

import pandas as pd

from gpubench import Analysis, Run, plot

CUBLAS, TRITON = "cublas", "triton"
# By n, each variant's best row, under the variant's name.
Sizes = dict[int, pd.DataFrame]


def analyse(run: Run) -> Analysis:
    timed = run.results[(run.results.status == "ok") & run.results.best]
    # A time in bursts cannot be set against one under load.
    if (timed.load == "sustained").any():
        timed = timed[timed.load == "sustained"]
    if ours(timed).empty:
        return Analysis()
    margin = run.manifest["settings"]["margin"]
    timed = timed.assign(tflop_per_s=timed.gops_per_s / 1000)
    sizes = {int(n): rows.set_index("variant", drop=False) for n, rows in timed.groupby("param_n")}
    sentences = [
        against_cublas(sizes, margin),
        rungs(sizes, run.manifest["variants"], margin),
        against_triton(sizes),
        under_load(sizes, margin),
        least_energy(sizes, margin),
    ]
    # The slowest rungs would force a log axis, on which the others all look alike.
    drawn = timed[timed.tflop_per_s * 10 > timed.tflop_per_s.max()]
    drawn = drawn.assign(
        size=[f"n = {n:,}" for n in drawn.param_n], gflop_per_j=drawn.ops / drawn.energy_mj / 1e6
    )
    measures = {"speed": ("tflop_per_s", "TFLOP/s"), "energy": ("gflop_per_j", "GFLOP a joule")}
    figures = {
        name: plot(run, "variant", column, rows=drawn, panels="size", ylabel=label)
        for name, (column, label) in measures.items()
        if drawn[column].notna().any()
    }
    return Analysis("\n".join(filter(None, sentences)), {"ladder": ladder(sizes)}, figures)


def ours(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows.variant.isin([CUBLAS, TRITON])]


def fastest(rows: pd.DataFrame) -> pd.Series:
    return rows.sort_values("time_us").iloc[0]


def beats(row: pd.Series, other: pd.Series, margin: float) -> bool:
    """Each has its own best knobs, so the run's verdicts, which hold them equal, do not apply."""
    return bool(row.time_high_us * (1 + margin) < other.time_low_us)


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def beside(sizes: Sizes, rival: str) -> dict[int, tuple[pd.Series, pd.Series]]:
    """Our fastest row and the rival's, wherever both were timed."""
    return {
        n: (fastest(ours(rows)), rows.loc[rival])
        for n, rows in sizes.items()
        if rival in rows.index and not ours(rows).empty
    }


def against_cublas(sizes: Sizes, margin: float) -> str:
    pairs = beside(sizes, CUBLAS)
    if not pairs:
        best = fastest(ours(sizes[max(n for n in sizes if not ours(sizes[n]).empty)]))
        return (
            f"cuBLAS was not timed. Our fastest kernel at n = {best.param_n:,}, {best.variant}, "
            f"reaches {best.tflop_per_s:,.3g} TFLOP/s."
        )
    shares = [
        f"{rival.time_us / best.time_us:.1%} at n = {n:,} ({best.variant})"
        for n, (best, rival) in pairs.items()
    ]
    wins = [f"{n:,}" for n, (best, rival) in pairs.items() if beats(best, rival, margin)]
    verdict = f"clearly faster at n = {listed(wins)}" if wins else "clearly faster at no size"
    return f"As a share of cuBLAS's speed, our best kernel reaches {listed(shares)}: {verdict}."


def rungs(sizes: Sizes, variants: list[str], margin: float) -> str:
    """Best against best, at the largest size at which a rung and its parent were both timed."""
    effects: dict[int, list[str]] = {}
    for name in variants:
        both = [n for n, rows in sizes.items() if rows.parent.get(name) in rows.index]
        if not both:
            continue
        row = sizes[max(both)].loc[name]
        parent = sizes[max(both)].loc[row.parent]
        if beats(row, parent, margin):
            effect = f"is {parent.time_us / row.time_us:.3g}× faster than"
        elif beats(parent, row, margin):
            effect = f"is {row.time_us / parent.time_us:.3g}× slower than"
        else:
            effect = "is not clearly different from"
        effects.setdefault(max(both), []).append(f"{name} {effect} {row.parent}")
    return " ".join(f"At n = {n:,}, {'; '.join(found)}." for n, found in effects.items())


def against_triton(sizes: Sizes) -> str:
    shares = [
        f"{best.time_us / rival.time_us:.1%} at n = {n:,}"
        for n, (best, rival) in beside(sizes, TRITON).items()
    ]
    return (
        f"As a share of our best kernel's speed, Triton reaches {listed(shares)}." if shares else ""
    )


def under_load(sizes: Sizes, margin: float) -> str:
    loaded = {n: rows for n, rows in sizes.items() if rows.burst_us.notna().any()}
    if not loaded:
        return "These are times in bursts. Add load=sustained for the order under load, and energy."
    top = fastest(loaded[max(loaded)])
    text = (
        f"Under load, {top.variant} takes {top.time_us / top.burst_us:.2f}× as long as in bursts "
        f"at n = {top.param_n:,}."
    )
    if all(len(rows) < 2 for rows in loaded.values()):
        return text
    overtakes = [
        f"{row.variant} overtakes {other.variant} at n = {n:,}"
        for n, rows in loaded.items()
        for row, other in permutations((row for _, row in rows.iterrows()), 2)
        if other.burst_us * (1 + margin) < row.burst_us and beats(row, other, margin)
    ]
    if not overtakes:
        return f"{text} Load does not clearly change the order."
    return f"{text} Load changes the order: {'; '.join(overtakes)}."


def least_energy(sizes: Sizes, margin: float) -> str:
    metered = [n for n, rows in sizes.items() if rows.energy_mj.notna().any()]
    if not metered:
        return ""
    rows = sizes[max(metered)].dropna(subset="energy_mj").sort_values("energy_mj")
    least, others = rows.iloc[0], rows.iloc[1:]
    text = (
        f"At n = {least.param_n:,}, {least.variant} spends the least energy: "
        f"{least.energy_mj:,.1f} mJ a product"
    )
    if CUBLAS in others.index:
        text += f", or {least.energy_mj / others.energy_mj[CUBLAS]:.1%} of what cuBLAS spends"
    close = others.variant[others.energy_low_mj <= least.energy_high_mj * (1 + margin)].tolist()
    return f"{text}. That is not clearly less than {listed(close)}." if close else f"{text}."


def ladder(sizes: Sizes) -> pd.DataFrame:
    rows = pd.concat(
        each.assign(
            share=each.time_us.get(CUBLAS, float("nan")) / each.time_us,
            gain=each.parent.map(each.time_us) / each.time_us,
        )
        for each in sizes.values()
    )
    columns = {
        "param_n": "n",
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
