from itertools import product

import numpy as np
import pytest

from gpubench.check.reference import Reference
from gpubench.check.tolerance import DEFAULT_RTOL
from gpubench.devices.arrays import mismatches, rms
from gpubench.devices.host.card import host_card
from gpubench.devices.host.device import HostDevice
from gpubench.errors import Failure

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("got", "want", "passes"),
    [
        (NAN, NAN, True),
        (INF, INF, True),
        (NAN, 1, False),
        (1, NAN, False),
        (1e30, INF, False),
        (-INF, INF, False),
    ],
)
def test_nan_and_infinity_pass_only_where_expected(got, want, passes):
    assert mismatches(np.float32([got]), np.float32([want]), 0.5, 1)[0] == (not passes)


def test_large_integers_are_compared_exactly():
    want = np.int64([2**62, 2**62, 2**62])
    assert mismatches(want + np.int64([0, 1, 1]), want) == (2, 1)
    assert mismatches(want + np.int64([0, 1, -2]), want, 0, 1) == (1, 2)


def test_a_result_that_arrives_while_it_is_judged_is_not_offered_a_tolerance(monkeypatch):
    want, got = np.arange(100, 108), np.zeros(8, int)

    def compare_and_then_write(*arguments):
        found = mismatches(*arguments)
        got[:] = want
        return found

    (part,) = Reference(HostDevice(host_card()), "y", want).parts
    monkeypatch.setattr("gpubench.devices.arrays.mismatches", compare_and_then_write)
    with pytest.raises(Failure) as refused:
        part.check(got, part.limit(), poison=0xFF)
    assert [cause.code for cause in refused.value.causes] == ["late_write"]


def test_huge_or_infinite_values_do_not_make_the_tolerance_infinite():
    assert rms(np.float64([3e200, -3e200, INF, NAN]), 1e201) == pytest.approx(3e200)


def test_the_default_passes_a_long_float32_sum_but_not_one_through_half_precision():
    terms = np.random.default_rng(0).random((500, 4096), dtype=np.float32)
    want = terms.sum(axis=1, dtype=np.float64).astype(np.float32)
    rtol = DEFAULT_RTOL["float32"]
    limits = rtol, rtol * rms(want, 1e4)
    assert mismatches(np.cumsum(terms, axis=1)[:, -1], want, *limits)[0] == 0
    assert mismatches(want.astype(np.float16).astype(np.float32), want, *limits)[0] > 250


@pytest.mark.parametrize(("rtol", "atol"), [(0, 0), (0.01, 0), (0, 1), (1e300, 1e308)])
def test_floats_on_the_cpu_match_just_where_numpy_finds_them_close(rtol, atol):
    values = [0.0, -0.0, 1.0, 1.005, 1.5, -1.0, 1e308, -1e308, np.inf, -np.inf, np.nan]
    for got, want in product(values, repeat=2):
        with np.errstate(all="ignore"):
            is_close = np.isclose(got, want, rtol, atol, equal_nan=True)
        assert mismatches(np.array([got]), np.array([want]), rtol, atol)[0] == (not is_close)
