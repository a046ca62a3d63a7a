"""The lowest and the highest value of each action."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# As files and options hold bounds: plus or minus one number, or a row of lows and a row of highs.
type Limit = float | Sequence[Sequence[float]]


@dataclass(frozen=True)
class ActionBounds:
    """Where all actions share their bounds, these hold one entry, which broadcasts."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, limit: Limit | np.ndarray) -> Self:
        ends = np.asarray(limit, float)
        if ends.size == 1:
            return cls((-ends.item(),), (ends.item(),))
        if ends.ndim != 2 or len(ends) != 2 or not (ends[0] <= ends[1]).all():
            raise ValueError("action bounds must be a number, or a row of lows and one of highs")
        low, high = (ends[:, :1] if (ends == ends[:, :1]).all() else ends).tolist()
        return cls(tuple(low), tuple(high))

    @classmethod
    def around_zero(cls, radius: np.ndarray) -> Self:
        return cls.of(np.array([-radius, radius]))

    def to_limit(self) -> Limit:
        is_one_number = len(self.low) == 1 and self.low[0] == -self.high[0]
        return self.high[0] if is_one_number else [list(self.low), list(self.high)]

    @property
    def centre(self) -> np.ndarray:
        return np.add(self.low, self.high) / 2

    @property
    def radius(self) -> np.ndarray:
        """Half of each range, against which noise and corrections are sized."""
        width = np.subtract(self.high, self.low)
        return np.where(width > 0, width / 2, 1.0)  # callers divide by it

    @property
    def proportions(self) -> np.ndarray:
        """Each range as a share of the widest."""
        return self.radius / self.radius.max()

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The actions for which -1 is the lowest and 1 the highest."""
        return self.clip((self.centre + self.radius * unit).astype(unit.dtype))

    def clip(self, actions: np.ndarray) -> np.ndarray:
        precision = np.result_type(actions, np.float32)
        return np.clip(actions, np.array(self.low, precision), np.array(self.high, precision))

    def within(self, other: ActionBounds) -> Self:
        """What is left of these bounds after clipping to the other's."""
        return self.of(other.clip(np.array([self.low, self.high])))

    def __str__(self) -> str:
        if isinstance(limit := self.to_limit(), float):
            return f"+-{limit:g}"
        return ", ".join(f"{a:g} to {b:g}" for a, b in zip(self.low, self.high, strict=True))


UNIT, UNLIMITED = ActionBounds.of(1.0), ActionBounds.of(np.inf)
