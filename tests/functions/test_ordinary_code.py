"""Ordinary PyTorch code that a check can misjudge. Each test is one example of a kind."""

import copy

import numpy as np
import pytest

import gpubench
from gpubench import Case

torch = pytest.importorskip("torch")
nn, F, R = torch.nn, torch.nn.functional, torch.randn
pytestmark = pytest.mark.usefixtures("on_each_device")


def rows(*args, **keywords):
    return list(gpubench.measure(*args, **keywords).results.itertuples())


def passes(row):
    return row.status in ("ok", "checked") and "not_checked" not in row.findings.split()


def narrow(row):
    return "narrow" in row.findings.split()


def right(*found):
    return all(passes(row) and not narrow(row) for row in found)


def exposed(row):
    return row.status == "wrong" or narrow(row)


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


class TestOneWayToCall:
    def test_a_case_compares_gradients(self):
        def square(x, gain=1):
            y = x * x
            (gain * y).sum().backward()
            return y.detach()

        x = torch.rand(8, requires_grad=True)
        case = Case({"x": x}, {"y": (x * x).detach(), "x.grad": 2 * x.detach()})
        good, bad = rows({"good": lambda x: square(x), "bad": lambda x: square(x, 7)}, case)
        assert right(good) and bad.status == "wrong"

    def test_a_case_copies_arrays_in_lists(self):
        mine = [np.arange(1.0, 9), np.ones(8)]
        total = mine[0] + mine[1]

        def zeroes(xs):
            result = xs[0] + xs[1]
            xs[0][:] = 0
            return result

        _, bad = rows([lambda xs: xs[0] + xs[1], zeroes], Case({"xs": mine}, {"y": total}))
        assert bad.status == "wrong" and mine[0].all()

    def test_a_baseline_that_runs_only_from_its_ninth_knob_value(self):
        def tuned(x, k):
            assert k >= 8
            return x * 2

        found = rows([tuned, lambda x: x * 3], (R(8),), {"k": list(range(10))})
        assert passes(found[8]) and found[-1].status == "wrong"

    def test_subclasses_attributes_and_strides_of_size_one_arrive(self):
        class Mask(torch.Tensor):
            pass

        image = R(2, 1, 16, 16).to(memory_format=torch.channels_last)
        weight = nn.Parameter(R(4))
        weight.scale = 3.0

        def look(mask, picture, w):
            assert isinstance(mask, Mask) and picture.stride() == image.stride() and w.scale == 3
            return picture * 2

        assert right(*rows({"a": look, "b": look}, (R(4).as_subclass(Mask), image, weight)))

    def test_block_scaled_types_are_compared(self):
        def scales(x, gain=1):
            return (gain * x.abs().amax(1)).log2().ceil().exp2().to(torch.float8_e8m0fnu)

        a, b, bad = rows({"a": scales, "b": scales, "bad": lambda x: scales(x, 8)}, (R(64, 32),))
        assert passes(a) and passes(b) and bad.status == "wrong"

    def test_packed_floats_are_compared(self):
        def packed(x):
            return x.view(torch.uint8).view(torch.float4_e2m1fn_x2).clone()

        assert rows([packed, lambda x: packed(2 * x)], (R(64),))[1].status == "wrong"

    def test_a_typo_does_not_use_up_the_folder(self, tmp_path):
        with pytest.raises(gpubench.InputError):
            gpubench.measure([np.abs, np.fabs], lambda: (np.onse(4),), save=tmp_path / "run")
        assert passes(rows([np.abs, np.fabs], (np.ones(4),), save=tmp_path / "run")[1])


class TestRightCodeIsTimed:
    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
    def test_the_more_accurate_kernel(self, dtype):
        fused = F.scaled_dot_product_attention
        variants = [
            attention,
            lambda q, k, v: fused(q, k, v),
            lambda q, k, v: fused(q, k, v, scale=0.128),
        ]
        eager, good, bad = rows(variants, tuple(R(1, 4, 256, 64).to(dtype) for _ in range(3)))
        assert right(eager, good) and bad.status == "wrong" and good.error < eager.error

    def test_a_float64_reference(self):
        found = rows(
            [lambda x: x.softmax(-1)], (R(8, 99),), reference=lambda x: x.double().softmax(-1)
        )
        assert right(*found) and 0 < found[0].error < 1e-6

    def test_autocast_with_its_own_tolerance(self):
        model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))

        def mixed(x):
            with torch.autocast(x.device.type, torch.bfloat16):
                return model(x)

        assert passes(rows({"full": model, "mixed": mixed}, (R(32, 64),), rtol={"mixed": 0.03})[1])

    def test_an_input_used_as_scratch(self):
        variants = [lambda x, dy: x * dy, lambda x, dy: dy.mul_(x)]
        assert right(*rows(variants, {"x": R(64), "dy": R(64)}, may_change=["dy"]))

    def test_dropout_with_equal_seeds(self):
        model = nn.Sequential(nn.Linear(64, 64), nn.Dropout(0.1))
        assert right(*rows({"a": model, "b": copy.deepcopy(model)}, (R(32, 64),)))

    def test_a_baseline_that_tunes_itself_on_its_first_call(self):
        seen = set()

        def tuned(total, x):
            for _ in range(1 if x.shape in seen else 5):
                total.add_(x)
            seen.add(x.shape)

        def plain(total, x):
            total.add_(x)

        assert right(rows([tuned, plain], (R(99), R(99)))[1])

    def test_a_float32_result_read_with_item(self):
        variants = [lambda x: x.mean().item(), lambda x: x.sum(0).flip(0).sum().item() / x.numel()]
        assert passes(rows(variants, (torch.rand(999, 33),))[1])

    def test_a_kernel_with_a_contract_keeps_its_time(self):
        lower = R(32, 32).tril() / 8 + torch.eye(32)
        variants = [
            lambda a, b: torch.linalg.solve(a, b),
            lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
        ]
        assert passes(rows(variants, (lower, R(32, 4)))[1])

    def test_modules_with_different_weights_are_told_so(self):
        mine = rows({"torch": nn.Linear(64, 8), "mine": nn.Linear(64, 8)}, (R(32, 64),))[1]
        assert mine.status == "wrong" and "different_weights" in mine.findings.split()


class TestWrongCodeIsNot:
    def test_an_answer_kept_by_shape(self):
        kept = {}

        def stale(x):
            return kept.setdefault(x.shape, x.exp()).clone()

        assert rows([torch.exp, stale], (R(64),))[1].status == "wrong"

    def test_closures_that_share_an_output(self):
        x, out = R(64, 32), torch.empty(64, 32)

        def quarter():
            torch.mul(x[:16], 2, out=out[:16])
            return out

        assert rows([lambda: torch.mul(x, 2, out=out), quarter])[1].status == "wrong"

    def test_a_cache_that_the_callers_own_call_has_filled(self):
        def decode(cache, new, at):
            return cache.index_copy_(0, at, new).sum(0)

        inputs = R(64, 8), R(1, 8), torch.tensor([63])
        decode(*inputs)

        def forgets(cache, new, at):
            return cache.index_copy(0, at, new).sum(0)

        assert rows([decode, forgets], inputs)[1].status == "wrong"

    def test_a_zero_gradient_for_a_held_weight(self):
        class Step(nn.Module):
            def __init__(self, share):
                super().__init__()
                self.gain, self.share = nn.Parameter(torch.linspace(0.5, 2, 16)), share

            def forward(self, x):
                gain = self.gain * self.share + self.gain.detach() * (1 - self.share)
                loss = (x * gain).square().mean()
                loss.backward()
                return loss.detach()

        good, twin, bad = rows({"good": Step(1), "twin": Step(1), "bad": Step(0)}, (R(64, 16),))
        assert right(good, twin) and bad.status == "wrong"

    def test_small_values_beside_huge_ones(self):
        assert (
            rows([torch.exp, lambda x: torch.where(x < 3, 0, x.exp())], (6 * R(4096),))[1].status
            == "wrong"
        )

    def test_a_loss_over_an_eighth_of_the_rows(self):
        variants = [lambda a, b: F.mse_loss(a, b), lambda a, b: F.mse_loss(a[:128], b[:128])]
        assert exposed(rows(variants, (R(1024, 1024).bfloat16(), R(1024, 1024).bfloat16()))[1])

    def test_a_copy_as_relu_on_positive_inputs(self):
        _, clamp, clone = rows(
            [torch.relu, lambda x: x.clamp(min=0), lambda x: x.clone()], (torch.rand(999),)
        )
        assert right(clamp) and exposed(clone)

    def test_a_norm_that_ignores_weights_which_are_still_ones(self):
        variants = {
            "torch": nn.LayerNorm(256),
            "twin": nn.LayerNorm(256),
            "mine": nn.LayerNorm(256),
        }
        variants["mine"].forward = lambda x: F.layer_norm(x, (256,))
        _, twin, mine = rows(variants, (R(64, 256),))
        assert right(twin) and exposed(mine)

    def test_a_weight_repacked_by_its_address(self):
        packed = {}

        def mine(x, w):
            return F.linear(x, packed.setdefault(w.data_ptr(), w.t().contiguous()))

        assert exposed(rows([lambda x, w: x @ w, mine], (R(64, 256), R(256, 128)))[1])

    def test_a_view_in_place_of_a_transpose(self):
        view = rows([lambda x: (2 * x).t().contiguous(), lambda x: (2 * x).t()], (R(64, 128),))[1]
        assert "layout" in view.findings.split()


class TestWhatDistanceFromFloat64AloneWouldBreak:
    """These are judged rightly today, and must stay so."""

    def test_float32_summed_in_order(self):
        def in_order(x):
            total = torch.zeros(len(x))
            for column in x.t():
                total += column
            return total

        assert right(*rows([lambda x: x.sum(1), in_order], (R(64, 4096),)))

    def test_deliberate_rounding_left_out(self):
        assert (
            rows([lambda x: x.to(torch.float8_e4m3fn).float(), lambda x: x.clone()], (R(999),))[
                1
            ].status
            == "wrong"
        )

    def test_a_fill(self):
        assert right(*rows([torch.zeros_like, lambda x: x.new_full(x.shape, 0)], (R(99),)))


class TestNothingLeaks:
    def test_global_switches(self):
        def flags():
            return (
                torch.backends.cuda.flash_sdp_enabled(),
                torch.backends.cuda.matmul.fp32_precision,
            )

        before, seen = flags(), set()

        def plain(x):
            seen.add(flags())
            return x * 2

        def switches(x):
            torch.backends.cuda.enable_flash_sdp(False)
            torch.backends.cuda.matmul.fp32_precision = "tf32"
            return x + x

        rows([plain, switches], lambda n: (R(n),), {"n": [8, 16]})
        assert seen == {before} == {flags()}

    def test_the_callers_module(self):
        model = nn.BatchNorm1d(4)
        rows({"a": model, "b": lambda x: model(x)}, (R(64, 4) + 5,))
        assert not model.running_mean.any()

    @pytest.mark.parametrize("dynamic", [None, False])
    def test_each_size_gets_the_compiled_code_that_it_would_get_alone(self, dynamic):
        ran = {}

        def backend(graph, examples):
            def run(*args):
                ran[len(args[-1])] = len(examples) == 1
                return graph(*args)

            return run

        torch.compiler.reset()

        def eager(x):
            return x * x.sigmoid()

        compiled = torch.compile(eager, backend=backend, dynamic=dynamic)
        rows({"eager": eager, "compiled": compiled}, lambda n: (R(n),), {"n": range(2, 14)})
        assert ran == dict.fromkeys(range(2, 14), True)
