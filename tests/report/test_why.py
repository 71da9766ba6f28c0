from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from report.made_up import listing, results_of, row, saved

import gpubench
from gpubench.report.explain.cause import Source
from gpubench.report.explain.mix import Mix
from gpubench.report.explain.why import steps
from gpubench.report.results import Results

EXAMPLES = Path(__file__).parents[1] / "examples"
PLANTED = {
    "spilling → in_registers": "register spills",
    "one_block_an_sm → many_blocks_an_sm": "low occupancy",
    "one_load → sixteen_loads": "few loads in flight",
    "one_counter → many_counters": "atomic contention",
    "lanes_take_turns → warps_take_turns": "divergence",
    "tiny_blocks → full_blocks": "launch-bound",
}
STRAIGHT_LINE = {"branches": (0, 0), "blocks": (2**15, 2**15), "block_threads": (256, 256)}
SCATTERED = {"counter_sectors_per_load": (32, 4), "counter_load_efficiency": (0.125, 1)}
# Its stores, to shared memory and to global, come after the loop.
PRODUCT = listing(
    *("product:", "S2R R0, SR_TID.X"),
    *(".L_x_0:", "LDG.E R1, [R2]", "LDS R4, [R3]", "FFMA R5, R1, R4, R5", "@P0 BRA `(.L_x_0)"),
    *("STS [R3], R5", "STG.E [R6], R5", "EXIT"),
    *(".L_x_1:", "BRA `(.L_x_1)", "NOP"),
)
# A cause: how its evidence is had, and each column's figure in the slow row and the fast one.
SIGNS = [
    (
        "uncoalesced loads",
        Source.PROFILER,
        SCATTERED | {"counter_global_load_requests": (1e6, 1e6)},
    ),
    (
        "bank conflicts",
        Source.PROFILER,
        {"counter_conflicts_per_shared_store": (15, 0), "bytes": (5e8, 5e8)},
    ),
    ("register spills", Source.COMPILER, {"spill_bytes": (400, 0)}),
    ("local memory", Source.COMPILER, {"local_accesses": (40, 0)}),
    ("local memory", Source.COMPILER, {"stack_bytes": (1024, 48)}),
    ("local memory", Source.PROFILER, {"counter_local_sectors": (1e7, 0)}),
    ("low occupancy", Source.COMPILER, {"occupancy": (0.125, 1)}),
    ("low occupancy", Source.PROFILER, {"counter_achieved_occupancy": (0.1, 0.9)}),
    ("few loads in flight", Source.COMPILER, {"loads_in_flight": (1, 8)}),
    (
        "atomic contention",
        Source.PROFILER,
        {"counter_atomic_requests": (5e5, 5e5), "counter_atomic_hotspot": (80, 1.2)},
    ),
    (
        "atomic contention",
        Source.PROFILER,
        {"counter_atomic_requests": (5e5, 5e5), "counter_busiest_atomic_cycles": (3e5, 1e4)},
    ),
    ("divergence", Source.PROFILER, {"counter_active_lanes": (4, 32)}),
    ("launch-bound", Source.TIMING, {"blocks": (2**19, 2**16)}),
    ("launch-bound", Source.PROFILER, {"counter_kernels": (200, 1), "launch_floor_us": (0.7, 0.7)}),
    ("more memory traffic", Source.PROFILER, {"counter_dram_bytes": (9e8, 3e8)}),
    ("more L2 traffic", Source.PROFILER, {"counter_l2_sectors": (6e7, 2e7)}),
    ("more on-chip accesses", Source.PROFILER, {"counter_l1_cycles": (6e7, 2e7)}),
    ("atomic contention", Source.PROFILER, {"counter_shared_atomic_cycles": (5e7, 1e6)}),
    ("idle SMs", Source.COMPILER, {"blocks": (32, 128)}),
    ("idle SMs", Source.PROFILER, {"counter_sm_busy": (0.3, 0.95)}),
    ("no tensor cores", Source.COMPILER, {"arithmetic": ("float32", "tensor float16")}),
    ("narrow loads", Source.COMPILER, {"load_width_bytes": (4, 16)}),
    ("more instructions", Source.PROFILER, {"counter_instructions": (3e8, 1e8)}),
    ("more instructions", Source.COMPILER, {"instructions": (900, 300), **STRAIGHT_LINE}),
]


def pair(signs, times=(300, 100), problem=None):
    return [
        row(name, time, problem, **{column: values[side] for column, values in signs.items()})
        for side, (name, time) in enumerate(zip("ab", times, strict=True))
    ]


def reasons(*arguments):
    return steps(results_of(pair(*arguments)))[0].reasons


def first_reasons(run):
    return {step.name: step.reasons[0] for step in steps(Results(run))}


@pytest.mark.parametrize(("cause", "source", "signs"), SIGNS)
def test_a_cause_is_named_only_where_its_evidence_points_the_way_of_the_time(cause, source, signs):
    (gain,) = reasons(signs)
    assert (gain.cause, gain.source) == (cause, source)
    assert gain.change != replace(gain, improved=False).change
    (against,) = reasons(signs, (100, 300))
    assert against.cause is None
    assert against.figures.startswith("no evidence")


def test_tensor_cores_come_before_the_wider_loads_that_feed_them():
    signs = {"arithmetic": ("float32", "tensor float16"), "load_width_bytes": (2, 16)}
    assert [each.change for each in reasons(signs, (2600, 100))] == ["tensor cores", "wider loads"]


def test_warpgroup_products_are_told_from_a_warps(tmp_path):
    sass = {"warp": listing("k:", "HMMA.16816.F32 R0"), "group": listing("k:", "HGMMA.64x256 R0")}
    rows = pair({"arithmetic": ("tensor float16",) * 2, "code": ("warp", "group")})
    (step,) = steps(Results(saved(tmp_path, rows, sass=sass)))
    assert list(map(str, step.reasons)) == ["warpgroup products: HMMA → HGMMA"]


def test_no_cause_is_named_without_a_real_difference_in_time():
    assert [str(each) for each in reasons({"spill_bytes": (400, 0)}, (100, 100.1))] == [
        "no difference to explain"
    ]


def test_a_child_that_got_slower_has_its_figures_from_parent_to_child():
    (reason,) = reasons({"spill_bytes": (0, 400)}, (100, 300))
    assert str(reason) == "more register spills: spill bytes 0 → 400"


def test_a_cause_is_worded_as_the_change_made_it():
    (gain,) = reasons({"loads_in_flight": (1, 8)})
    (loss,) = reasons({"loads_in_flight": (8, 1)}, (100, 300))
    assert str(gain) == "more loads in flight: 1 → 8 a thread"
    assert str(loss) == "fewer loads in flight: 8 → 1 a thread"


def test_work_that_a_mechanism_brings_with_it_is_not_counted_twice():
    signs = {"counter_instructions": (2.8e8, 7e7), "counter_active_lanes": (8, 32)}
    assert [(each.cause, each.share) for each in reasons(signs)] == [
        ("divergence", "about all of the gap")
    ]


def test_time_that_no_kernel_takes_is_named():
    (reason,) = reasons({"counter_kernel_ns": (1e5, 1e5)})
    assert (reason.cause, reason.share) == ("copies or waits", "about all of the gap")


def test_what_warps_wait_for_is_named_only_where_no_cause_is_known():
    signs = {"counter_wait_barrier": (0.6, 0.1), "counter_wait_memory": (0.3, 0.8)}
    assert [each.change for each in reasons(signs)] == ["shorter waits for other threads"]
    assert [each.cause for each in reasons(signs | {"occupancy": (0.25, 1)})] == ["low occupancy"]


def test_a_ceiling_that_the_fast_row_far_exceeds_excuses_nothing():
    (reason,) = reasons({"occupancy": (0.25, 1), "copy_share": (1, 3)})
    assert reason.cause == "low occupancy"


def test_causes_come_in_the_order_of_their_cost_and_not_of_their_ratios():
    signs = {
        "counter_dram_bytes": (1.1e9, 6e8),
        "counter_local_sectors": (0, 0),
        "bytes": (1.5e8, 1.5e8),
    }
    found = reasons(signs | {"counter_conflicts_per_shared_load": (31, 0)})
    assert [(each.cause, each.share) for each in found] == [
        ("more memory traffic", "about 60% of the gap"),
        ("bank conflicts", "about 30% of the gap"),
    ]


@pytest.mark.parametrize("sass", [{"product": PRODUCT}, {}], ids=["with its SASS", "without"])
def test_a_naive_product_is_slow_for_its_loads_and_not_for_its_few_stores(tmp_path, sass):
    # Worked out for n = 4096: each warp loads 8,192 times, and stores once.
    warps = 4096**2 // 32
    shared = {"blocks": warps // 32, "block_threads": 1024, "code": "product", "bytes": 2e8}
    shared |= {"counter_global_load_requests": 8192 * warps, "counter_instructions": 32768 * warps}
    signs = {
        "counter_sectors_per_load": (16.5, 2.5),
        "counter_load_efficiency": (0.125, 0.825),
        "counter_sectors_per_store": (32, 4),
        "counter_store_efficiency": (0.125, 1),
        "counter_conflicts_per_shared_store": (31, 0),
    }
    rows = [each | shared for each in pair(signs, (275_000, 21_000))]
    (step,) = steps(Results(saved(tmp_path / "run", rows, sass=sass)))
    assert [each.cause for each in step.reasons] == ["uncoalesced loads"]


def test_conflicts_in_a_few_counted_accesses_are_no_cause():
    signs = {"counter_conflicts_per_shared_load": (31, 0), "bytes": (5e8, 5e8)}
    assert reasons(signs)[0].cause == "bank conflicts"
    assert not reasons(signs | {"counter_shared_load_requests": (1e3, 0)})[0].cause


def test_the_instructions_run_tell_how_often_a_loop_turns():
    mix = Mix.of(PRODUCT)
    assert mix.runs(["LDS"], 405) == pytest.approx(100)
    assert (mix.runs(["STS", "STG"], None), mix.runs(["LDS"], None)) == (2, None)
    # The second kernel's labels have the same names.
    forward = listing("other:", "BRA `(.L_x_0)", "LDL R0, [R1]", ".L_x_0:", "EXIT")
    assert Mix.of(PRODUCT + forward).runs(["STG", "LDL"], None) == 2


@pytest.mark.parametrize(
    "signs",
    [
        pytest.param(
            {"counter_sectors_per_load": (16, 4), "counter_load_efficiency": (1, 1)},
            id="wide loads waste nothing",
        ),
        pytest.param(
            {"counter_sectors_per_load": (1, 4), "counter_load_efficiency": (0.125, 1)},
            id="a broadcast is one sector",
        ),
        pytest.param(
            {"occupancy": (0.25, 1), "counter_achieved_occupancy": (0.2, 0.21)},
            id="a count overrules an inference",
        ),
        pytest.param(
            {"loads_in_flight": (1, 8), "counter_memory_stall": (0.1, 0.1)},
            id="it never waits for memory",
        ),
        pytest.param({"occupancy": (0.25, 1), "copy_share": (0.97, 1)}, id="memory is saturated"),
        pytest.param(
            SCATTERED | {"counter_global_load_requests": (1e4, 1e4)},
            id="too few scattered loads to fill the time",
        ),
        pytest.param({"counter_local_sectors": (1e5, 0)}, id="too few spills to fill the time"),
        pytest.param({"blocks": (8000, 1000)}, id="too few blocks to fill the time"),
        pytest.param({"counter_atomic_requests": (100, 1)}, id="too few atomics to fill the time"),
        pytest.param(
            {"instructions": (900, 300), **STRAIGHT_LINE, "branches": (1, 1)},
            id="a loop hides the work",
        ),
        pytest.param({"instructions": (90, 30), **STRAIGHT_LINE}, id="too few to fill the time"),
    ],
)
def test_figures_that_only_look_like_a_cause_are_no_evidence(signs):
    assert [each.cause for each in reasons(signs)] == [None]


@pytest.mark.parametrize("times", [(100, 100.1), (None, None)])
def test_identical_machine_code_is_pointed_out_with_or_without_times(times):
    (reason,) = reasons({"sass_hash": ("f00", "f00")}, times)
    assert str(reason) == "identical machine code: the arguments may differ"


def test_identical_machine_code_is_not_passed_off_as_the_same_work():
    signs = {"sass_hash": ("f00", "f00"), "block_threads": (32, 64)}
    assert str(reasons(signs, (None, None))[0]) == "identical machine code: the launch differs"
    assert "different clocks" in str(reasons(signs | {"timer": ("graph", "opencl")})[0])


def test_a_run_that_was_profiled_is_not_told_to_profile(tmp_path):
    run = saved(tmp_path / "run", pair({"counter_kernels": (None, 1)}))
    run.manifest["settings"]["profile"] = True
    assert "the profiler did not give" in str(first_reasons(run)["a → b"])


def test_a_variant_that_failed_is_not_explained(tmp_path):
    rows = [row("a", sass_hash="f00"), row("b", status="invalid", sass_hash="f00")]
    assert steps(Results(saved(tmp_path / "run", rows))) == []


def test_a_small_change_is_no_cause_of_a_large_gap():
    assert [each.cause for each in reasons({"occupancy": (0.5, 0.75)}, (2000, 100))] == [None]


def test_without_counters_the_reader_is_told_how_to_get_them():
    assert "profile=best" in str(reasons({})[0])


def test_a_variant_is_set_against_its_parent_each_at_its_best_knobs(tmp_path):
    times = {("a", 1): 9, ("a", 2): 8, ("b", 1): 4, ("b", 2): 6, ("c", 1): 5, ("c", 2): 3}
    rows = [
        row(name, time, knobs={"k": k}, parent="b" if name == "c" else "")
        for (name, k), time in times.items()
    ]
    found = steps(Results(saved(tmp_path / "run", rows)))
    assert [(step.name, step.parent["knobs"], step.ratio.value) for step in found] == [
        ("a → b", "k=2", pytest.approx(8 / 4)),
        ("b → c", "k=1", pytest.approx(4 / 3)),
    ]


def test_the_planted_pairs_are_right_and_differ_as_planned(tmp_path):
    run = gpubench.run(EXAMPLES / "causes", "device=host", f"hydra.run.dir={tmp_path}/run")
    rows = run.results.set_index("variant")
    assert set(rows["status"]) == {"checked"}
    assert rows.spill_bytes["spilling"] > 100 > rows.spill_bytes["in_registers"]
    assert list(rows.loads_in_flight[["one_load", "sixteen_loads"]]) == [1, 16]
    assert list(rows.atomics[["one_counter", "many_counters"]]) == [1, 1]


def test_the_figures_that_an_h200_gave_for_the_planted_pairs_name_each_cause(tmp_path):
    # Another process shared the card, so the copy ceiling in this run is four times too low.
    measured = pd.read_csv(Path(__file__).with_name("causes_h200.csv"))
    rows = [row(**each.dropna()) for _, each in measured.iterrows()]
    found = first_reasons(saved(tmp_path / "run", rows))
    assert {name: found[name].cause for name in PLANTED} == PLANTED


def profiled(example, folder, *overrides):
    settings = ["device=cuda", "profile=true", f"hydra.run.dir={folder}/run", *overrides]
    run = gpubench.run(EXAMPLES / example, *settings)
    if run.results.filter(like="counter_").isna().all(axis=None):
        pytest.skip(f"the profiler cannot run here: {run.results.warning[0]}")
    return first_reasons(run)


@pytest.mark.gpu
def test_the_first_explanation_names_each_planted_cause(tmp_path):
    found = profiled("causes", tmp_path)
    assert {name: found[name].cause for name in PLANTED} == PLANTED


@pytest.mark.gpu
def test_transpose_is_explained_by_its_stores_and_then_its_bank_conflicts(tmp_path):
    found = profiled("transpose", tmp_path, "params.n=8192", "params.rows=8")
    assert [(each.cause, each.source) for each in found.values()] == [
        ("uncoalesced stores", Source.PROFILER),
        ("bank conflicts", Source.PROFILER),
    ]
    assert found["naive → tiled"].figures == "sectors for each store 32 → 4"
    source = (EXAMPLES / "transpose/kernels.cu").read_text().splitlines()
    stores, conflicts = ([source[n - 1] for _, n in each.blame.lines] for each in found.values())
    assert stores and all("dst[" in text for text in stores)
    assert conflicts and all("= tile[" in text for text in conflicts)
