import re
import runpy
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pandas as pd
import pytest
from recorded import ROOT

import gpubench
from gpubench.compile.kernel import compile_kernel
from gpubench.compile.pool import CompilePool
from gpubench.config.compose import compose_job
from gpubench.devices.host.card import host_card
from gpubench.jobs.plan import plan

FOLDER = ROOT / "experiments" / "matmul"
PLAIN, AMPERE = ["naive", "shared_tiles"], ["mma", "async_copies"]
HOPPER = ["wgmma", "specialised", "persistent", "clusters", "late_stores"]
RIVALS = ["cublas", "triton"]
LLAMA = "+problems=llama3_8b"


def run(folder, *overrides, without=()):
    removed = [f"~variants.{name}" for name in without]
    return gpubench.run(FOLDER, *overrides, *removed, f"hydra.run.dir={folder / 'run'}")


@cache
def configurations(sm_count=132, *overrides):
    """Those that an H100 would time, each with its problem's n."""
    card = replace(host_card().info, kind="cuda", sm_count=sm_count)
    experiment = compose_job(FOLDER, overrides).experiment
    problems = plan(experiment, card, lambda builds: [None] * len(builds))
    return [(it.params["n"], each) for it in problems if not it.check_only for each in it]


def largest_tile(variant):
    wanted = {"tile_m": 128, "tile_n": 256, "stages": 4}.items()
    rows = (each for _, each in configurations() if each.variant.name == variant)
    return next(each for each in rows if wanted <= each.knobs.items())


def test_the_rungs_that_a_cpu_can_run_are_right_at_a_size_that_fits_no_tile(tmp_path):
    knobs = "params.tile_m=128", "params.tile_n=128", "params.stages=2", "~params.band"
    overrides = "device=host", "small.n=72", "~params.blas", *knobs
    with (
        patch("gpubench.report.build.write_report"),
        patch.object(CompilePool, "disassemble", return_value=""),
    ):
        rows = run(tmp_path, *overrides, without=HOPPER + RIVALS).results
    assert dict(zip(rows.variant, rows.status, strict=True)) == dict.fromkeys(
        PLAIN + AMPERE, "checked"
    )


def test_the_last_rung_keeps_products_in_flight_with_the_registers_that_it_hands_round():
    kernel = compile_kernel(largest_tile("late_stores").build, "sm_90")
    with CompilePool("sm_90", 60) as pool:
        listing = pool.disassemble(kernel)
    # With fewer, the consumers would wait for ever for their 232.
    assert (kernel.registers, kernel.stack_bytes) == (168, 0)
    assert listing.count("USETMAXREG") == 2
    assert "UTMALDG.2D.MULTICAST" in listing
    # When ptxas serialises wgmma, it waits for each one.
    assert re.findall(r"HGMMA|DEPBAR.LE gsb0, \w+", listing) == [
        *["HGMMA"] * 4,
        "DEPBAR.LE gsb0, 0x1",
        "DEPBAR.LE gsb0, 0x0",
    ]


def test_four_stages_of_the_largest_tile_fit_an_h100():
    configuration = largest_tile("late_stores")
    needed = configuration.launch.shared_bytes
    needed += compile_kernel(configuration.build, "sm_90").shared_bytes
    assert needed <= host_card().info.shared_bytes_per_block


@pytest.mark.parametrize("knobs", [{"width": 224}, {"columns": 48}])
def test_the_largest_tiles_for_a_models_shapes_fit_an_h100_and_spill_nothing(knobs):
    rows = (each for _, each in configurations(132, LLAMA))
    configuration = next(each for each in rows if knobs.items() <= each.knobs.items())
    kernel = compile_kernel(configuration.build, "sm_90")
    needed = configuration.launch.shared_bytes + kernel.shared_bytes
    assert needed <= host_card().info.shared_bytes_per_block and kernel.stack_bytes == 0


@pytest.mark.parametrize("sm_count", [114, 132])
def test_persistent_blocks_are_all_resident_and_need_no_extra_round(sm_count):
    rows = [(n, it) for n, it in configurations(sm_count) if it.variant.name in HOPPER[2:]]
    assert rows
    for n, each in rows:
        tiles, blocks = n * n // each.knobs["tile_m"] // each.knobs["tile_n"], each.launch.blocks
        assert blocks <= sm_count
        assert -(-tiles // blocks) == -(-tiles // sm_count)


@pytest.mark.parametrize(
    ("arch", "n", "running"),
    [
        ("sm_75", 2048, PLAIN),
        ("sm_89", 2048, PLAIN + AMPERE),
        ("sm_90", 2048, PLAIN + AMPERE + HOPPER),
        ("sm_120", 2048, PLAIN + AMPERE),
        ("sm_90", 2044, PLAIN),
    ],
)
def test_a_rung_is_skipped_unless_the_card_and_the_size_suit_it(arch, n, running):
    functions = runpy.run_path(FOLDER / "case.py")

    def runs(variant):
        tiles = {"tile_m": 128, "tile_n": 128} if variant.name in HOPPER else {}
        try:
            if variant.prepare:
                functions[variant.prepare](SimpleNamespace(arch=arch), n, n, **tiles)
        except gpubench.Skip:
            return False
        return True

    variants = {each.variant.name: each.variant for _, each in configurations()}
    assert [name for name in variants if name not in RIVALS and runs(variants[name])] == running


def row(variant, time_us, n=4096, parent="", burst_us=None, energy_mj=None):
    """A made-up result, good to a thousandth."""
    made = {"variant": variant, "param_n": n, "parent": parent, "knobs": "", "status": "ok"}
    made |= {
        "problem": f"n={n}",
        "problem_name": "",
        "best": True,
        "ops": 2 * n**3,
        "gops_per_s": 2 * n**3 / time_us / 1000,
    }
    made |= {"load": "sustained" if burst_us else "burst", "burst_us": burst_us or float("nan")}
    for name, unit, value in ("time", "us", time_us), ("energy", "mj", energy_mj or float("nan")):
        ends = {"": 1, "_low": 0.999, "_high": 1.001}
        made |= {f"{name}{end}_{unit}": value * scale for end, scale in ends.items()}
    return made


def answer(*rows):
    manifest = {"settings": {"margin": 0.01}, "variants": PLAIN + AMPERE + HOPPER + RIVALS}
    with patch.object(gpubench, "plot", MagicMock()):
        analyse = runpy.run_path(FOLDER / "analysis.py")["analyse"]
    return analyse(SimpleNamespace(results=pd.DataFrame(rows), manifest=manifest)).answer


def test_the_answer_sets_our_best_kernel_against_each_rival():
    small = row("cublas", 24, n=2048), row("wgmma", 25, n=2048), row("clusters", 30, n=2048)
    text = answer(*small, row("cublas", 210), row("clusters", 200), row("triton", 160))
    assert "96.0% at n = 2,048 (wgmma) and 105.0% at n = 4,096 (clusters)" in text
    assert "clearly faster at n = 4,096." in text
    assert "Triton reaches 125.0% at n = 4,096" in text
    assert "Add load=sustained" in text


def test_over_many_shapes_the_answer_has_the_mean_of_our_best_and_each_rungs_largest_gain():
    rows = []
    for m, (wide_us, narrow_us) in enumerate([(400, 50), (125, 200), *[(100, 100)] * 3], start=1):
        shape = {"problem": f"m={m}", "problem_name": f"shape {m}", "param_m": m}
        made = row("cublas", 100), row("wgmma", wide_us), row("clusters", narrow_us, parent="wgmma")
        rows += [each | shape for each in made]
    assert answer(*rows).splitlines()[:3] == [
        "Over 5 problems, our best kernels reach 109.9% of cuBLAS's speed "
        "(geometric mean, 109.8% to 109.9%).",
        "They are clearly faster at 1, and clearly slower at 1. "
        "The lowest share is 80.0%, at shape 2.",
        "Where each rung gains most: At shape 1, clusters is 8× faster than wgmma.",
    ]


def test_a_lead_within_the_margin_is_no_win():
    assert "clearly faster at no size" in answer(row("cublas", 201), row("clusters", 200))


def test_each_rung_is_judged_at_the_largest_size_that_it_shares_with_its_parent():
    text = answer(
        row("naive", 8000, n=2048),
        row("shared_tiles", 2000, n=2048, parent="naive"),
        row("shared_tiles", 16000, parent="naive"),
        row("mma", 400, parent="shared_tiles"),
        row("async_copies", 500, parent="mma"),
        row("wgmma", 499, parent="async_copies"),
    )
    assert text.splitlines()[:2] == [
        "cuBLAS was not timed. Our fastest kernel at n = 4,096, mma, reaches 344 TFLOP/s.",
        "At n = 2,048, shared_tiles is 4× faster than naive. At n = 4,096, mma is 40× faster than "
        "shared_tiles; async_copies is 1.25× slower than mma; wgmma is not clearly different from "
        "async_copies.",
    ]


@pytest.mark.parametrize(
    ("burst_us", "words"),
    [(190, "order: clusters overtakes cublas at n = 4,096"), (181, "not clearly change the order")],
)
def test_load_changes_the_order_only_if_both_leads_clear_the_margin(burst_us, words):
    assert words in answer(
        row("cublas", 220, burst_us=180), row("clusters", 210, burst_us=burst_us)
    )


def test_the_most_frugal_kernel_need_not_be_the_fastest():
    text = answer(
        row("cublas", 200, burst_us=180, energy_mj=150),
        row("wgmma", 240, burst_us=230, energy_mj=120),
        row("clusters", 210, burst_us=190, energy_mj=121),
    )
    assert text.endswith(
        "wgmma spends the least energy: 120.0 mJ a product, or 80.0% of what cuBLAS spends. "
        "That is not clearly less than clusters."
    )


def test_a_time_in_bursts_is_not_set_against_times_under_load():
    text = answer(
        row("cublas", 200, burst_us=180), row("wgmma", 250, burst_us=230), row("mma", 190)
    )
    assert "80.0% at n = 4,096 (wgmma)" in text


def test_rivals_alone_leave_the_standard_answer():
    assert answer(row("cublas", 200), row("triton", 210)) == ""


@pytest.mark.gpu
def test_every_rung_is_right_when_blocks_take_several_tiles_and_the_last_are_partial(tmp_path):
    result = run(tmp_path, "device=cuda", "params.n=2056", "small.n=[8,264]", "budget_s=0.01")
    rows, arch = result.results, int(result.manifest["device"]["arch"].removeprefix("sm_"))
    assert set(rows.status) <= {"ok", "skipped"}
    expected = ["shared_tiles", *AMPERE * (arch >= 80), *HOPPER * (arch == 90)]
    assert set(rows.variant[rows.status == "ok"]) - set(RIVALS) == set(expected)
    assert set(rows.spill_bytes[rows.variant.isin(HOPPER)].dropna()) <= {0}


@pytest.mark.gpu
def test_the_rungs_for_a_models_shapes_are_right_at_shapes_that_fit_no_tile(tmp_path):
    fewer = "where='m <= 512 and n <= 4096 and k <= 4096'", "budget_s=0.01"
    result = run(tmp_path, "device=cuda", LLAMA, *fewer, "small.m=[13,27,300]", "small.k=1096")
    rows = result.results
    assert set(rows.status) <= {"ok", "skipped"}
    assert not rows.findings.str.contains("narrow").any()
    if result.manifest["device"]["arch"] == "sm_90":
        assert {"narrow_tiles", "few_rows"} <= set(rows.variant[rows.status == "ok"])
