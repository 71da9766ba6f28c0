"""`gpubench export`: each problem's winning knobs, as JSON or as a C++ header."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from gpubench.compile.flags import read_flags
from gpubench.errors import InputError
from gpubench.expressions import Evaluator
from gpubench.jobs.repeat import saved_job
from gpubench.model import DeviceInfo, Row, Status, Value, label
from gpubench.report.results import Results
from gpubench.report.words import duration
from gpubench.store import required
from gpubench.store.columns import point_of
from gpubench.store.run import Run, load, load_jobs

Winner = dict[str, Any]


def export(folder: Path, form: str) -> str:
    run = load(folder)
    is_sweep = run.manifest["kind"] == "sweep"
    runs = load_jobs(run.folder, run.manifest["jobs"]).values() if is_sweep else [run]
    winners = [winner for each in runs for winner in _winners(each)]
    if not winners:
        remedy = "Run it on a GPU." if run.manifest["complete"] else "Finish it: gpubench resume"
        raise InputError(f"{folder} has no problem with a timed winner. {remedy}")
    return json.dumps(winners, indent=2) if form == "json" else "\n".join(_header(winners))


def _winners(run: Run) -> Iterator[Winner]:
    required.check_repeatable(run.folder, run.manifest)
    results, experiment = Results(run), saved_job(run.folder, run.manifest).experiment
    variants = {variant.name: variant for variant in experiment.variants}
    card, knobs = run.manifest["device"], results.parameters("knobs")
    evaluate = Evaluator(DeviceInfo(**{it.name: card[it.name] for it in fields(DeviceInfo)}))
    for rows in results.best.values():
        # A library that is there to be beaten has nothing to hand over.
        row = min(rows, key=lambda row: (not row["knobs"], row["time_us"]))
        # A column of whole numbers and fractions holds them all as floats.
        point = {
            name: next(it for it in experiment.params[name] if it == value)
            for name, value in point_of(row).items()
        }
        configuration = variants[row["variant"]].configure(point, {}, evaluate)
        flags, launch = read_flags(configuration.build), configuration.launch
        yield {
            "experiment": row["experiment"],
            "card": card["name"],
            "arch": flags.arch or card["arch"],
            "timing": row["timing"],
            "problem": {name: it for name, it in point.items() if name not in knobs},
            "variant": row["variant"],
            "knobs": {name: it for name, it in point.items() if name in knobs},
            "kernel": launch and configuration.build.kernel,
            "defines": flags.defines,
            "options": flags.options,
            "launch": launch and asdict(launch),
            **{name: row[name] for name in ("time_us", "time_low_us", "time_high_us")},
            "beaten_by": [it["variant"] for it in rows if _is_faster(results, it, row)],
            "warning": "\n".join(filter(None, [row["warning"], _fault(run, row["variant"])])),
        }


def _fault(run: Run, variant: str) -> str:
    found = run.manifest.get("cpu_check", {}).get(variant, {})
    is_fault = found.get("status") in (Status.WRONG, Status.CRASHED)
    return f"The CPU check found a fault: {found['message']}" if is_fault else ""


def _is_faster(results: Results, row: Row, other: Row) -> bool:
    ratio = results.versus(row, other)
    return ratio is not None and ratio.verdict == "faster"


def _header(winners: list[Winner]) -> Iterator[str]:
    yield "// From `gpubench export`. Include it before anything else in the kernel's file."
    if len(winners) == 1:
        yield from _block(winners[0])
        return
    yield "#if !defined(GPUBENCH_PROBLEM)"
    yield f'#error "Choose a problem: define GPUBENCH_PROBLEM as 0 to {len(winners) - 1}."'
    for number, winner in enumerate(winners):
        yield f"#elif GPUBENCH_PROBLEM == {number}"
        yield from _block(winner)
    yield from ("#else", '#error "There is no such GPUBENCH_PROBLEM."', "#endif")


def _block(winner: Winner) -> Iterator[str]:
    place = f"{label(winner['problem'])} on {winner['card']} ({winner['arch']})".strip()
    comments = [
        f"{place}: {winner['variant']} takes {duration(winner['time_us'])}.",
        *(f"{name} is faster." for name in winner["beaten_by"]),
        *winner["warning"].splitlines(),
        *([f"Compile with {' '.join(winner['options'])}."] if winner["options"] else []),
    ]
    # The full stop keeps a backslash from joining the next line to the comment.
    yield from (f"// {_one_line(text).rstrip('.')}." for text in comments)
    macros = dict(winner["defines"])
    macros |= {f"GPUBENCH_KNOB_{name}": _literal(it) for name, it in winner["knobs"].items()}
    if launch := winner["launch"]:
        macros |= {
            "GPUBENCH_KERNEL": winner["kernel"],
            "GPUBENCH_GRID": f"dim3{launch['grid']}",
            "GPUBENCH_BLOCK": f"dim3{launch['block']}",
            "GPUBENCH_SHARED_BYTES": str(launch["shared_bytes"]),
        }
        if launch["cluster"]:
            yield "// Launch it with cudaLaunchKernelEx, in clusters of GPUBENCH_CLUSTER."
            macros["GPUBENCH_CLUSTER"] = f"dim3{launch['cluster']}"
    yield from (f"#define {name} {_one_line(body)}" for name, body in macros.items())


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _literal(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False)
