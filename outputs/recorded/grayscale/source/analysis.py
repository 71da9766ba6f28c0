import pandas as pd

import gpubench

# Each knob, and its name in the answer.
KNOBS = {"block_width": "Block shape", "opt_level": "Optimisation level"}


def analyse(run: gpubench.Run) -> gpubench.Analysis:
    timed = run.results[run.results.status == "ok"]
    if timed.empty:
        return gpubench.Analysis()
    timed = timed.assign(size=[f"{r.param_width}×{r.param_height}" for r in timed.itertuples()])
    timed = timed.sort_values("bytes", kind="stable")
    best = timed[timed.best]
    # From Python, one frame follows another at the pace of the slower side.
    frame_us = best[["time_us", "host_us"]].max(axis=1)
    best = best.assign(busy_share=best.time_us / frame_us, frames_per_s=1e6 / frame_us)
    ends = best[best.bytes.isin(best.bytes.agg(["min", "max"]))]
    largest = timed[timed.bytes == timed.bytes.max()]
    # Rows of different clocks are not ranked against each other.
    cuda = ends[ends.timer.isin(["graph", "events"])]
    sentences = [graphics(ends), opencl(largest)]
    sentences += [] if cuda.empty else [fastest(cuda), busy(cuda)]
    sentences += [effect(largest, knob, run.manifest["settings"]["margin"]) for knob in KNOBS]
    columns = ["size", "variant", "timer", "time_us", "host_us", "busy_share", "frames_per_s"]
    return gpubench.Analysis(
        answer="\n".join(filter(None, sentences)),
        tables={"Frames": best[columns]},
        figures={
            "time": gpubench.plot(run, "variant", rows=ends, panels="size"),
            "frames": gpubench.plot(
                run,
                "width",
                "frames_per_s",
                rows=best,
                title="How many frames a second?",
                xlabel="image width (pixels)",
                ylabel="frames a second, launched from Python",
            ),
            "busy": gpubench.plot(
                run,
                "variant",
                "busy_share",
                rows=ends,
                panels="size",
                title="Can Python keep the GPU busy?",
                ylabel="share of the time that the GPU works",
            ),
            **{
                knob: gpubench.plot(
                    run,
                    knob,
                    "gb_per_s",
                    rows=varying(largest, knob),
                    title=f"Does {name.lower()} matter?",
                )
                for knob, name in KNOBS.items()
            },
        },
    )


def graphics(ends: pd.DataFrame) -> str:
    compared = ends.query(
        "variant == 'gl_compute' and parent == 'gl_fragment' and parent_verdict != ''"
    )
    if compared.empty:
        return "The OpenGL shaders were not timed, so graphics and compute were not compared."
    openings = {"faster": "No, compute is faster", "slower": "Yes, graphics is faster"}
    found = {openings.get(word, "Neither is clearly faster") for word in compared.parent_verdict}
    opening = found.pop() if len(found) == 1 else "It depends on the size"
    ratios = ", ".join(
        f"{r.parent_speedup:.1f}× as fast at {r.size}" for r in compared.itertuples()
    )
    return f"{opening}.\nOpenGL's compute shader against its fragment shader: {ratios}."


def fastest(ends: pd.DataFrame) -> str:
    rows = ends[ends.bytes == ends.bytes.max()].set_index("variant")
    name = rows.time_us.idxmin()
    text = (
        f"At {rows['size'][name]} {name} is CUDA's fastest, at {rows.copy_share[name]:.0%} of copy "
        f"bandwidth and {rows.frames_per_s[name]:,.0f} frames a second"
    )
    if "with_transfers" in rows.index:
        text += f", or {rows.frames_per_s['with_transfers']:,.0f} with transfers"
    return text + "."


def busy(ends: pd.DataFrame) -> str:
    smallest = ends[ends.bytes == ends.bytes.min()]
    row = smallest.loc[smallest.time_us.idxmin()]
    return (
        f"At {row['size']}, {row.variant} runs for {row.time_us:.1f} µs and Python takes "
        f"{row.host_us:.1f} µs to launch it, so the GPU is {row.busy_share:.0%} busy."
    )


def opencl(rows: pd.DataFrame) -> str:
    ours = rows[(rows.variant == "linear") & (rows.param_block_width == 32)]
    ratio = rows[rows.variant == "opencl"].time_us.min() / ours.time_us.min()
    if pd.isna(ratio):
        return ""
    return f"By its own clock, OpenCL takes {ratio:.2f}× the time of the same CUDA kernel."


def varying(rows: pd.DataFrame, knob: str) -> pd.DataFrame:
    return rows[rows[f"param_{knob}"].notna()]


def effect(rows: pd.DataFrame, knob: str, margin: float) -> str:
    """How far `linear` moves with one knob, with the other at its best."""
    rows = rows[rows.variant == "linear"]
    choices = rows.loc[rows.groupby(f"param_{knob}").time_us.idxmin()]
    if len(choices) < 2:
        return ""
    if choices.time_low_us.max() <= (1 + margin) * choices.time_high_us.min():
        return f"{KNOBS[knob]} makes no clear difference to linear."
    spread = choices.time_us.max() / choices.time_us.min()
    return f"{KNOBS[knob]}: linear takes {spread:.2f}× as long at the worst as at the best."
