"""Chooses which of one variant's configurations to try next, by Bayesian optimisation.

A Gaussian process learns their speed. It likens two values of a knob by being equal, by being
near, and by their factors of two. How much each of those counts is fitted to the times so far.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from gpubench.jobs.problem import VariantRows
from gpubench.model import Value

_RANDOM_START = 8
# The cost of a choice grows with the cube of the first, and with the second.
_MOST_LEARNT, _MOST_CANDIDATES = 400, 1500
_LEADERS = 8
_REFIT_GROWTH = 1.3
# What a fit starts from and is drawn to: the weights of a difference and of a distance, and noise.
_PRIOR = (0.05, 0.2, 0.02)
_JITTER = 1e-4


class Strategy:
    """Rows are counted from the family's first."""

    def __init__(self, family: VariantRows, rng: np.random.Generator) -> None:
        self._size, self._rng = len(family.points), rng
        knobs = {name: values for name, values in family.knobs.items() if len(values) > 1}
        self._indexes = np.array([family.indexes(name) for name in knobs], np.int32)
        self._scales = [(at, it) for at, own in enumerate(knobs.values()) for it in _scales(own)]
        self._prior = np.log(np.repeat(_PRIOR, [len(knobs), len(self._scales), 1]))
        self._fit, self._fitted_at = self._prior, 0
        self._threads = ThreadpoolController()

    def choose(
        self, count: int, times_us: Mapping[int, float], pending: Collection[int]
    ) -> list[int]:
        """A row that failed has an infinite time. Those `pending` will have a time soon."""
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
            offer = np.append(np.array([*pending], int), self._candidates(ranked[:_LEADERS], free))
            return self._most_promising(count, rows, speeds, offer, len(pending))

    def _candidates(self, leaders: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Half at random, and half of those that differ from a leader in the fewest knobs."""
        changes = [
            (self._indexes != self._indexes[:, [row]]).sum(axis=0, dtype=np.int8) for row in leaders
        ]
        nearest = np.argsort(np.min(changes, axis=0)[free], kind="stable")
        return np.union1d(free[: _MOST_CANDIDATES // 2], free[nearest[: _MOST_CANDIDATES // 2]])

    def _most_promising(
        self, count: int, rows: np.ndarray, speeds: np.ndarray, offer: np.ndarray, pending: int
    ) -> list[int]:
        """By expected improvement. Each choice is taken as known, so that the next goes elsewhere.

        The offer starts with the pending rows.
        """
        noise = np.exp(self._fit[-1]) + _JITTER
        root = np.linalg.cholesky(self._likeness(rows, rows) + noise * np.eye(len(rows)))
        known = solve_triangular(root, self._likeness(rows, offer), lower=True)
        whitened = solve_triangular(root, speeds, lower=True)
        gain, variance = whitened @ known - speeds.max(), 1 - (known**2).sum(axis=0)
        learnt = np.zeros((min(pending + count, len(offer)), len(offer)))
        taken: list[int] = []
        for turn in range(len(learnt)):
            spread = np.sqrt(np.maximum(variance * np.mean(whitened**2), 1e-9))
            z = gain / spread
            promise = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
            promise[taken] = -np.inf
            taken.append(at := turn if turn < pending else int(promise.argmax()))
            shared = self._likeness(offer[[at]], offer)[0]
            shared -= known[:, at] @ known + learnt[:, at] @ learnt
            learnt[turn] = shared / np.sqrt(max(variance[at], 0) + noise)
            variance -= learnt[turn] ** 2
        return offer[taken[pending:]].tolist()

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """Where the rows lie on each scale."""
        places = [scale[self._indexes[knob, rows]] for knob, scale in self._scales]
        return np.reshape(places, (len(places), len(rows)))

    def _likeness(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        differences, distances = np.split(np.exp(self._fit[:-1]), [len(self._indexes)])
        apart = cdist(*(self._places(it).T * distances for it in (left, right)), "cityblock")
        for weight, indexes in zip(differences, self._indexes, strict=True):
            apart += weight * (indexes[left, None] != indexes[right])
        return np.exp(-apart)

    def _refit(self, rows: np.ndarray, speeds: np.ndarray) -> None:
        """Takes the weights that make the speeds most likely, given the prior."""
        gaps = [it[:, None] != it for it in self._indexes[:, rows]]
        gaps += [abs(it[:, None] - it) for it in self._places(rows)]
        flat, eye = np.reshape(gaps, (len(gaps), -1)).astype(float), np.eye(len(rows))

        def cost(fit: np.ndarray) -> tuple[float, np.ndarray]:
            weights, off = np.exp(fit), fit - self._prior
            likeness = np.exp(-weights[:-1] @ flat).reshape(eye.shape)
            root = cho_factor(likeness + (weights[-1] + _JITTER) * eye)
            inverse = cho_solve(root, eye)
            solved = inverse @ speeds
            scale = max(speeds @ solved / len(rows), _JITTER)
            slope = (inverse - np.outer(solved, solved) / scale) / 2
            slopes = np.append(-flat @ (slope * likeness).ravel(), np.trace(slope))
            misfit = len(rows) / 2 * np.log(scale) + np.log(np.diag(root[0])).sum()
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
