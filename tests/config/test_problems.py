"""The key `problems`: listed points, with names."""

from dataclasses import replace

import pytest

from gpubench.config.compose import compose_job
from gpubench.config.given import given_job
from gpubench.errors import InputError
from gpubench.jobs.plan import plan_job
from gpubench.store.row import is_small_check

REST = "\nlaunch: {threads: n, block: 32}\nvariants: {a: {}}\n"
CASE = "def case(m, n, dtype='float32'): ..."
SHAPES = "[{name: up, m: 2, n: 1e3}, {n: 4, m: 2**3, name: down}]"
KEYS = ["up: m=2, n=1000", "down: m=8, n=4"]


@pytest.fixture
def planned(write_experiment, gpu):
    def planning(yaml, *overrides, case=CASE, device=gpu, group=None):
        folder = write_experiment(yaml + REST, case)
        if group is not None:
            (folder / "problems").mkdir()
            (folder / "problems" / "model.yaml").write_bytes(group.encode())
        job = compose_job(folder, overrides)
        return plan_job(job, device, lambda builds: [set()] * len(builds))

    return planning


def keys(problems):
    return [problem.key for problem in problems]


def test_each_listed_point_is_crossed_with_the_parameters(planned):
    problems = planned(f"problems: {SHAPES}\nparams: {{dtype: [a, b]}}")
    assert keys(problems) == [f"{key}, dtype={dtype}" for key in KEYS for dtype in "ab"]
    assert problems[1].params == {"m": 2, "n": 1000, "dtype": "b"}
    assert problems[1].name == "up"


def test_names_are_optional_and_two_may_share_a_point(planned):
    assert keys(planned("problems: [{m: 1, n: 2}, {m: 2, n: 1}]")) == ["m=1, n=2", "m=2, n=1"]
    problems = planned("problems: [{name: 007, m: 1, n: 2}, {name: o, m: 1, n: 2}]")
    assert [problem.name for problem in problems] == ["007", "o"]


def test_a_key_that_only_a_launch_uses_is_no_knob(planned):
    problems = planned(f"problems: {SHAPES}\nwhere: m > 2", case="def case(m): ...")
    assert keys(problems) == KEYS[1:]
    assert [configuration.knobs for configuration in problems[0]] == [{}]


def test_problems_that_small_resizes_lose_their_names_and_merge(planned, gpu):
    yaml = f"problems: {SHAPES}\nsmall: {{m: 3, n: 5}}"
    assert keys(planned(yaml)) == ["small m=3, n=5", *KEYS]
    assert keys(planned(yaml, device=replace(gpu, kind="host"))) == ["m=3, n=5"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff- {name: up, m: 2, n: 1e3}\r\n- name: down\r\n  m: 8\r\n  n: 4\r\n",
        f"problems: {SHAPES}",
        f"# @package _global_\nproblems: {SHAPES}",
    ],
)
def test_a_config_group_takes_the_place_of_the_sizes(planned, text):
    assert keys(planned("params: {m: 5, n: [6, 7]}", "+problems=model", group=text)) == KEYS


def test_a_group_does_not_silence_a_parameter_on_the_command_line(planned):
    with pytest.raises(InputError, match="'n' is in both params and problems"):
        planned("defaults: [{problems: model}]\nparams: {n: 6}", "params.n=9", group=SHAPES)


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("[{name: a, m: 1, n: 1}, {name: b, m: 2}]", "'b' has no key 'n'"),
        ("[{name: a, m: 1, n: 1}, {m: 2, n: 1}]", "number 2 has no key 'name'"),
        ("[{name: a, m: 1, n: 1}, {name: a, m: 2, n: 1}]", "the name 'a' is repeated"),
        ("[{m: 1, n: 1}, {n: 1, m: 1}]", "m=1, n=1 is listed twice"),
        ("[{n: 1}]", "asks for 'm', which is not in params or problems"),
        ("[{m: 1, n: 1, dtpye: x}]", "nothing uses the parameter 'dtpye'. Remove it from problems"),
        ("[{m: 1, n: [1, 2]}]", "problems.0.n: expected a finite number or text"),
        ("[{m: 1, n: 1}]\nparams: {n: 2}", "'n' is in both params and problems"),
        ("{m: 1, n: 1}", "expected a list of points"),
        ("llama", "no file problems/llama.yaml"),
        ("[]", "the list is empty"),
    ],
)
def test_a_list_that_cannot_work_is_refused(planned, yaml, message):
    with pytest.raises(InputError, match=message):
        planned(f"problems: {yaml}")


def test_a_problem_may_have_a_name_that_starts_like_a_small_check(planned):
    problems = planned("problems: [{name: small model, m: 1}]\nparams: {n: 9}\nsmall: {n: 2}")
    assert [is_small_check(problem.key, problem.name) for problem in problems] == [True, False]


def test_problems_may_be_given_in_python(write_experiment):
    variants = compose_job(write_experiment("params: {n: 1}" + REST)).experiment.variants
    job = given_job(variants, {"k": [1, 2]}, {}, [{"name": "a", "n": 3}, {"name": "b", "n": 4}])
    assert job.experiment.params == {"n": (3, 4), "k": (1, 2)}
    assert [problem.name for problem in job.experiment.problems] == ["a", "b"]
