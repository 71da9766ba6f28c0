"""Run folders with made-up times, saved by the real writer."""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from pandas import DataFrame

from gpubench.config.job import Experiment, Job
from gpubench.jobs.freeze import frozen
from gpubench.model import Card, DeviceInfo, Settings, label
from gpubench.report.results import Results, grouped
from gpubench.store.columns import RESULTS
from gpubench.store.run import Run, load
from gpubench.store.writer import RunWriter
from gpubench.variants.kinds.kernel import RawKernelVariant

COPY_GB_PER_S = 4000.0
PEAK_GOPS_PER_S = {"tensor float16": 800_000, "float32": 60_000}
GPU = DeviceInfo(
    "Imaginary GPU", "cuda", "sm_90", 132, 2**25, 2**36, 1980, 32, 1024, 2048, 32, 2**16, 49152, 0
)
HOST = replace(GPU, name="CPU", kind="host")


def row(variant, time_us=None, problem=None, knobs=None, spread=0.002, **columns):
    problem, knobs = {"n": 1024} if problem is None else problem, knobs or {}
    made = {
        "variant": variant,
        "problem": label(problem),
        "knobs": label(knobs),
        **{f"param_{name}": value for name, value in {**problem, **knobs}.items()},
        "timing": "cold",
        "status": "checked",
        "registers": 16,
        "spill_bytes": 0,
        "global_loads": 1,
    }
    if time_us:
        made |= {"status": "ok", "timer": "graph", "rounds": 60, "time_us": time_us}
        made |= {"time_low_us": time_us * (1 - spread), "time_high_us": time_us * (1 + spread)}
        if "bytes" in columns:
            rate = columns["bytes"] / time_us / 1000
            made |= {"gb_per_s": rate, "copy_share": rate / COPY_GB_PER_S}
        if "ops" in columns:
            made["gops_per_s"] = columns["ops"] / time_us / 1000
    return made | columns


def listing(*lines):
    """SASS as nvdisasm writes it. A line that ends in a colon is a label."""
    return "".join(
        f"{text}\n" if text.endswith(":") else f"  /*{16 * at:04x}*/ {text} ;\n"
        for at, text in enumerate(lines)
    )


def grid(**values):
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def saved(
    folder,
    rows,
    question="Which is faster?",
    analysis=None,
    overrides=(),
    sass=None,
    card=GPU,
    **notes,
):
    """Saves `rows` as a finished run, with `best` and the comparisons filled in."""
    source = Path(f"{folder}-experiment")
    source.mkdir(parents=True)
    (source / "experiment.yaml").write_text("")
    if analysis:
        (source / "analysis.py").write_text(analysis)
    names = list(dict.fromkeys(each["variant"] for each in rows)) or ["only"]
    params = {key[6:]: () for each in rows for key in each if key.startswith("param_")}
    variants = tuple(RawKernelVariant(name, name) for name in names)
    experiment = Experiment(
        "made_up", source / "experiment.yaml", (source,), question, params, {}, variants, {}
    )
    job = Job(experiment, Settings("auto", "cold", 0, 10, 0.01, 1, False, False), {}, overrides)
    info = card if any("time_us" in each for each in rows) else HOST
    problems = {}
    for each in rows:
        problems.setdefault(each["problem"], []).append(each)
        each |= {"experiment": "made_up", "device": info.name, "seed": 0} | each
    with (
        frozen(job, None) as (_, copies),
        RunWriter(folder, job, Card(info, ""), copies, list(problems)) as writer,
    ):
        writer.add("all", [each for p in problems.values() for each in _ranked(p, names[0])], [])
        for stem, listing in (sass or {}).items():
            writer.keep_code(stem, source / "experiment.yaml", listing)
        writer.note(**{"copy_gb_per_s": COPY_GB_PER_S if info is card else None} | notes)
        writer.finish()
    return load(folder)


def results_of(rows):
    """As `Results(saved(...))`, without the cost of a folder."""
    names = list(dict.fromkeys(each["variant"] for each in rows))
    blank = {name: {"str": "", "bool": False}.get(c.dtype) for name, c in RESULTS.items()}
    problems = grouped(rows, lambda each: each["problem"]).values()
    frame = DataFrame(
        [blank | each for p in problems for each in _ranked(p, names[0])], dtype=object
    )
    manifest = {
        "kind": "run",
        "experiment": "made_up",
        "variants": names,
        "device": asdict(GPU if any("time_us" in each for each in rows) else HOST),
        "copy_gb_per_s": COPY_GB_PER_S,
        "settings": {"margin": 0.01, "profile": False},
        "sources": {"experiment.yaml": ""},
    }
    return Results(Run(Path("nowhere"), frame, DataFrame(), manifest))


def _ranked(rows, baseline):
    timed = sorted(
        (each for each in rows if "time_us" in each),
        key=lambda each: ("burst_us" not in each, each["time_us"]),
    )
    for each in {each["variant"]: each for each in reversed(timed)}.values():
        each.setdefault("best", True)
    at = {(each["variant"], each["knobs"]): each for each in rows}
    first = {each["variant"]: each for each in reversed(rows)}
    for each in rows:
        for role, prefix, name in (
            ("baseline", "", baseline),
            ("parent", "parent_", each.get("parent")),
        ):
            if other := at.get((name, each["knobs"]), first.get(name)):
                each[f"{role}_knobs"] = other["knobs"]
                each |= {prefix + key: value for key, value in _compared(each, other).items()}
    return rows


def _compared(each, other):
    if "time_us" not in each or each["timer"] != other.get("timer"):
        return {}
    if each is other:
        return {"speedup": 1.0}
    low = other["time_low_us"] / each["time_high_us"]
    high = other["time_high_us"] / each["time_low_us"]
    same = "same" if low > 0.99 and high < 1.01 else "unclear"
    return {
        "speedup": other["time_us"] / each["time_us"],
        "speedup_low": low,
        "speedup_high": high,
        "verdict": "faster" if low > 1.01 else "slower" if high < 0.99 else same,
    }


def transpose_rows():
    """The shape of a profiled run of tests/examples/transpose."""
    ladder = {
        "naive": (500, {"counter_sectors_per_store": 32, "counter_store_efficiency": 0.125}),
        "tiled": (1500, {"parent": "naive", "counter_conflicts_per_shared_load": 31}),
        "padded": (3580, {"parent": "tiled", "counter_conflicts_per_shared_load": 0}),
    }
    return [
        row(
            variant,
            8 * n * n / rate / 1000 * (1.1 if rows == 4 else 1) + (2 if n < 8192 else 0),
            {"n": n},
            {"rows": rows},
            bytes=8 * n * n,
            **{"counter_sectors_per_store": 4, "counter_store_efficiency": 1.0, **columns},
        )
        for n in (1000, 4096, 8192)
        for variant, (rate, columns) in ladder.items()
        for rows in (4, 8)
    ]


def product_row(variant, time_us, n=4096, tile=None, burst_us=None, power_w=None, **columns):
    """A matrix product's row. With `burst_us`, it was timed under sustained load."""
    kind = columns.setdefault("arithmetic", "tensor float16")
    knobs, ops = {"tile": tile} if tile else {}, 2 * n**3
    made = row(variant, time_us, {"n": n}, knobs, ops=ops, bytes=6 * n * n, bound="arithmetic")
    made |= {"peak_share": made["gops_per_s"] / PEAK_GOPS_PER_S[kind], "load": "burst"}
    if burst_us:
        made |= {"load": "sustained", "burst_us": burst_us}
    if power_w:
        for end, factor in (("", 1), ("_low", 0.995), ("_high", 1.005)):
            made[f"power{end}_w"] = power_w * factor
            made[f"energy{end}_mj"] = power_w * time_us / 1000 * factor
    return made | columns


def product_rows(n=4096):
    """Under load, `tiled` overtakes `library`. One of its rows was timed only in bursts."""
    k = (n / 4096) ** 3
    return [
        product_row("library", 220 * k, n, None, 180 * k, 700, kernels="gemm_256x128\nreduce"),
        product_row("naive", 20_000 * k, n, None, 20_000 * k, 300, arithmetic="float32"),
        product_row("tiled", 195 * k, n, 64),
        product_row("tiled", 200 * k, n, 128, 190 * k, 690),
    ]
