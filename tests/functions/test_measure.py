"""What `gpubench.measure` accepts, and what it catches."""

import random
import subprocess
import sys
from collections import OrderedDict, UserDict
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
import pytest

import gpubench
from gpubench import Case, InputError

X = np.linspace(-1, 1, 96, dtype=np.float32).reshape(8, 12)


def double(x):
    return 2 * x


def test_each_way_of_being_wrong_is_a_row(measured):
    def tramples(x):
        x *= 2
        return x

    def raises(x):
        return x.no_such_method()

    x = X.copy()
    variants = {
        "double": double,
        "adds": lambda x: x + x,
        "off": lambda x: 2.1 * x,
        "narrow": lambda x: (2 * x).astype(np.float16),
        "flat": lambda x: (2 * x).ravel(),
        "pair": lambda x: (2 * x, x),
        "tramples": tramples,
        "raises": raises,
    }
    rows = measured(variants, inputs=(x,))
    assert list(rows.index[rows.right]) == ["double", "adds"]
    for variant, code, words in [
        ("off", "mismatch", "result[0, 0] is -2.1"),
        ("narrow", "other_type", "float16 (8, 12), expected float32"),
        ("flat", "other_type", "(96,), expected float32 (8, 12)"),
        ("pair", "other_outputs", "gives result[0], result[1], and the baseline result"),
        ("tramples", "changes_input", "measure(may_change=['x'])"),
        ("raises", "raised", "test_measure.py"),
    ]:
        assert rows.findings[variant].split()[0] == code
        assert words in rows.message[variant]
    assert "return x.no_such_method()" in rows.message["raises"]
    assert np.array_equal(x, X)


def test_memory_that_held_a_rivals_answer_does_not_pass(measured, torch, where):
    x = torch.randn(64, 64, device=where)
    rows = measured({"double": double, "idle": torch.empty_like}, inputs=x)
    assert rows.status["idle"] == "wrong"


def test_in_place_work_finds_its_first_input_and_its_strides(measured, torch, where):
    base = torch.randn(9, 12, device=where)
    before, seen = base.clone(), set()

    def scale(x):
        seen.add((x.stride(), x.data_ptr() % 256))
        x.mul_(2)

    variants = {"scale": scale, "adds": lambda x: x.add_(x), "idle": lambda x: None}
    rows = measured(variants, inputs=(base[1:, ::2].T,))
    assert list(rows.right) == [True, True, False]
    assert seen == {((2, 12), 48)}
    assert torch.equal(base, before)


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[::-1, 1::3], lambda x: np.broadcast_to(x[0], (5, 12))]
)
def test_numpy_strides_are_kept(measured, view):
    x, seen = view(X), set()

    def spy(x):
        seen.add(x.strides)
        return 2 * x

    assert measured([double, spy], inputs=(x,)).right.all()
    assert seen == {x.strides}


def test_an_output_that_already_holds_the_answer_must_be_written(measured, torch, where):
    x = torch.randn(64, device=where)

    def writes(x, out):
        torch.mul(x, 2, out=out)

    rows = measured({"writes": writes, "idle": lambda x, out: None}, inputs=(x, 2 * x))
    assert list(rows.status != "wrong") == [True, False]
    variants = {"writes": lambda x, out: torch.mul(x, 2, out=out), "idle": lambda x, out: out}
    assert list(measured(variants, inputs=(x, 2 * x)).right) == [True, False]


def test_modules_gradients_and_nested_inputs(measured, torch, where):
    layer = torch.nn.Linear(16, 4).to(where)
    x = torch.randn(8, 16, device=where, requires_grad=True)
    by_hand = partial(torch.nn.functional.linear, weight=layer.weight, bias=layer.bias)
    rows = measured([layer, by_hand], inputs=(x,))
    assert (list(rows.index), rows.right.all()) == (["Linear", "linear"], True)

    def backward(scale):
        return lambda parts, by: (parts["x"] ** 2 * by * scale).sum().backward()

    inputs = {"parts": {"x": x}, "by": torch.tensor(3.0, device=where)}
    rows = measured([backward(1), backward(1), backward(2)], inputs=inputs)
    assert list(rows.index) == ["lambda", "lambda_2", "lambda_3"]
    assert list(rows.right) == [True, True, False]
    assert "parts['x'].grad[0, 0]" in rows.message["lambda_3"]
    assert x.grad is None


def test_parameters_make_problems_and_knobs(measured, torch, where):
    def inputs(n, dtype):
        return {"x": torch.randn(n, device=where).to(dtype)}

    def chunked(x, parts):
        return torch.cat([2 * each for each in x.chunk(parts)])

    params = {"n": range(8, 17, 8), "dtype": [torch.float32, torch.bfloat16], "parts": [1, 2]}
    rows = measured([double, chunked], inputs, params, bytes=lambda n: 8 * n)
    assert rows.right.all()
    assert list(rows.knobs["chunked"][:2]) == ["parts=1", "parts=2"]
    assert set(rows.knobs["double"]) == {""}
    assert rows.problem.iloc[-1] == "n=16, dtype=torch.bfloat16"
    assert set(rows.bytes) == {64, 128}


def test_a_case_gives_the_answer_and_outputs_by_name(measured):
    def writes(x, y):
        y[...] = 2 * x

    rows = measured([lambda x: 3 * x, double, writes], Case({"x": X}, {"y": 2 * X}))
    assert list(rows.right) == [False, True, True]


def test_rows_say_when_nothing_was_checked(measured, torch, where):
    x, firsts = torch.ones(8, device=where), set()

    def grows(x):
        firsts.add(float(x[0]))
        return x.add_(1)

    rows = measured([double, grows], (x,), check=False)
    assert all("not_checked" in codes for codes in rows.findings)
    assert where == "cuda" or firsts == {1}
    assert "not_checked" in measured(lambda: x + 1).findings.iloc[0]
    assert "checked" not in set(rows.status)


def test_a_baseline_that_cannot_repeat_itself_says_what_to_do(measured, torch, where):
    x, calls = torch.ones(8, device=where), count(1)
    rows = measured([lambda: x * next(calls), lambda: x + x])
    assert "unrepeatable" in rows.findings.iloc[0]


def test_rivals_are_still_checked_when_the_baseline_raises(measured):
    rows = measured([lambda x: 1 / 0, double, lambda x: 3 * x], (X,))
    assert list(rows.status != "wrong") == [True, True, False]
    assert list(rows.right) == [False, True, False]
    assert "answer_from_rival" in rows.findings["double"]


def test_random_state_is_left_as_it_was(measured, torch, where):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1, device=where).item()

    def seed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    seed()
    expected = draws()
    seed()
    first, second = (measured([double] * 2, lambda: torch.randn(8, device=where)) for _ in "12")
    assert draws() == expected
    assert set(first.inputs_hash) == set(second.inputs_hash)


class Lazy:
    def __dlpack__(self):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("args", "keywords", "words"),
    [
        (([],), {}, "no variants"),
        (({"f": X},), {}, "and not its result"),
        ((double, X, X), {}, "in one tuple"),
        ((double, {"x": X, "casual": True}), {}, "no function asks for the input 'casual'"),
        ((double, "x"), {}, "Give a tuple, a dict"),
        ((double, (Lazy(),)), {}, "cannot time truly"),
        ((double, lambda m: X, {"n": 1}), {}, "asks for 'm'"),
        ((double, X, {"n": [1, 2]}), {}, "nothing uses the parameter 'n'"),
        ((double, X, {"n": [1, 1]}), {}, "are equal"),
        ((double, X), {"timing": "warm"}, "timing: Input should be 'cold' or 'hot'"),
        (([double] * 2, X), {"rtol": -1}, "rtol=-1"),
        ((double, X), {"check": np.allclose}, r"Case\(check=\)"),
    ],
)
def test_wrong_input_is_refused_with_a_remedy(args, keywords, words):
    with pytest.raises(InputError, match=words):
        gpubench.measure(*args, device="host", **keywords)


def test_a_result_from_an_unknown_framework_gets_no_time(measured):
    rows = measured(lambda: Lazy(), check=False)
    assert (rows.status.iloc[0], "cannot time truly" in rows.message.iloc[0]) == ("invalid", True)


def test_a_script_imports_no_pytorch_and_leaves_no_files(tmp_path):
    script = (
        "import sys, numpy, gpubench\n"
        "gpubench.measure({'a': abs, 'b': lambda x: -x}, -numpy.ones(4), device='host')\n"
        "assert 'torch' not in sys.modules"
    )
    command = ["env", f"TMPDIR={tmp_path}", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "checked" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_changes_the_answer_lets_no_rival_win(measured):
    variants = {"plain": lambda x, scale: scale * x, "ignores": lambda x, scale: 1 * x}
    rows = measured(variants, X, {"scale": [1, 2]})
    assert list(rows.right) == [True, False, True, False]
    assert all("knob_changes_answer" in it.split() for it in rows.findings[~rows.right])
    assert all("inputs=lambda scale:" in it for it in rows.message[~rows.right])
    rows = measured(variants, lambda scale: X, {"scale": [1, 2]})
    assert list(rows.right) == [True, True, True, False]


@pytest.mark.parametrize("columns", [slice(None), slice(6)])
def test_a_stale_output_beside_a_result_must_be_written(measured, columns):
    def both(x, out):
        out[:, columns] = x[:, columns].clip(0)
        return x.sum(1)

    def skips_zeros(x, out):
        out[:, columns][x[:, columns] > 0] = x[:, columns][x[:, columns] > 0]
        return x.sum(1)

    both(X, out := np.zeros_like(X))
    rows = measured([both, both, skips_zeros, lambda x, out: x.sum(1)], (X, out))
    assert list(rows.right) == [True, True, False, False]


@dataclass
class Boxed:
    value: object


@pytest.mark.parametrize(
    "box", [Boxed, lambda x: OrderedDict(value=x), lambda x: UserDict(value=x)]
)
def test_arrays_in_any_container_are_copied_and_compared(measured, box):
    def scaled(by):
        def work(held):
            x = held.value if isinstance(held, Boxed) else held["value"]
            x += 1
            return x, box(by * x)

        return work

    x = X.copy()
    assert list(measured([scaled(2), scaled(2), scaled(3)], (box(x),)).right) == [True, True, False]
    assert np.array_equal(x, X)


@pytest.mark.parametrize(
    ("function", "inputs", "code"),
    [
        (lambda x: (2 * x, iter(x)), (X,), "result_not_read"),
        (lambda x: x * np.nan, (X,), "mostly_nan"),
        (lambda x: x.__iadd__(np.float32(1e-6)), (X,), "already_near"),
        (lambda a, b: a.__iadd__(b), (X[1:], X[:-1]), "inputs_overlap"),
    ],
)
def test_rows_warn_of_what_the_check_cannot_see(measured, function, inputs, code):
    assert code in measured([function] * 2, inputs).findings.iloc[1]


def test_an_argument_that_is_rebound_gets_no_time(measured):
    def rebinds(state):
        state["h"] = state["h"] + 1

    assert "replaces, reshapes or adds" in measured(rebinds, ({"h": X},)).message.iloc[0]


def test_a_backward_pass_is_never_cut_short(measured, torch, where):
    x = torch.randn(8, device=where, requires_grad=True)
    y, dy = x.sin(), torch.ones_like(x)
    with pytest.raises(InputError, match="would stop at its copy"):
        measured(lambda y, dy: y.backward(dy, retain_graph=True), (y, dy))
    backward = partial(torch.autograd.grad, y, x, dy, retain_graph=True)
    assert measured([backward] * 2).right.all()


def test_a_partial_keeps_its_own_keywords(measured):
    def shifted(x, by):
        return x + by

    rows = measured([shifted, partial(shifted, by=5)], {"x": X, "by": 1})
    assert list(rows.right) == [True, False]


def test_an_input_that_is_sorted_in_place_is_not_taken_for_an_output(measured):
    variants = [lambda x: x.sort(), lambda x: x.sort(), lambda x: None]
    assert list(measured(variants, X.ravel()[::-1].copy()).right) == [True, True, False]


def test_a_gradient_that_functions_do_not_get_is_named(measured, torch, where):
    x = torch.randn(4, 4, device=where, requires_grad=True)
    x.sum().backward()
    assert "gradient_not_passed" in measured([double] * 2, x).findings.iloc[0]


def test_a_numpy_scalar_counts_in_the_inputs_hash(measured):
    def hashed(factor):
        return measured([np.multiply, lambda x, a: a * x], (X, factor)).inputs_hash.iloc[0]

    assert hashed(np.float32(2)) == hashed(np.float32(2)) != hashed(np.float32(3))


@pytest.mark.parametrize("counts", [{"adds": None}, {1: 2}, [1]])
def test_counts_must_be_numbers_by_name(measured, counts):
    with pytest.raises(InputError, match="give numbers by name"):
        measured(double, Case({"x": X}, {"y": 2 * X}, counts=counts))
