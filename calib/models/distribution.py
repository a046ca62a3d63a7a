"""Distributions over parameter values, for domain randomisation."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from calib.core.errors import InputError


class Distribution(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, parameters)"""


@dataclass(frozen=True)
class ClippedGaussian:
    names: list[str]
    mean: list[float]
    covariance: list[list[float]]  # singular where a parameter is held at its mean
    low: list[float]
    high: list[float]
    # For a parameter with allowed values, which it takes instead: [value, weight] pairs.
    weights: dict[str, list[list[float]]] = field(default_factory=dict)

    def check(self) -> None:
        """For one that was read from a file."""
        size, covariance = len(self.names), np.array(self.covariance, float)
        if not size:
            return
        numbers = np.vstack([covariance, self.mean, self.low, self.high]).astype(float)
        if numbers.shape != (size + 3, size) or not np.isfinite(numbers).all():
            raise InputError(f"{size} parameters need finite values and a square covariance")
        if covariance.diagonal().min() < 0 or np.linalg.eigvalsh(self.correlation).min() < -1e-4:
            raise InputError("the covariance is not positive semi-definite")

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def correlation(self) -> np.ndarray:
        return _correlation(np.array(self.covariance))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        drawn = (self.mean + gaussian_shifts(np.array(self.covariance), rng, count)).clip(
            self.low, self.high
        )
        for name, pairs in self.weights.items():
            values, weights = np.transpose(pairs)
            drawn[:, self.names.index(name)] = rng.choice(values, count, p=weights / weights.sum())
        return drawn

    def draw_named(self, rng: np.random.Generator) -> dict[str, float]:
        return dict(zip(self.names, self.draw(rng, 1)[0].tolist(), strict=True))

    def to_ranges(self) -> dict[str, Any]:
        """Plain values for other simulators. `low` to `high` holds 95% of the draws."""
        if not self.names:
            return {"parameters": {}, "correlation": []}
        low, high = (self.mean + np.outer([-1.96, 1.96], self.std)).clip(self.low, self.high)
        rows = np.column_stack([self.mean, self.std, low, high]).tolist()
        return {
            "parameters": {
                name: dict(zip(("mean", "std", "low", "high"), row, strict=True))
                for name, row in zip(self.names, rows, strict=True)
            },
            "correlation": self.correlation.tolist(),
            **({"weights": self.weights} if self.weights else {}),
        }


def gaussian_shifts(covariance: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, parameters), drawn at unit scale: the deviations can differ by many orders."""
    origin, correlation = np.zeros(len(covariance)), _correlation(covariance)
    unit = rng.multivariate_normal(origin, correlation, count, "ignore", method="eigh")
    return np.sqrt(np.diag(covariance)) * unit


def _correlation(covariance: np.ndarray) -> np.ndarray:
    std = np.sqrt(np.diag(covariance))
    std = np.where(std > 0, std, 1)
    correlation = covariance / np.outer(std, std)
    np.fill_diagonal(correlation, 1)
    return correlation
