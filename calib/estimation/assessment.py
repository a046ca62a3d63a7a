"""The verdict on a fit. Evaluators measure, and only this module judges."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

from calib.datasets.log import Log
from calib.models.model import Model

type Verdict = Literal["good", "approximate", "poor"]
type Remainder = Literal["rounding", "uncertainty", "noise", "structure", "unknown"]

_CLEARLY_BETTER = 0.7  # calibrated error over nominal error; any free parameter gains less
_MOST_UNEXPLAINED = 0.5  # of the motion; past this, a model is nearer to a guess than to the truth


@dataclass(frozen=True)
class Validation:
    """Errors on the test data."""

    nominal_error: float  # today's engine at the starting values
    calibrated_error: float
    transitions: int
    unit: str = ""


@dataclass(frozen=True)
class Evidence:
    validation: Validation
    remainder: Remainder  # what the calibrated model leaves; unknown if the measure cannot tell
    unexplained: float  # the share of the motion that it misses, beyond any noise
    floor: float = 0.0  # the error that a perfect model would have
    caveat: str = ""  # a sentence on how it was measured, if that limits it
    smoothed: Log | None = None  # the steps with their estimated states, where there are any


class Evaluator(Protocol):
    def measure(self, nominal: Model, calibrated: Model, log: Log) -> Evidence: ...


def judge(evidence: Evidence, advice: str, objection: str = "") -> tuple[Verdict, str]:
    """The verdict and its reason. `advice` says what to try if the fit is not good.

    An `objection` says why the values cannot be right, however well they replay.
    """
    remainder = "structure" if objection else evidence.remainder
    advice = objection or advice
    errors = evidence.validation.nominal_error, evidence.validation.calibrated_error
    # Independent errors add in squares.
    before, after = (math.sqrt(max(error**2 - evidence.floor**2, 0)) for error in errors)
    verdict: Verdict = "poor"
    if remainder == "rounding":
        verdict, reason = "good", "The calibrated model replays the test data to within rounding."
    elif remainder == "uncertainty":
        verdict, reason = (
            "good",
            "All that remains on the test data is a slight error in the values.",
        )
    elif remainder == "noise":
        verdict, reason = "good", "What remains on the test data is consistent with noise."
    elif remainder == "unknown":
        reason = "The fit cannot be judged. Record more data."
    elif _CLEARLY_BETTER * after > before:
        reason = (
            "The fit is worse than the nominal model on the test data. If the logs disagree, as "
            f"under different conditions, fit them separately. {advice}"
        )
    elif evidence.unexplained > _MOST_UNEXPLAINED:
        reason = f"The model does not explain the data. {advice}"
    elif after < _CLEARLY_BETTER * before:
        verdict = "approximate"
        reason = f"The calibrated model is clearly better, but a gap remains. {advice}"
    else:
        reason = f"The fit is hardly better than the nominal model, and a gap remains. {advice}"
    return verdict, f"{reason} {evidence.caveat}".strip()
