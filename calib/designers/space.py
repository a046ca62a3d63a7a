"""Designs: parameter values before they are squashed into their search ranges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

_LARGEST_START = 0.98  # of the half range; tanh is too flat beyond it to search from


@dataclass(frozen=True)
class DesignSpace:
    """value = middle + half range * tanh(design). Near a bound, designs act like logarithms."""

    names: list[str]
    low: np.ndarray
    high: np.ndarray
    allowed: Mapping[int, Sequence[float]] = field(default_factory=dict)  # by column

    def values(self, designs: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * (np.tanh(designs) + 1) / 2

    def draw(self, designs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values to simulate. One between two allowed values becomes either, keeping its mean."""
        values = self.values(designs)
        for column, allowed in self.allowed.items():
            places = np.interp(values[:, column], allowed, range(len(allowed)))
            values[:, column] = np.take(allowed, (places + rng.random(len(places))).astype(int))
        return values

    def named(self, design: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, self.values(design).tolist(), strict=True))

    def design(self, values: np.ndarray) -> np.ndarray:
        unit = 2 * (values - self.low) / (self.high - self.low) - 1
        return np.arctanh(unit.clip(-_LARGEST_START, _LARGEST_START))

    def derivatives(self, design: np.ndarray) -> np.ndarray:
        """d value / d design"""
        return (self.high - self.low) / 2 / np.cosh(design) ** 2
