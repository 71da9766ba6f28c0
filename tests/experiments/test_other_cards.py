"""The built-ins suit a GeForce card of 6 GiB, and keep their sizes on an H100 or H200."""

import inspect
import tracemalloc
from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
from recorded import BUILT_INS, analyse, case_of, recorded

from gpubench.compile.kernel import compile_kernel
from gpubench.config.compose import compose_job
from gpubench.jobs.plan import plan
from gpubench.model import DeviceInfo

KIB, MIB, GIB = 2**10, 2**20, 2**30
H200 = DeviceInfo(
    **{f.name: recorded("loops").manifest["device"][f.name] for f in fields(DeviceInfo)}
)
H100 = replace(H200, memory_bytes=79 * GIB, l2_bytes=50 * MIB)
TURING = replace(
    H200,
    arch="sm_75",
    sm_count=22,
    l2_bytes=1536 * KIB,
    memory_bytes=5800 * MIB,
    max_threads_per_sm=1024,
    max_blocks_per_sm=16,
    shared_bytes_per_block=64 * KIB,
    shared_bytes_per_sm=64 * KIB,
)
ADA = replace(
    TURING,
    arch="sm_89",
    sm_count=40,
    l2_bytes=32 * MIB,
    max_threads_per_sm=1536,
    max_blocks_per_sm=24,
    shared_bytes_per_block=99 * KIB,
    shared_bytes_per_sm=100 * KIB,
)
small_cards = pytest.mark.parametrize("card", [TURING, ADA], ids=lambda card: card.arch)


@cache
def experiment(name, *overrides):
    return compose_job(name, overrides).experiment


def planned(name, card, *overrides):
    """The timed problems. Nothing is compiled, so knobs that only a kernel takes are left out."""
    problems = plan(experiment(name, *overrides), card, lambda builds: [None] * len(builds))
    return [problem for problem in problems if not problem.check_only]


def pairs(problems):
    return {
        (problem.key, configuration.variant.name)
        for problem in problems
        for configuration in problem
    }


@pytest.mark.parametrize("card", [H100, H200], ids=["H100", "H200"])
@pytest.mark.parametrize("name", BUILT_INS)
def test_a_large_card_runs_what_was_recorded(name, card):
    rows = recorded(name).results
    assert pairs(planned(name, card)) == set(zip(rows.problem, rows.variant, strict=True))


@small_cards
# matmul skips the rungs and the tiles that a card cannot take.
@pytest.mark.parametrize("name", [name for name in BUILT_INS if name != "matmul"])
def test_a_small_card_runs_every_variant_within_its_shared_memory(name, card):
    configurations = [configuration for problem in planned(name, card) for configuration in problem]
    assert {configuration.variant.name for configuration in configurations} == set(
        recorded(name).manifest["variants"]
    )
    shared = [
        configuration.launch.shared_bytes
        for configuration in configurations
        if configuration.launch
    ]
    assert max(shared, default=0) <= card.shared_bytes_per_block


# The parameter that sets the size, a small value of it, and its power in the size of the arrays.
SIZES = {
    "channels": ("n", 2**18, 1),
    "dispatch": ("n", 2**18, 1),
    "grayscale": ("height", 16, 1),
    "hierarchy": ("kib", 4096, 1),
    "indexing": ("n", 2**18, 1),
    "loops": ("blocks", 256, 1),
    "scan": ("n", 2**18, 1),
    "spmv": ("side", 24, 3),
    "stencil": ("n", 512, 2),
}


@cache
def peak_bytes(name, params, prepares):
    """With NumPy for CuPy: what case.py holds, and the check's two copies of every array."""

    def call(function, offer):
        return function(**{key: offer[key] for key in inspect.signature(function).parameters})

    def copies(values):
        return [value.copy() for value in [*values] * 2 if isinstance(value, np.ndarray)]

    module = case_of(name)
    offer = dict(params) | {"rng": np.random.default_rng(0), "xp": np, "device": ADA}
    tracemalloc.start()
    try:
        case = call(module.case, offer)
        held = copies([*case.inputs.values(), *case.expect.values()])
        for prepare, knobs in prepares:
            held += copies(
                call(getattr(module, prepare), offer | dict(knobs) | case.inputs).values()
            )
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def need_bytes(name, card):
    """The most that a problem needs, scaled up from a small one."""
    size, small, power = SIZES[name]
    problems = planned(name, card)
    largest = max(problem.params[size] for problem in problems)
    needs = []
    for problem in problems:
        if problem.params[size] == largest:
            prepares = {(t.variant.prepare, tuple(t.knobs.items())) for t in problem}
            params = tuple({**problem.params, size: small}.items())
            needs.append(peak_bytes(name, params, frozenset(p for p in prepares if p[0])))
    return max(needs) * (largest / small) ** power


@pytest.mark.parametrize("memory_gib", [5.6, 8, 12, 13, 16, 21])
@pytest.mark.parametrize("name", SIZES)
def test_the_largest_problem_leaves_a_fifth_of_the_memory_free(name, memory_gib):
    card = replace(ADA, memory_bytes=int(memory_gib * GIB))
    assert need_bytes(name, card) <= 0.8 * card.memory_bytes


@pytest.mark.parametrize(
    ("name", "array_bytes"),
    [("dispatch", lambda n: 4 * n), ("scan", lambda n: 4 * n), ("stencil", lambda n: 4 * n * n)],
)
def test_the_largest_array_on_a_small_card_is_still_far_larger_than_l2(name, array_bytes):
    largest = max(problem.params["n"] for problem in planned(name, ADA))
    assert array_bytes(largest) >= 6 * ADA.l2_bytes


@small_cards
def test_bandwidth_is_measured_both_in_l2_and_beyond_it(card):
    slices = [p for p in planned("hierarchy", card) if p.params["measure"] == "own_slice"]
    shares = [problem.params["kib"] * KIB / card.l2_bytes for problem in slices]
    assert sum(share <= 0.75 for share in shares) >= 2
    assert sum(share >= 2 for share in shares) >= 2


@pytest.mark.parametrize("card", [TURING, H100], ids=lambda card: card.arch)
@pytest.mark.parametrize(
    ("name", "size", "value"),
    [("dispatch", "n", 2**29), ("scan", "n", 2**26), ("spmv", "side", 200), ("stencil", "n", 8192)],
)
def test_a_size_of_the_users_own_is_not_left_out(name, size, value, card):
    problems = planned(name, card, f"params.{size}={value}")
    assert {problem.params[size] for problem in problems} == {value}


def resized(sizes):
    def change(run):
        run.results["param_n"] = run.results.param_n.replace(sizes)
        return run

    return change


@pytest.mark.parametrize(
    ("name", "how", "words"),
    [
        ("dispatch", {"keep": "param_n < 2**28"}, ["Yes, in a small", "At 67,108,864 elements"]),
        ("scan", {"change": resized({2**28: 50331648})}, ["of 50,331,648 floats", "float64 costs"]),
        ("stencil", {"change": resized({16383: 9215, 16384: 9216})}, ["at 9,216²", "width 9,215"]),
        ("atomics", {"keep": "param_warps <= 32"}, ["Yes: counters", "from 4 to 32 resident"]),
    ],
)
def test_the_answer_is_for_the_sizes_that_ran(name, how, words):
    answer = analyse(name, **how).answer
    assert [part for part in words if part not in answer] == []


# The kernels that a `call` launches are unknown to the plan.
CALLED = {
    "atomics": ["per_sm<true>"],
    "hierarchy": ["chase"],
    "scan": ["stream_scan", "prefetch"],
    "spmv": ["diagonals", "panels"],
}


@pytest.mark.parametrize("arch", ["sm_75", "sm_89", "sm_120"])
@pytest.mark.parametrize("name", BUILT_INS)
def test_a_sample_compiles_for_geforce_cards(name, arch):
    configurations = [configuration for problem in planned(name, ADA) for configuration in problem]
    kernels = [configuration.build for configuration in configurations if configuration.launch]
    sample = [replace(configurations[0].build, kernel=kernel) for kernel in CALLED.get(name, [])]
    if kernels:
        # A long chain of arithmetic adds no other instructions, only seconds of compiling.
        short = [build for build in kernels if int(dict(build.defines).get("STEPS", 0)) <= 8]
        sample += [short[0], short[-1]]
    assert sample
    for build in sample:
        assert compile_kernel(build, arch).cubin.stat().st_size
