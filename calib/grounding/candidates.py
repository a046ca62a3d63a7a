"""Choosing among transformers by their errors on the validation data."""

from collections.abc import Callable, Iterable

import numpy as np

from calib.policies.transformer import ActionTransformer

type Measure = Callable[[ActionTransformer], float]

# The most error that a transformer may leave, as a share of the ungrounded one. The margin is a
# convention: the best of many candidates can gain a little by chance.
_MOST_REMAINING = 0.95
# The same for one that is no better in single steps. The closed-loop error has few, overlapping
# windows and magnifies contacts, so with no gap at all it can fall by a sixth.
_MOST_REMAINING_BY_CLOSED_LOOP = 0.8


class Candidates:
    """The first one leaves the actions alone. A black box has no closed-loop error."""

    def __init__(self, error: Measure, closed_loop_error: Measure | None = None) -> None:
        self._error, self._closed_loop_error = error, closed_loop_error
        self.transformers: list[ActionTransformer] = []
        self.errors: list[float] = []
        self.closed_loop_errors: list[float] = []
        self.add([ActionTransformer((), share=0.0)])

    def add(self, transformers: Iterable[ActionTransformer]) -> None:
        for transformer in transformers:
            self.transformers.append(transformer)
            self.errors.append(self._error(transformer))
            if self._closed_loop_error:
                self.closed_loop_errors.append(self._closed_loop_error(transformer))

    @property
    def remaining(self) -> list[float]:
        """The share of the ungrounded error that each leaves: both measures' geometric mean."""
        errors = np.array([each for each in (self.errors, self.closed_loop_errors) if each])
        logs = np.log(np.maximum(errors, np.finfo(float).tiny))
        return np.exp((logs - logs[:, :1]).mean(axis=0)).tolist()

    @property
    def chosen(self) -> int:
        remaining = np.array(self.remaining)
        steps_improve = np.array(self.errors) < _MOST_REMAINING * self.errors[0]
        helps = remaining < np.where(steps_improve, _MOST_REMAINING, _MOST_REMAINING_BY_CLOSED_LOOP)
        return int(np.argmin(np.where(helps, remaining, np.inf))) if helps.any() else 0
