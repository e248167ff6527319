"""Predicts untried variants from tried ones, with a Gaussian process.

Two variants are alike where their values are. On each axis that can mean being equal, being near in order, or being
divisible by the same powers of two, which is what hardware cares about. The search learns how much each counts.

It is written out in NumPy because a worker's host need have nothing else, and because general libraries either take
these axes for continuous ones, or take far longer to fit than a kernel takes to time.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kernwatch.reports.models import Value
from kernwatch.workers.pipeline.tuning.space import Places

Floats = NDArray[np.float64]

_FITTED_ON = 200  # points; a step of the fit takes cubic time in this
_LEARNING_RATE = 0.2
_PRIOR_SPREAD = 1.5  # of the weights' logarithms


def _distances(values: Sequence[Value]) -> list[Floats]:
    """For each way in which an axis's values can differ, a matrix of their distances from 0 to 1."""
    tables = [1 - np.eye(len(values))]
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) == len(values) > 2:
        scales: list[Sequence[float]] = [list(np.argsort(np.argsort(numbers)))]
        whole = [value for value in numbers if isinstance(value, int) and value > 0]
        if len(whole) == len(values):
            scales.append([(value & -value).bit_length() for value in whole])
            scales.append([value.bit_count() == 1 for value in whole])
        for scale in (np.array(one, float) for one in scales):
            if np.ptp(scale):
                tables.append(np.abs(scale[:, None] - scale) / np.ptp(scale))
    return tables


class Surrogate:
    def __init__(self, axes: Sequence[Sequence[Value]]) -> None:
        self._tables = [(axis, table) for axis, values in enumerate(axes) if values[1:] for table in _distances(values)]
        self._sizes = list(map(len, axes))
        # The logarithms of each table's weight, then of the signal's and the noise's variances.
        self._prior = np.log([*[1.5 / max(len(self._tables), 1)] * len(self._tables), 1, 0.01])
        self._logs = self._prior.copy()
        self._gradient_size = np.ones_like(self._logs)

    def fit(self, choices: Places, scores: Floats, steps: int) -> None:
        """Gradient ascent on the marginal likelihood, continuing from the last fit.

        `scores` are standardised, best first.
        """
        kept = np.unique(np.linspace(0, len(scores) - 1, _FITTED_ON).astype(int))
        choices, scores = choices[kept], scores[kept]
        distances = np.array(
            [table[np.ix_(choices[:, axis], choices[:, axis])].ravel() for axis, table in self._tables]
        )
        for _ in range(steps):
            weights, (signal, noise) = np.exp(self._logs[:-2]), np.exp(self._logs[-2:])
            alike = signal * np.exp(-weights @ distances).reshape(len(scores), -1)
            inverse = np.linalg.inv(alike + (noise + 1e-4) * np.eye(len(scores)))
            misfit = np.outer(inverse @ scores, inverse @ scores) - inverse
            pull = (misfit * alike).ravel()
            gradient = np.array([*(-weights * (distances @ pull)), pull.sum(), noise * np.trace(misfit)]) / 2
            gradient -= (self._logs - self._prior) / _PRIOR_SPREAD**2
            self._gradient_size = 0.8 * self._gradient_size + 0.2 * gradient**2
            self._logs += _LEARNING_RATE * gradient / np.sqrt(self._gradient_size + 1e-2)

    def alike(self, some: Places, others: Places) -> NDArray[np.float32]:
        """The covariance of each of `some` with each of `others`, as one matrix product."""
        starts = np.cumsum([0, *self._sizes])
        apart = np.zeros((len(some), starts[-1]), np.float32)
        for (axis, table), weight in zip(self._tables, np.exp(self._logs[:-2]), strict=True):
            apart[:, starts[axis] : starts[axis + 1]] += weight * table[some[:, axis]]
        chosen = np.zeros((len(others), starts[-1]), np.float32)
        np.put_along_axis(chosen, others + starts[:-1], 1, axis=1)
        covariance: NDArray[np.float32] = np.exp(np.float32(self._logs[-2]) - apart @ chosen.T)
        return covariance

    def predict(self, choices: Places, scores: Floats, untried: Places) -> "Forecast":
        covariance = self.alike(choices, choices) + (np.exp(self._logs[-1]) + 1e-3) * np.eye(len(scores))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        explained = whitening @ self.alike(choices, untried)
        return Forecast(self, untried, (whitening @ scores.astype(np.float32)) @ explained, explained)

    @property
    def signal(self) -> float:
        return float(np.exp(self._logs[-2]))


class Forecast:
    """The posterior mean and standard deviation of each untried variant's score."""

    def __init__(self, model: Surrogate, untried: Places, mean: NDArray[np.float32], explained: NDArray[np.float32]):
        self._model, self._untried, self._explained = model, untried, [explained]
        self.mean = mean
        self._variance = model.signal - np.einsum("ij,ij->j", explained, explained)

    @property
    def spread(self) -> NDArray[np.float32]:
        spread: NDArray[np.float32] = np.sqrt(np.maximum(self._variance, 1e-6))
        return spread

    def assume_tried(self, index: int) -> None:
        """Lowers the variance of similar variants as if this one had been tried, so that the rest of a batch looks
        elsewhere.
        """
        covariance = self._model.alike(self._untried[index : index + 1], self._untried)
        for part in self._explained:
            covariance -= part[:, index] @ part
        self._explained.append(covariance / self.spread[index])
        self._variance -= self._explained[-1][0] ** 2
