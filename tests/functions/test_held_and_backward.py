"""Tensors that functions hold, other inputs, and the backward pass."""

import copy
import gc
import threading

import numpy as np
import pytest

import gpubench
from gpubench import Case, InputError

torch = pytest.importorskip("torch")
nn, F, R = torch.nn, torch.nn.functional, torch.randn
pytestmark = pytest.mark.usefixtures("on_each_device")


def verdicts(*args, **keywords):
    """For each row: right, narrow, or else its status and the codes of its findings."""
    found = []
    for row in gpubench.measure(*args, **keywords).results.itertuples():
        codes = row.findings.split()
        if row.status in ("ok", "checked"):
            found.append("narrow" if "narrow" in codes else "right")
        else:
            found.append({row.status, *codes})
    return found


def leaf(*shape, dtype=torch.float32):
    return R(*shape).to(dtype).requires_grad_()


class Scaled(torch.autograd.Function):
    """`x * w`, with a backward pass that can be told to be wrong, or to overwrite its input."""

    @staticmethod
    def forward(context, x, w, fault):
        context.save_for_backward(x, w)
        context.fault = fault
        return x * w

    @staticmethod
    def backward(context, dy):
        x, w = context.saved_tensors
        dw = (dy * x).sum(0) * (1.1 if context.fault == "weight" else 1)
        return dy.mul_(w) if context.fault == "in place" else dy * w, dw, None


class Gain(nn.Module):
    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.weight = fault, nn.Parameter(torch.linspace(1, 2, 64))

    def forward(self, x):
        return Scaled.apply(x, self.weight, self.fault)


class TestOtherInputs:
    def test_strict_makes_a_narrow_row_wrong_and_given_tries_nothing(self):
        arguments = [torch.relu, lambda x: x.clone()], (torch.rand(99),)
        assert verdicts(*arguments) == ["right", "narrow"]
        assert verdicts(*arguments, check="strict")[1] == {"wrong", "narrow"}
        assert verdicts(*arguments, check="given") == ["right", "right"]

    @pytest.mark.parametrize(
        ("rival", "condition"),
        [
            (lambda x, mask: x.exp() / x.exp().sum(-1, keepdim=True) * mask, "larger values"),
            (lambda x, mask: x.softmax(-1), "another mask"),
        ],
    )
    def test_the_row_names_its_condition(self, rival, condition):
        inputs = R(16, 64), torch.ones(16, 64, dtype=torch.bool)
        run = gpubench.measure([lambda x, mask: x.softmax(-1) * mask, rival], inputs)
        assert run.results.narrow_on[1] == condition

    def test_a_failure_on_a_fresh_draw_is_wrong(self):
        packed = {}

        def keeps_the_weight(x, w):
            return x @ packed.setdefault(w.data_ptr(), w.clone())

        found = verdicts([torch.mm, keeps_the_weight], lambda: (R(8, 8), R(8, 8)))
        assert found[1] >= {"wrong", "fresh_draw"}

    def test_a_baseline_that_replays_does_not_make_its_rival_wrong(self):
        kept = []

        def replays(x):
            kept.append(kept[0] if kept else x.exp())
            return kept[0].clone()

        assert verdicts([replays, torch.exp], lambda: R(64))[1] == "right"

    def test_an_input_that_only_the_rival_takes_may_be_derived_from_another(self):
        w = R(32, 16)
        variants = [lambda x, w, w_t: x @ w, lambda x, w, w_t: F.linear(x, w_t)]
        assert verdicts(variants, (R(8, 32), w, w.T.contiguous())) == ["right"] * 2

    def test_a_baseline_that_asserts_a_range_gets_no_values_outside_it(self):
        def by_hand(p, y):
            assert p.min() > 0 and p.max() < 1
            return -(y * p.log() + (1 - y) * (1 - p).log()).mean()

        inputs = torch.rand(999) * 0.9 + 0.05, torch.rand(999)
        variants = [lambda p, y: F.binary_cross_entropy(p, y), by_hand]
        assert verdicts(variants, inputs) == ["right"] * 2

    def test_integers_never_change(self):
        seen = set()

        def gather(table, at):
            seen.add(tuple(at.tolist()))
            return table[at]

        assert verdicts([gather] * 2, (R(9, 4), torch.tensor([8, 0, 3]))) == ["right"] * 2
        assert seen == {(8, 0, 3)}


class TestAccuracy:
    def test_a_gradient_that_is_zero_but_for_rounding(self):
        first = nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32))
        second = copy.deepcopy(first)
        variants = [first, lambda x: second(x.flip(0)).flip(0)]
        assert verdicts(variants, (leaf(64, 32),), mode="both") == ["right"] * 2

    def test_a_cross_entropy_gradient_that_is_zero_away_from_the_targets(self):
        def gradient(logits, targets):
            return logits.float().softmax(-1).sub(F.one_hot(targets, 8000)).to(logits.dtype)

        def eager(logits, targets):
            return logits.softmax(-1) - F.one_hot(targets, 8000)

        def zeroed(logits, targets):
            return gradient(logits, targets) * F.one_hot(targets, 8000)

        inputs = R(8, 8000).bfloat16(), torch.arange(8)
        found = verdicts([eager, gradient, zeroed], inputs)
        assert found[:2] == ["right"] * 2 and "wrong" in found[2]

    def test_a_sloppy_baseline_excuses_no_exclusive_scan(self):
        def sloppy(x):
            sums = [x[:, 0]]
            for column in x.t()[1:]:
                sums.append(sums[-1] + column)
            return torch.stack(sums, 1)

        variants = [sloppy, lambda x: x.float().cumsum(1).bfloat16(), lambda x: sloppy(x) - x]
        found = verdicts(variants, (R(16, 256).bfloat16(),))
        assert found[:2] == ["right"] * 2 and "wrong" in found[2]

    def test_an_expect_may_be_wider_than_the_results_but_not_than_the_inputs(self):
        x = R(64)
        variants = [lambda x: x.exp(), lambda x: x.exp().half()]
        good, narrow = verdicts(variants, Case({"x": x}, {"y": x.double().exp()}))
        assert good == "right" and narrow >= {"wrong", "other_type"}

    def test_without_room_for_float64_the_row_says_so(self):
        def thrifty(x):
            if x.dtype == torch.float64:
                raise torch.OutOfMemoryError
            return x.exp()

        rows = gpubench.measure([thrifty, torch.exp], R(64)).results
        assert set(rows.status) <= {"ok", "checked"} and "no_float64" in rows.findings[1]

    def test_a_computed_nan_is_not_called_unwritten(self):
        found = verdicts([torch.abs, lambda x: x.sqrt().square()], (R(64),))[1]
        assert found == {"wrong", "mismatch", "computed_nan"}


class TestHeldTensors:
    def test_an_update_of_a_buffer_that_is_left_out(self):
        norm, frozen = nn.BatchNorm1d(4), nn.BatchNorm1d(4, momentum=0)
        assert "wrong" in verdicts([norm, copy.deepcopy(norm), frozen], (R(64, 4),))[2]

    def test_an_optimizer_step_starts_from_the_same_state_each_time(self):
        def stepping(model, **options):
            optimizer = torch.optim.SGD(model.parameters(), **options)
            model(torch.ones(2, 8)).sum().backward()
            return lambda: optimizer.step()

        models = [copy.deepcopy(model) for model in [nn.Linear(8, 8)] * 3]
        before = models[0].weight.clone()
        steps = [stepping(model, lr=lr) for model, lr in zip(models, (0.1, 0.1, 0.2), strict=True)]
        found = verdicts(steps)
        assert found[:2] == ["right"] * 2 and "wrong" in found[2]
        assert all(torch.equal(model.weight, before) for model in models)

    def test_the_callers_gradients_and_pending_backward_pass_survive(self):
        model, x = nn.Linear(8, 8), leaf(4, 8)
        model(x).sum().backward()
        gradient, before, pending = model.weight.grad, model.weight.grad.clone(), model(x).sum()
        variants = [model, lambda x: model(x)]
        assert verdicts(variants, (x,), mode=["forward", "both"]) == ["right"] * 4
        assert model.weight.grad is gradient and torch.equal(gradient, before)
        assert len(torch.autograd.grad(pending, [model.weight, x])) == 2

    def test_a_table_that_is_filled_at_the_first_call_stays(self):
        class Lazy(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("table", torch.zeros(8))
                self.is_filled = False

            def forward(self, x):
                if not self.is_filled:
                    self.table.copy_(torch.arange(8))
                    self.is_filled = True
                return x * self.table

        assert verdicts([lambda x: x * torch.arange(8), Lazy()], (R(8),)) == ["right"] * 2

    def test_an_answer_that_is_stored_where_no_input_can_be_made_up(self):
        x, at, kept = R(64), torch.arange(64), {}
        y, out = x.sin(), x.sin()
        variants = [lambda: x.sin(), lambda: y.clone(), lambda: torch.sin(x, out=out)]
        _, stored, written = verdicts(variants)
        assert stored == {"wrong", "stored_answer"} and written == "right"
        found = verdicts([lambda at: 2 * at, lambda at: kept.setdefault(0, 2 * at).clone()], at)
        assert found[1] == {"wrong", "stored_answer"}

    def test_a_weight_that_was_repacked_beforehand(self):
        layer = nn.Linear(8, 8)
        packed = layer.weight.detach().T.contiguous()
        assert verdicts([layer, lambda x: x @ packed + layer.bias], R(4, 8)) == ["right"] * 2

    def test_a_module_among_drawn_inputs(self):
        variants = [lambda model, x: model(x), lambda model, x: x @ model.weight.T + model.bias]
        found = verdicts(variants, lambda: (nn.Linear(8, 8), R(4, 8)), mode="both")
        assert found == ["right"] * 2

    def test_a_module_left_in_training_mode_is_named(self):
        model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))
        rows = gpubench.measure({"a": copy.deepcopy(model).eval(), "b": model}, R(4, 8)).results
        assert "training_mode" in rows.findings[1].split()
        assert "b has layers in training mode: 1 (Dropout)" in rows.message[1]

    def test_a_generator_that_two_functions_share(self):
        generator = np.random.default_rng(0)
        assert verdicts([lambda x: x * generator.random()] * 2, R(8)) == ["right"] * 2
        assert generator.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("mode", ["backward", "both"])
class TestBackward:
    def test_gradients_of_inputs_and_weights_are_checked(self, mode):
        model = Gain()
        variants = [lambda x: x * model.weight, Gain(), Gain("in place"), Gain("weight")]
        found = verdicts(variants, (leaf(16, 64),), mode=mode)
        assert found[:3] == ["right"] * 3 and "wrong" in found[3]

    def test_a_case_takes_its_gradients_from_the_first_function(self, mode):
        x, w = leaf(16, 64), leaf(64)
        variants = [lambda x, w: x * w, lambda x, w: Scaled.apply(x, w, "weight")]
        good, bad = verdicts(variants, Case({"x": x, "w": w}, {"y": x * w}), mode=mode)
        assert good == "right" and "wrong" in bad

    def test_a_function_with_nothing_to_differentiate(self, mode):
        with pytest.raises(InputError, match="requires_grad_"):
            gpubench.measure([torch.exp] * 2, R(8), mode=mode)
        found = verdicts([torch.exp, lambda x: x.exp().detach()], leaf(8), mode=mode)
        assert found[1] == {"invalid", "nothing_to_differentiate"}


class TestTheCallersProcess:
    def test_its_seed_decides_the_draw(self):
        def drawn(seed):
            torch.manual_seed(seed)
            return gpubench.measure([torch.exp] * 2, lambda: R(8)).results.inputs_hash[0]

        assert drawn(1) == drawn(1) != drawn(2)

    def test_numpys_generator_is_not_rewound_under_another_thread(self):
        done, draws = threading.Event(), []

        def inputs():
            draws.append(np.random.rand())
            return R(8)

        (thread := threading.Thread(target=done.wait)).start()
        try:
            gpubench.measure([torch.exp] * 2, inputs)
        finally:
            done.set()
            thread.join()
        assert len({*draws, np.random.rand()}) == len(draws) + 1

    def test_its_frozen_objects_stay_frozen(self):
        was_frozen = gc.get_freeze_count()
        gc.freeze()
        try:
            gpubench.measure([torch.exp] * 2, R(8))
            assert gc.get_freeze_count()
        finally:
            if not was_frozen:
                gc.unfreeze()

    def test_a_compiled_function_with_a_counter_is_not_compiled_at_every_call(self):
        graphs, calls = [], [0]

        def counting(x):
            calls[0] += 1
            return x * 2

        torch.compiler.reset()
        compiled = torch.compile(counting, backend=lambda graph, _: graphs.append(graph) or graph)
        assert verdicts([lambda x: x + x, compiled], R(8)) == ["right"] * 2
        assert 1 <= len(graphs) <= 2

    def test_a_variant_that_sets_the_precision_is_told_so(self):
        def quick(x):
            torch.set_float32_matmul_precision("high")
            return x + x

        rows = gpubench.measure([lambda x: 2 * x, quick], R(8)).results
        assert ["changes_precision" in codes for codes in rows.findings] == [False, True]
        assert torch.get_float32_matmul_precision() == "highest"


def test_problems_name_their_points():
    problems = [
        {"name": "small", "n": 8, "dtype": torch.float16},
        {"name": "large", "n": 99, "dtype": torch.float32},
    ]
    run = gpubench.measure([torch.exp] * 2, lambda n, dtype: R(n).to(dtype), problems=problems)
    assert [name.split(":")[0] for name in run.results.problem] == ["small"] * 2 + ["large"] * 2


def test_may_change_must_name_an_input():
    with pytest.raises(InputError, match="Did you mean 'dy'"):
        gpubench.measure([lambda x, dy: x * dy] * 2, (R(8), R(8)), may_change=["dyy"])


class Recurrent(nn.Module):
    """Each call replaces its state with a new tensor."""

    def __init__(self):
        super().__init__()
        self.linear, self.hidden = nn.Linear(16, 16), R(8, 16)

    def forward(self, x):
        self.hidden = torch.tanh(self.linear(x) + self.hidden)
        return 2 * self.hidden


class Forgetful(Recurrent):
    def forward(self, x):
        return 2 * torch.tanh(self.linear(x) + self.hidden)


class InPlace(Recurrent):
    def forward(self, x):
        return 2 * self.hidden.add_(self.linear(x)).tanh_()


def test_a_state_that_each_call_replaces_is_put_back():
    model = Recurrent().requires_grad_(False)
    same, forgetful = copy.deepcopy(model), copy.deepcopy(model)
    forgetful.__class__ = Forgetful
    in_place, hidden = copy.deepcopy(model), model.hidden
    in_place.__class__ = InPlace
    found = verdicts([model, same, in_place, forgetful], inputs=(R(8, 16),))
    assert found[:3] == ["right"] * 3
    assert "wrong" in found[3]
    assert model.hidden is hidden and torch.equal(in_place.hidden, hidden)


def test_an_answer_that_ignores_the_drawn_inputs_is_a_weak_check():
    variants = {"softmax": lambda x: x.softmax(1), "ones": lambda x: torch.ones_like(x)}
    rows = gpubench.measure(variants, inputs=lambda: (R(8, 1),)).results
    assert "constant_answer" in rows.findings[1]
