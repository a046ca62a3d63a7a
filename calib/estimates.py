"""What every backend returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from calib.figures import Figure
from calib.policies.transformer import ActionTransformer
from calib.simulators.parameters import Parameter
from calib.validation import Assessment

Status = Literal["identified", "weak", "confounded", "no_effect", "at_bound"]
_WEAK = 0.1  # half the interval's width, as a share of the parameter's size


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # a 95% interval, where there is one
    high: float | None
    status: Status

    @classmethod
    def within(cls, parameter: Parameter, value: float, low: float, high: float) -> "Estimate":
        """An estimate whose status follows from its interval and the search range."""
        status: Status = "identified"
        if min(value - parameter.low, parameter.high - value) < 1e-4 * parameter.scale:
            status = "at_bound"
        elif (high - low) / 2 > _WEAK * max(abs(value), parameter.scale):
            status = "weak"
        return cls(value, max(low, parameter.low), min(high, parameter.high), status)


@dataclass(frozen=True)
class Fit:
    parameters: dict[str, Estimate]
    covariance: np.ndarray  # in the order of `parameters`
    assessment: Assessment
    details: dict[str, Any]  # the backend's own, as plain JSON values
    weights: dict[str, list[list[float]]] = field(default_factory=dict)  # of allowed values
    transformer: ActionTransformer | None = None
    figures: list[Figure] = field(default_factory=list)
