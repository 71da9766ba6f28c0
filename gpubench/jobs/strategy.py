"""Chooses which of one variant's configurations to try next, by Bayesian optimisation.

A Gaussian process learns their speed. Two values of a knob are alike if they are equal, if they are
near, or by their factors of two. How much each of those counts is fitted to the times so far.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from gpubench.jobs.problem import VariantRows
from gpubench.model import Value

_RANDOM_START = 8
# The rows that the model learns from, whose cost is cubic, and those that it rates.
_MOST_LEARNT, _MOST_CANDIDATES = 400, 1500
_LEADERS = 8
_REFIT_GROWTH = 1.3
# What a fit starts from and is drawn to: the weights of a difference and of a distance, and noise.
_PRIOR = (0.05, 0.2, 0.02)
_JITTER = 1e-4


class Strategy:
    """The search over one variant. Rows are counted from the variant's first."""

    def __init__(self, variant: VariantRows, rng: np.random.Generator) -> None:
        self._size, self._rng = len(variant.points), rng
        knobs = {name: values for name, values in variant.knobs.items() if len(values) > 1}
        # By knob and row, which of the knob's values the row has.
        self._indexes = np.array([variant.indexes(name) for name in knobs], np.int32)
        # Each scale, with the index of its knob.
        self._scales = [
            (knob, scale) for knob, values in enumerate(knobs.values()) for scale in _scales(values)
        ]
        self._prior = np.log(np.repeat(_PRIOR, [len(knobs), len(self._scales), 1]))
        # The logs of the weights and of the noise, and how many times were known at their fit.
        self._fit, self._fitted_at = self._prior, 0

    @cached_property
    def _threads(self) -> ThreadpoolController:
        """Finding the libraries is slow, and the first rows need no model."""
        return ThreadpoolController()

    def choose(
        self, count: int, times_us: Mapping[int, float], pending: Collection[int]
    ) -> list[int]:
        """The next rows to try. A failed row's time is infinite. `pending` rows are queued."""
        is_free = np.ones(self._size, bool)
        is_free[[*times_us, *pending]] = False
        free = self._rng.permutation(np.flatnonzero(is_free))
        if len(times_us) < _RANDOM_START or len(set(times_us.values())) < 2 or len(free) <= count:
            return free[:count].tolist()
        ranked = np.array(sorted(times_us, key=times_us.__getitem__))
        kept = _MOST_LEARNT // 2
        rows = np.append(ranked[:kept], self._rng.permutation(ranked[kept:])[:kept])
        speeds = np.array([1 / times_us[row] for row in rows.tolist()])
        speeds = (speeds - speeds.mean()) / (speeds.std() or 1)
        # The compilers have the other cores, and threads that wait for each other would crawl.
        with self._threads.limit(limits=1):
            if len(times_us) >= _REFIT_GROWTH * self._fitted_at:
                self._refit(rows, speeds)
                self._fitted_at = len(times_us)
            candidates = np.append(
                np.array([*pending], int), self._candidates(ranked[:_LEADERS], free)
            )
            return self._best_expected_improvement(count, rows, speeds, candidates, len(pending))

    def _candidates(self, leaders: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Half at random, and half of those that differ from a leader in the fewest knobs."""
        changes = [
            (self._indexes != self._indexes[:, [row]]).sum(axis=0, dtype=np.int8) for row in leaders
        ]
        nearest = np.argsort(np.min(changes, axis=0)[free], kind="stable")
        return np.union1d(free[: _MOST_CANDIDATES // 2], free[nearest[: _MOST_CANDIDATES // 2]])

    def _best_expected_improvement(
        self, count: int, rows: np.ndarray, speeds: np.ndarray, candidates: np.ndarray, pending: int
    ) -> list[int]:
        """Picks `count` candidates. Each pick counts as measured, so the next goes elsewhere.

        The candidates start with the pending rows.
        """
        noise = np.exp(self._fit[-1]) + _JITTER
        cholesky_factor = np.linalg.cholesky(
            self._covariance(rows, rows) + noise * np.eye(len(rows))
        )
        known = solve_triangular(cholesky_factor, self._covariance(rows, candidates), lower=True)
        whitened = solve_triangular(cholesky_factor, speeds, lower=True)
        gain, variance = whitened @ known - speeds.max(), 1 - (known**2).sum(axis=0)
        learnt = np.zeros((min(pending + count, len(candidates)), len(candidates)))
        taken: list[int] = []
        for turn in range(len(learnt)):
            spread = np.sqrt(np.maximum(variance * np.mean(whitened**2), 1e-9))
            z = gain / spread
            improvement = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
            improvement[taken] = -np.inf
            pick = turn if turn < pending else int(improvement.argmax())
            taken.append(pick)
            shared = self._covariance(candidates[[pick]], candidates)[0]
            shared -= known[:, pick] @ known + learnt[:, pick] @ learnt
            learnt[turn] = shared / np.sqrt(max(variance[pick], 0) + noise)
            variance -= learnt[turn] ** 2
        return candidates[taken[pending:]].tolist()

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """Where the rows lie on each scale."""
        places = [scale[self._indexes[knob, rows]] for knob, scale in self._scales]
        return np.reshape(places, (len(places), len(rows)))

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The Gaussian process's kernel between two lists of rows."""
        differences, distances = np.split(np.exp(self._fit[:-1]), [len(self._indexes)])
        apart = cdist(
            self._places(left).T * distances, self._places(right).T * distances, "cityblock"
        )
        for weight, indexes in zip(differences, self._indexes, strict=True):
            apart += weight * (indexes[left, None] != indexes[right])
        return np.exp(-apart)

    def _refit(self, rows: np.ndarray, speeds: np.ndarray) -> None:
        """Takes the weights that make the speeds most likely, given the prior."""
        gaps = [indexes[:, None] != indexes for indexes in self._indexes[:, rows]]
        gaps += [abs(places[:, None] - places) for places in self._places(rows)]
        flat, eye = np.reshape(gaps, (len(gaps), -1)).astype(float), np.eye(len(rows))

        def cost(fit: np.ndarray) -> tuple[float, np.ndarray]:
            weights, off = np.exp(fit), fit - self._prior
            covariance = np.exp(-weights[:-1] @ flat).reshape(eye.shape)
            cholesky_factor = cho_factor(covariance + (weights[-1] + _JITTER) * eye)
            inverse = cho_solve(cholesky_factor, eye)
            solved = inverse @ speeds
            scale = max(speeds @ solved / len(rows), _JITTER)
            slope = (inverse - np.outer(solved, solved) / scale) / 2
            slopes = np.append(-flat @ (slope * covariance).ravel(), np.trace(slope))
            misfit = len(rows) / 2 * np.log(scale) + np.log(np.diag(cholesky_factor[0])).sum()
            return misfit + off @ off / 2, slopes * weights + off

        bounds = [(-9, 3)] * len(self._fit)
        self._fit = minimize(cost, self._fit, jac=True, bounds=bounds, options={"maxiter": 10}).x


def _scales(values: Sequence[Value]) -> list[np.ndarray]:
    """Ways to place a knob's values between 0 and 1."""
    if len(values) < 3 or any(isinstance(value, str) for value in values):
        return []
    scales = [np.argsort(np.argsort(values))]
    if len(whole := [value for value in values if isinstance(value, int)]) == len(values):
        scales.append(np.array([value & (value - 1) == 0 for value in whole], int))
        scales.append(np.array([(value & -value).bit_length() for value in whole]))
    scales = [(scale - scale.min()) / np.ptp(scale) for scale in scales if np.ptp(scale)]
    return list({scale.round(6).tobytes(): scale for scale in scales}.values())
