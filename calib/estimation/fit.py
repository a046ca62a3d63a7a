"""What every backend returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calib.core.figures import Figure
from calib.estimation.assessment import Evaluator
from calib.estimation.estimates import Estimate
from calib.estimation.problem import Problem
from calib.models.model import Model

RANDOMISATION_KEY = "doubt"  # of a grounding's details; format 1 fixes the name


@dataclass(frozen=True)
class Fit:
    model: Model  # calibrated: at the fitted values, and with any transformer
    parameters: dict[str, Estimate]  # of the model's free parameters, in their order
    covariance: np.ndarray
    details: dict[str, Any]  # the backend's own, as plain JSON values
    advice: str  # what to try if the verdict is not `good`
    evaluator: Evaluator | None = None  # where the problem's own cannot measure this fit
    weights: dict[str, list[list[float]]] = field(default_factory=dict)  # of allowed values
    figures: list[Figure] = field(default_factory=list)


type Backend = Callable[[Problem], Fit]


def bounds_advice(estimates: Mapping[str, Estimate], names: Iterable[str]) -> str:
    """If a range holds one of these parameters back, that is the likeliest cause of a gap."""
    held = [name for name in names if name in estimates and estimates[name].is_held_back]
    return (
        f"Widen --bounds for {', '.join(held)}, which the search range holds back." if held else ""
    )


def parameter_advice(tried_further: bool) -> str:
    if tried_further:
        return "No further parameter explains the rest; try --backend garat --params auto."
    return "Check the environment, or let the replay backend choose, with --params auto."
