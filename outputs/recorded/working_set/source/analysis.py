import pandas as pd

import gpubench

COLUMNS = ["array_bytes", "threads_per_sm", "variant", "home", "registers", "stack_bytes"]
COLUMNS += ["spill_bytes", "occupancy", "time_us"]


def analyse(run: gpubench.Run) -> gpubench.Analysis:
    rows = run.results[run.results.status.isin(["ok", "checked"])]
    if rows.empty:
        return gpubench.Analysis()
    rows = rows.assign(
        array_bytes=4 * rows.param_values,
        threads_per_sm=rows.param_threads_per_sm,
        home=rows.apply(home, axis=1),
    )
    largest = rows[rows.array_bytes == rows.array_bytes.max()]
    fewest = largest[largest.threads_per_sm == largest.threads_per_sm.min()]
    baseline = run.manifest["variants"][0]
    sentences = [*in_registers(rows[rows.home != ""]), spills(largest), slowdowns(fewest, baseline)]
    figures = {
        "stack": gpubench.plot(
            run, "variant", "stack_bytes", panels="values", title="How much goes to local memory?"
        )
    }
    if (fewest.status == "ok").any():
        labelled = fewest.assign(label=fewest.apply(label, axis=1))
        figures = {
            "time": gpubench.plot(run, "label", rows=labelled, by=None, xlabel=""),
            "threads": gpubench.plot(
                run,
                "variant",
                by="threads_per_sm",
                panels="values",
                title="Do more threads push it out?",
            ),
            **figures,
        }
    return gpubench.Analysis(
        answer="\n".join(filter(None, sentences)),
        tables={"Where the array lives": rows[COLUMNS].dropna(axis=1, how="all")},
        figures=figures,
    )


def home(row: pd.Series) -> str:
    """Where the compiler's report and the machine code put the array, if there are both."""
    if pd.isna(row.global_loads):
        return ""
    if row.spill_bytes:
        return "registers and local memory"
    if row.stack_bytes:
        return "local memory"
    if row.shared_accesses:
        return "shared memory"
    return "global memory" if row.global_loads else "registers"


def label(row: pd.Series) -> str:
    if pd.isna(row.registers):
        return row.variant
    return f"{row.variant}: {row.registers} registers, {row.stack_bytes:,} B stack"


def in_registers(rows: pd.DataFrame) -> list[str]:
    sentences = []
    for size in sorted(set(rows.array_bytes), reverse=True):
        kept = rows[(rows.array_bytes == size) & (rows.home == "registers")].variant.unique()
        names = " and ".join(f"'{name}'" for name in kept) or "no variant"
        sentences.append(f"An array of {size:,} bytes stays wholly in registers in {names}.")
    return sentences


def spills(rows: pd.DataFrame) -> str:
    clauses = [
        f"{row.stack_bytes:,} in '{row.variant}' ({'spilled' if row.spill_bytes else 'indexed'})"
        for row in rows[rows.stack_bytes > 0].drop_duplicates("variant").itertuples()
    ]
    if not clauses:
        return ""
    return f"Of {rows.array_bytes.iloc[0]:,} bytes, local memory holds {', '.join(clauses)}."


def slowdowns(rows: pd.DataFrame, baseline: str) -> str:
    compared = rows[rows.best & (rows.verdict != "")].sort_values("time_us")
    clauses = [
        f"{row.variant} {1 / row.speedup:.1f}×"
        + ("" if row.verdict in ("faster", "slower") else f" ({row.verdict})")
        for row in compared.itertuples()
    ]
    if not clauses:
        return ""
    first = rows.iloc[0]
    return (
        f"At {first.array_bytes:,} bytes and {first.threads_per_sm} threads an SM, the time "
        f"against '{baseline}' is: {', '.join(clauses)}."
    )
