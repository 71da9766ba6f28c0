import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpubench import Analysis, Run, plot

WALKS = ["rows", "rows_padded", "columns", "columns_padded"]
STRIDED = ["lanes", "banks", "banks_padded"]
PADDING_BYTES = 256
# Camping on half the channels would halve the speed. Padding also moves rows within DRAM pages,
# which is worth some per cent either way, so less than this is not put down to channels.
CAMPING_SPEEDUP = 1.25
RADEON_CHANNELS = 8


def analyse(run: Run) -> Analysis:
    timed = run.results[run.results.status == "ok"]
    if timed.empty:
        return Analysis()
    timed = timed[timed.param_n == timed.param_n.max()]
    walks, strided = (timed[timed.variant.isin(names)] for names in (WALKS, STRIDED))
    tables, figures = {}, {}
    if not walks.empty:
        tables["By pitch"] = side_by_side(walks, "pitch_bytes").join(
            radeon_model(walks), on="pitch_bytes"
        )
        figures["pitch"] = pitch_figure(run, walks)
    if not strided.empty:
        tables["By stride"] = side_by_side(strided, "stride")
        figures["stride"] = plot(
            run,
            "stride",
            "gb_per_s",
            rows=strided,
            title="Not camping: uncoalesced lanes, and bank conflicts",
            xlabel="words from one lane to the next",
        )
    least_speedup = max(CAMPING_SPEEDUP, 1 + run.manifest["settings"]["margin"])
    sentences = [camping(walks, least_speedup), direction(walks), strides(strided)]
    return Analysis("\n".join(filter(None, sentences)), tables, figures)


def against(walks: pd.DataFrame, variant: str, parent: str) -> pd.DataFrame:
    rows = walks[(walks.variant == variant) & (walks.parent == parent)]
    return rows.dropna(subset="parent_speedup")


def camping(walks: pd.DataFrame, least_speedup: float) -> str:
    """Camping is a loss down the columns that padding the pitch takes away."""
    padded = against(walks, "columns_padded", "columns")
    if padded.empty:
        return "Camping was not tested: that needs columns_padded timed against columns."
    most = padded.loc[padded.parent_speedup.idxmax()]
    if padded.parent_speedup_low.max() >= least_speedup:
        verdict = "Yes: a round pitch camps on this card."
    elif padded.parent_speedup_high.max() < least_speedup:
        verdict = "No: a round pitch does not camp on this card."
    else:
        verdict = "The run is too noisy to say whether a round pitch camps."
    channels, _ = radeon_use(most.param_pitch_bytes)
    return (
        f"{verdict}\nPadding the pitch by {PADDING_BYTES} bytes makes a walk down the columns at "
        f"best {most.parent_speedup:.2f}× as fast ({most.parent_speedup_low:.2f} to "
        f"{most.parent_speedup_high:.2f}), at a pitch of {most.param_pitch_bytes:,} bytes, where "
        f"the Radeon's mapping would use {channels} of its {RADEON_CHANNELS} channels."
    )


def direction(walks: pd.DataFrame) -> str:
    shares = against(walks, "columns", "rows").parent_speedup
    if shares.empty:
        return ""
    return f"Columns run at {shares.min():.0%} to {shares.max():.0%} of the speed of rows."


def strides(strided: pd.DataFrame) -> str:
    times = strided.pivot(index="param_stride", columns="variant", values="time_us").dropna()
    if len(times) < 2 or len(times.columns) < len(STRIDED):
        return ""
    cost = times.max() / times.iloc[0]
    return (
        f"Against stride {times.index[0]}, uncoalesced lanes take up to {cost.lanes:.1f}× as long "
        f"and shared-memory bank conflicts up to {cost.banks:.1f}×, or {cost.banks_padded:.1f}× "
        "with the tile padded."
    )


def side_by_side(rows: pd.DataFrame, knob: str) -> pd.DataFrame:
    table = rows.pivot(index=f"param_{knob}", columns="variant", values="gb_per_s")
    table = table[rows.variant.unique()].add_suffix(" GB/s")
    return table.rename_axis(index=knob, columns=None).reset_index()


def radeon_use(pitch: int) -> tuple[int, int]:
    """The channels and banks that one column falls in. Bits 10:8 chose one, and 14:11 the other."""
    addresses = np.arange(4096) * pitch
    return len(set(addresses >> 8 & 7)), len(set(addresses >> 11 & 15))


def radeon_model(rows: pd.DataFrame) -> pd.DataFrame:
    use = {pitch: radeon_use(pitch) for pitch in rows.param_pitch_bytes.unique()}
    return pd.DataFrame(use, index=["Radeon channels (model)", "Radeon banks (model)"]).T


def pitch_figure(run: Run, walks: pd.DataFrame) -> Figure:
    """The measurement, and beside it what the Radeon's address bits would allow."""
    # A row covers every channel whatever the pitch, so only columns are modelled.
    model = [
        {
            "variant": variant,
            "param_pitch_bytes": pitch,
            "peak_share": radeon_use(pitch + padding)[0] / RADEON_CHANNELS,
            "panel": "Model: Radeon HD 5850, channels in use",
        }
        for variant, padding in (("columns", 0), ("columns_padded", PADDING_BYTES))
        for pitch in walks.param_pitch_bytes.unique()
    ]
    measured = walks.assign(
        peak_share=walks.time_us.min() / walks.time_us,
        peak_share_low=walks.time_us.min() / walks.time_high_us,
        peak_share_high=walks.time_us.min() / walks.time_low_us,
        panel=f"Measured: 100% is {walks.gb_per_s.max():,.0f} GB/s",
    )
    return plot(
        run,
        "pitch_bytes",
        "peak_share",
        rows=pd.concat([measured, pd.DataFrame(model)], ignore_index=True),
        panels="panel",
        xlabel="pitch before padding",
        ylabel="share of full bandwidth",
    )
