import pandas as pd
from matplotlib.figure import Figure

import gpubench

BYTES_PER_ELEMENT = 8


def analyse(run: gpubench.Run) -> gpubench.Analysis:
    timed = run.results[run.results.status == "ok"]
    working, idle = timed[timed.bytes.notna()], timed[timed.bytes.isna()]
    kernels = working[working.blocks.notna()]
    if kernels.empty:
        return gpubench.Analysis()
    largest = kernels[kernels.param_n == kernels.param_n.max()]
    best = largest.loc[largest.time_us[largest.best].idxmin()]
    costs_us = {
        "the GPU's launch floor": kernels.launch_floor_us.median(),
        "the host's cost of a launch": kernels.host_us.median(),
    }
    costs_us = {name: cost_us for name, cost_us in costs_us.items() if cost_us > 0}
    # The work itself is moving the bytes, which nothing does much faster than a copy.
    elements_per_us = 1000 * run.manifest["copy_gb_per_s"] / BYTES_PER_ELEMENT
    starts = block_starts(idle, working)
    curve = kernels[(kernels.variant == best.variant) & (kernels.knobs == best.knobs)]
    margin = run.manifest["settings"]["margin"]
    sentences = [
        verdict(kernels.param_n.min(), costs_us, starts, elements_per_us, margin),
        crossovers(costs_us, elements_per_us),
        block_cost(starts),
        ceiling(best),
    ]
    return gpubench.Analysis(
        answer="\n".join(filter(None, sentences)),
        tables={} if starts.empty else {"Starting blocks": starts},
        figures={
            "costs": costs_figure(run, curve, idle, costs_us, elements_per_us),
            "bandwidth": gpubench.plot(
                run,
                "n",
                "gb_per_s",
                rows=working,
                title="How should elements be shared out?",
                xlabel="elements",
            ),
            "per_thread": gpubench.plot(
                run,
                "per_thread",
                "gb_per_s",
                rows=largest[largest.param_per_thread.notna()],
                title="Do more elements a thread pay?",
                xlabel="elements a thread",
            ),
        },
    )


def rounded(elements: float) -> str:
    return f"{float(f'{elements:.2g}'):,.0f}"


def verdict(
    smallest_n: int,
    costs_us: dict[str, float],
    starts: pd.DataFrame,
    elements_per_us: float,
    margin: float,
) -> str:
    """Whether a launch, or else the start of its blocks, takes longer than the work."""
    limit_us_per_element = (1 + margin) / elements_per_us
    if max(costs_us.values(), default=0) > smallest_n * limit_us_per_element:
        return "Yes, in a small buffer: the launch costs more than the work."
    launch = f"the launch costs no more than the work from {smallest_n:,} elements up"
    starting_us = starts.ns_per_block * starts.blocks / 1000
    dear = starts.block_threads[starting_us > starts.elements * limit_us_per_element]
    if dear.empty:
        return f"No: {launch}."
    return f"Only by starting many blocks, of {' or '.join(map(str, dear))} threads: {launch}."


def crossovers(costs_us: dict[str, float], elements_per_us: float) -> str:
    clauses = [
        f"{name} ({cost_us:.2f} µs) at {rounded(cost_us * elements_per_us)} elements"
        for name, cost_us in costs_us.items()
    ]
    return f"At copy speed, the work overtakes {' and '.join(clauses)}." if clauses else ""


def block_starts(idle: pd.DataFrame, working: pd.DataFrame) -> pd.DataFrame:
    """The largest launches of one kernel, with nothing to do and with their work."""
    idle = idle.dropna(subset="blocks")
    idle = idle[idle.variant.isin(idle.variant.head(1))]
    both = idle.merge(working, on=["variant", "knobs", "param_n"], suffixes=("", "_working"))
    both = both[both.param_n == both.param_n.max()].sort_values("block_threads")
    return pd.DataFrame(
        {
            "variant": both.variant,
            "elements": both.param_n,
            "block_threads": both.block_threads,
            "blocks": both.blocks,
            "idle_us": both.time_us,
            "working_us": both.time_us_working,
            "ns_per_block": 1000 * (both.time_us - both.launch_floor_us) / both.blocks,
        }
    )


def block_cost(starts: pd.DataFrame) -> str:
    if starts.empty:
        return ""
    shares = [
        f"{row.idle_us / row.working_us:.0%} in blocks of {row.block_threads}"
        for row in starts.itertuples()
    ]
    return (
        f"The whole card starts at most one block every {starts.ns_per_block.min():.2f} ns.\n"
        f"With no work to do, {starts.variant.iloc[0]} still takes this share of its time: "
        f"{', '.join(shares)}."
    )


def ceiling(best: pd.Series) -> str:
    return (
        f"At {best.param_n:,} elements the fastest kernel, {best.variant}, reaches "
        f"{best.copy_share:.0%} of this card's copy bandwidth."
    )


def costs_figure(
    run: gpubench.Run,
    curve: pd.DataFrame,
    idle: pd.DataFrame,
    costs_us: dict[str, float],
    elements_per_us: float,
) -> Figure:
    idle = idle.assign(
        variant=[f"no work, {row.knobs or row.variant}" for row in idle.itertuples()]
    )
    figure = gpubench.plot(run, "n", rows=pd.concat([curve, idle]), xlabel="elements")
    if curve.param_n.nunique() < 2 or not costs_us:
        return figure
    axes = figure.axes[0]
    sizes = [min(costs_us.values()) * elements_per_us, curve.param_n.max()]
    axes.plot(sizes, [n / elements_per_us for n in sizes], "k--", linewidth=0.8)
    for name, cost_us in costs_us.items():
        elements = cost_us * elements_per_us
        axes.axhline(cost_us, color="grey", linestyle=":")
        axes.plot(elements, cost_us, "ko")
        text = f"{name}:\n{rounded(elements)} elements"
        axes.annotate(text, (elements, cost_us), (6, -4), textcoords="offset points", va="top")
    axes.set_ylim(bottom=min(costs_us.values()) / 4)
    return figure
