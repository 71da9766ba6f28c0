from dataclasses import replace
from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpubench.config.compose import compose_job
from gpubench.config.job import Experiment
from gpubench.errors import InputError
from gpubench.jobs.plan import check_size, plan, plan_job
from gpubench.model import Launch
from gpubench.variants.kinds.kernel import RawKernelVariant

LAUNCH = "launch: {threads: n, block: 32}\n"


@pytest.fixture
def planned(write_experiment, gpu):
    """Plans an experiment whose kernels take the parameters in `binds`, by kernel name."""

    def planning(yaml, case="def case(n): ...", binds=None, device=gpu):
        job = compose_job(write_experiment(yaml, case))
        check_size(job.experiment)
        return plan_job(job, device, lambda builds: [_bound(binds, b) for b in builds])

    return planning


def _bound(binds, build):
    return (binds or {}).get(build.build.kernel, set())


def rows(problem):
    return [(configuration.variant.name, dict(configuration.knobs)) for configuration in problem]


def test_a_variant_is_expanded_over_just_the_knobs_that_it_uses(planned):
    (problem,) = planned(
        """
        params: {n: 64, k: [1, 2]}
        launch: {threads: n, block: 32}
        variants:
          plain: {defines: {T: float}}
          by_launch: {launch: {shared: 4 * k}}
          by_define: {defines: {K: k * 2, FAST: true}}
          by_template: {kernel: "t<{k}>"}
          by_option: {options: "--maxrregcount={32 * k}"}
          by_args: {args: {step: k + 1, out: y}}
          by_prepare: {prepare: lay_out}
          by_call: {call: library}
          by_parameter: {}
          rebound: {kernel: by_parameter, args: {k: 7}}
        """,
        "def case(rng, n): ...\ndef lay_out(x, k): ...\ndef library(kernels, x, k): ...",
        binds={"by_parameter": {"x", "k"}},
    )
    last = {configuration.variant.name: configuration for configuration in problem}
    assert {name for name, configuration in last.items() if not configuration.knobs} == {
        "plain",
        "rebound",
    }
    assert len(problem) == 2 + 8 * 2
    assert last["plain"].build.defines == (("T", "float"),)
    assert last["by_launch"].launch == Launch((2, 1, 1), (32, 1, 1), 8)
    assert last["by_define"].build.defines == (("K", "4"), ("FAST", "1"))
    assert last["by_template"].build.kernel == "t<2>"
    assert last["by_option"].build.options == ("--maxrregcount=64",)
    assert last["by_args"].args == {"step": 3, "out": "y"}
    assert last["by_call"].launch is None


def test_the_grid_is_rounded_up_in_every_dimension(planned):
    (problem,) = planned(
        "params: {n: 33}\nlaunch: {threads: [n, 1e2, 3], block: [32, 8]}\nvariants: {a: {}}"
    )
    assert problem[0].launch == Launch((2, 13, 3), (32, 8, 1))


def test_small_replaces_params_on_the_cpu_and_comes_first_on_a_gpu(planned, gpu):
    yaml = "params: {n: [100, 200]}\nsmall: {n: 3}\nvariants: {a: {}}\n" + LAUNCH
    assert [problem.key for problem in planned(yaml)] == ["small n=3", "n=100", "n=200"]
    assert [problem.key for problem in planned(yaml, device=replace(gpu, kind="host"))] == ["n=3"]


def test_where_ignores_knobs_that_a_variant_does_not_use(planned):
    problems = planned(
        LAUNCH
        + "params: {n: [1, 4, 8], k: [8, 4]}\nwhere: k <= n\n"
        + "variants: {base: {defines: {K: k}}, plain: {parent: base}}"
    )
    assert [rows(problem) for problem in problems] == [
        [("base", {"k": 4}), ("plain", {})],
        [("base", {"k": 8}), ("base", {"k": 4}), ("plain", {})],
    ]
    # The baseline is the first listed value that remains.
    assert [([*p][-1].baseline, [*p][-1].parent) for p in problems] == [
        (0, 0),
        (0, 0),
    ]


def test_a_parameter_may_belong_to_a_kernel_that_did_not_compile(planned):
    (problem,) = planned(LAUNCH + "params: {n: 1, k: [1, 2]}\nvariants: {a: {}}", binds={"a": None})
    assert rows(problem) == [("a", {})]


@pytest.mark.parametrize(
    ("params", "variant", "case", "message"),
    [
        (", alpah: 2", "", "def case(n): ...", "nothing uses .*'alpah'.*Did you mean 'alpha'"),
        ("", "", "def case(nn): ...", "asks for 'nn'.*Did you mean 'n'"),
        ("", "", "def cases(n): ...", "no function 'case'. Did you mean 'cases'"),
        ("", "prepare: pak", "def case(n): ...\ndef pack(): ...", "Did you mean 'pack'"),
        ("", "", "x = 1\ny = 1 / 0", r"case.py:2: ZeroDivisionError.*\n    y = 1 / 0"),
        ("", "where: false", "def case(n): ...", "false at every point"),
        ("", "launch: {grid: n / 4}", "def case(n): ...", r"grid is 2.5 \('n / 4' at n=10\)"),
        ("", "launch: {grid: n // 32}", "def case(n): ...", "variant 'a': launch.grid is 0"),
        ("", "launch: {shared: -1}", "def case(n): ...", "launch.shared is -1"),
        (", t: x", "launch: {block: t}", "def case(n): ...", "launch.block is 'x'"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(params, variant, case, message, planned):
    yaml = f"{LAUNCH}params: {{n: 10{params}}}\nvariants: {{a: {{{variant}}}}}"
    with pytest.raises(InputError, match=message):
        planned(yaml, case, binds={"a": {"alpha"}})


def _lists(names, length):
    return f"params: {{n: 1, {', '.join(f'{name}: {list(range(length))}' for name in names)}}}\n"


@pytest.mark.parametrize(
    ("names", "length", "message"),
    [("abcdefghi", 10, "1,000,000,000 points"), ("abc", 70, "limit of 200,000 rows")],
)
def test_too_many_points_are_refused_before_any_compile(names, length, message, write_experiment):
    folder = write_experiment(LAUNCH + _lists(names, length) + "variants: {v: {}}")
    with pytest.raises(InputError, match=message):
        check_size(compose_job(folder).experiment)


def test_knobs_of_different_variants_do_not_multiply_towards_the_limit(planned):
    variants = ", ".join(f"{name}: {{defines: {{K: {name}}}}}" for name in "abcdefghi")
    (problem,) = planned(LAUNCH + _lists("abcdefghi", 10) + f"variants: {{{variants}}}")
    assert len(problem) == 90


def test_a_selective_where_may_cut_down_more_points_than_a_run_may_have_rows(planned):
    (problem,) = planned(
        LAUNCH + _lists("abc", 50) + "where: a == b\nvariants: {v: {}}", binds={"v": set("abc")}
    )
    assert len(problem) == 2500


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiment")
    (path / "case.py").write_text("def case(n): ...")
    return path


_VALUES = st.lists(st.integers(1, 6), min_size=1, max_size=3, unique=True).map(tuple)
_KNOBS = st.lists(st.sampled_from("abc"), unique=True).map(sorted)


@settings(max_examples=40)
@given(
    params=st.fixed_dictionaries(dict.fromkeys("nabc", _VALUES)),
    knobs=st.lists(_KNOBS, min_size=1, max_size=3),
    modulus=st.integers(2, 4),
)
def test_the_plan_is_the_full_cross_filtered_and_projected(folder, gpu, params, knobs, modulus):
    kept = [
        dict(zip(params, values, strict=True))
        for values in product(*params.values())
        if sum(values) % modulus == 0
    ]
    assume(kept)
    variants = tuple(
        RawKernelVariant(
            name=str(number),
            entry=str(number),
            folders=(folder,),
            launch={"block": (1,), "grid": (1,)},
            where=(f"(n + a + b + c) % {modulus} == 0",),
            parent=str(number - 1) if number else None,
        )
        for number in range(len(knobs))
    )
    experiment = Experiment("cross", folder, (folder,), "?", params, {}, variants, {})
    problems = plan(
        experiment, gpu, lambda builds: [set(knobs[int(b.build.kernel)]) for b in builds]
    )

    planned = [(p.params["n"], v, *sorted(k.items())) for p in problems for v, k in rows(p)]
    assert sorted(planned) == sorted(
        {
            (point["n"], str(number), *((knob, point[knob]) for knob in used))
            for point in kept
            for number, used in enumerate(knobs)
        }
    )
    for problem in problems:
        for configuration in problem:
            assert configuration.baseline == _first_agreeing(problem, configuration, "0")
            assert configuration.parent == _first_agreeing(
                problem, configuration, configuration.variant.parent
            )


def _first_agreeing(problem, configuration, name):
    for position, other in enumerate(problem):
        agrees = all(
            configuration.knobs.get(knob, value) == value for knob, value in other.knobs.items()
        )
        if other.variant.name == name and agrees:
            return position
    return None


def test_each_mode_is_a_problem_of_its_own_with_the_same_data(planned):
    problems = planned(LAUNCH + "mode: [forward, both]\nparams: {n: 64}\nvariants: {a: {}}")
    assert [problem.key for problem in problems] == ["n=64, mode=forward", "n=64, mode=both"]
    assert [problem.params for problem in problems] == [{"n": 64}] * 2


def test_a_parameter_called_mode_is_refused_only_beside_the_setting(planned):
    yaml = LAUNCH + "params: {n: 64, mode: wrap}\nvariants: {a: {}}\n"
    (problem,) = planned(yaml, "def case(n, mode): ...")
    assert problem.params == {"n": 64, "mode": "wrap"} and problem.mode is None
    with pytest.raises(InputError, match="Give the one in params another name"):
        planned(yaml + "mode: backward", "def case(n, mode): ...")
