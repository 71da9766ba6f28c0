import pandas as pd

from gpubench import Analysis, Run, plot

TITLES = {"instructions": "Length of the machine code", "registers": "Registers"}


def analyse(run: Run) -> Analysis:
    right = run.results[run.results.status.isin(["ok", "checked"])]
    if right.empty:
        return Analysis()
    rows = right[right.param_n == right.param_n.max()]
    rows = rows[rows.param_block.isna() | (rows.param_block == rows.param_block.max())]
    rows = rows.assign(calls=[run.sass(row).count(" CALL") for row in rows.itertuples()])
    lengths = [kernels for _, kernels in rows.groupby("param_steps")]
    sentences = [verdict(lengths[-1])]
    for kernels in lengths:
        steps = kernels.param_steps.iloc[0]
        length = f"With {steps:,} step{'s' * int(steps != 1)}"
        findings = filter(None, [identical(kernels), timing(kernels, run.manifest["variants"][0])])
        sentences += [f"{length}, {finding}." for finding in findings]
    timed = rows.speedup.notna().any()
    shown = ["speedup"] * int(timed) + ["instructions", "registers"]
    return Analysis(
        "\n".join(filter(None, sentences)),
        {"Machine code": table(rows, timed)},
        {y: plot(run, "variant", y, rows=rows, panels="steps", title=TITLES.get(y)) for y in shown},
    )


def verdict(kernels: pd.DataFrame) -> str:
    """Whether spelling the index out at every use makes the machine code fetch it again."""
    code = kernels.dropna(subset="special_reads").set_index("variant")
    if not {"variable", "macro"} <= set(code.index):
        return "The machine code of variable and macro was not compared."
    variable, macro = code.loc["variable"], code.loc["macro"]
    again = macro.calls > variable.calls or macro.special_reads > variable.special_reads
    kind = "They are fetched anew at each use" if again else "They act as constants"
    return (
        f"{kind}.\nWith the index spelt out {macro.param_steps + 3:,} times, the machine code has "
        f"{macro.special_reads} special-register reads and {macro.calls} calls, against "
        f"{variable.special_reads} and {variable.calls} with it kept in a variable."
    )


def identical(kernels: pd.DataFrame) -> str:
    known = kernels[kernels.sass_hash != ""]
    if known.empty:
        return ""
    groups = [names.unique() for _, names in known.groupby("sass_hash", sort=False).variant]
    twins = ", and so do ".join(" and ".join(names) for names in groups if len(names) > 1)
    first, comma, rest = (twins or "no two variants").partition(",")
    return f"{first} compile to identical machine code{comma}{rest}"


def timing(kernels: pd.DataFrame, baseline: str) -> str:
    judged = kernels[kernels.verdict != ""]
    if judged.empty:
        return ""
    differ = judged[judged.verdict.isin(["faster", "slower"])].sort_values("speedup")
    if differ.empty:
        return f"none is measurably faster or slower than {baseline}"
    ratios = ", ".join(
        f"{row.variant} ({max(row.speedup, 1 / row.speedup):.2f}× {row.verdict})"
        for row in differ.itertuples()
    )
    return f"only these clearly differ from {baseline}: {ratios}"


def table(rows: pd.DataFrame, timed: bool) -> pd.DataFrame:
    known = rows[rows.sass_hash != ""]
    first = known.groupby(["param_steps", "sass_hash"]).variant.transform("first")
    rows = rows.assign(steps=rows.param_steps, identical_to=first[first != known.variant])
    columns = ["steps", "variant", "registers", "instructions", "special_reads", "calls"]
    columns += ["identical_to"] + ["time_us", "verdict"] * int(timed)
    return rows[columns].fillna({"identical_to": ""}).reset_index(drop=True)
