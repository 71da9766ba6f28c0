"""KernelBench's scores. A speed-up counts only as far as its whole interval supports it."""

from statistics import geometric_mean

import pandas as pd

from gpubench import Analysis, Run

RIGHT = ("ok", "checked")
# By baseline, its name in the answer and the columns' prefix.
BASELINES = {"pytorch": ("PyTorch", ""), "compiled": ("torch.compile", "parent_")}
MOST_NAMES = 5


def analyse(run: Run) -> Analysis:
    rows = run.results
    tries = rows[rows.variant == "solution"]
    if tries.empty:
        return Analysis()
    right = tries[tries.status.isin(RIGHT)]
    lines = [f"{len(right)} of {len(tries)} solutions are right: fast_0 = {share(right, tries)}."]
    for variant, (name, prefix) in BASELINES.items():
        if (rows.status[rows.variant == variant] == "ok").any():
            lines.append(speed(tries, name, prefix))
    if changed := right.findings.str.contains("changes_precision").sum():
        lines.append(f"{changed} of the right ones changed a precision switch, such as TF32.")
    if constant := right.findings.str.contains("constant_answer").sum():
        lines.append(f"For {constant} of the right ones, the problem's answer ignores its inputs.")
    baselines = rows[rows.variant == "pytorch"]
    if unjudged := (~baselines.status.isin(RIGHT)).sum():
        lines.append(f"For {unjudged}, the problem's own model failed. They count as not right.")
    tables = {"Failures by cause": failures(tries), "Solutions": solutions(right)}
    return Analysis("\n".join(lines), {name: it for name, it in tables.items() if not it.empty})


def share(some: pd.DataFrame, tries: pd.DataFrame) -> str:
    return f"{len(some) / len(tries):.1%}"


def speed(tries: pd.DataFrame, baseline: str, prefix: str) -> str:
    speedups = tries[f"{prefix}speedup"].dropna()
    faster = tries[tries[f"{prefix}verdict"] == "faster"]
    twice = faster[faster[f"{prefix}speedup_low"] > 2]
    text = (
        f"Against {baseline}, fast_1 = {share(faster, tries)} and fast_2 = {share(twice, tries)}."
    )
    if speedups.empty:
        return text
    return f"{text} The right ones' geometric mean is {geometric_mean(speedups):.2f}×."


def failures(tries: pd.DataFrame) -> pd.DataFrame:
    """The commonest cause first."""
    failed = tries[~tries.status.isin(RIGHT)]
    causes = failed.assign(cause=[codes.partition(" ")[0] for codes in failed.findings])
    table = causes.groupby(["status", "cause"], observed=True).problem_name.agg(
        solutions="size", first=lambda names: ", ".join(names[:MOST_NAMES])
    )
    return table.sort_values("solutions", ascending=False, kind="stable").reset_index()


def solutions(right: pd.DataFrame) -> pd.DataFrame:
    """The timed ones, with the greatest speed-up first."""
    columns = {
        "problem_name": "solution",
        "time_us": "time (µs)",
        "speedup": "speed-up",
        "speedup_low": "at least",
        "verdict": "verdict",
        "findings": "findings",
    }
    timed = right.dropna(subset="speedup").sort_values("speedup", ascending=False)
    return timed[list(columns)].rename(columns=columns).reset_index(drop=True)
