"""A parameter's fitted value, with its interval and its status."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from calib.models.parameters import Parameter

type Status = Literal["identified", "effective", "weak", "confounded", "no_effect", "at_bound"]
_WEAK = 0.1  # half the interval's width, as a share of the value: what `identified` promises
_EFFECTIVE = "A gap remains, so this is the value that makes the model fit, and not a measurement."
_REVEALING_DATA = {
    "friction": "motion in which the contacts slip",
    "gain": "larger commands that change often",
    "gravity": "free flight or free swings",
    "mass": "strong accelerations, and slow motion against gravity",
    "com": "slow motion through a wide range of poses",
    "pos": "slow motion through a wide range of poses",
    "inertia": "fast changes of speed",
    "armature": "fast changes of speed",
    "damping": "motion at both low and high speeds",
    "frictionloss": "slow motion in both directions",
    "stiffness": "a wide range of joint angles",
    "offset": "slow motion through a wide range of poses",
    "kp": "steps in the target",
    "kd": "fast motion",
    "delay": "commands that change abruptly",
}


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # a 95% interval, where there is one
    high: float | None
    status: Status
    note: str = ""  # unless it is identified: what that means, and what to do

    @classmethod
    def within(cls, parameter: Parameter, value: float, low: float, high: float) -> Estimate:
        """An estimate whose status follows from its interval and the search range."""
        ends = max(low, parameter.low), min(high, parameter.high)
        if parameter.is_at_bound(value):
            if math.isclose(value, parameter.physical[0], abs_tol=parameter.resolution):
                return cls(value, *ends, "at_bound")
            note = "It ended at an end of its search range. If it can lie beyond, widen --bounds."
            return cls(value, None, None, "at_bound", note)
        if (high - low) / 2 <= _WEAK * abs(value):
            return cls(value, *ends, "identified")
        if (high - low) / 2 <= _WEAK * parameter.scale:
            return cls(value, *ends, "weak", "It is too small to measure to within 10%.")
        return cls(value, *ends, "weak", f"The data say little about it. {advice_for(parameter)}")

    @property
    def is_held_back(self) -> bool:
        """By an end of its search range, and not by what is physical."""
        return self.status == "at_bound" and self.low is None

    def as_effective(self) -> Estimate:
        """For a model that leaves more than noise, whose values make up for what it lacks."""
        if self.status not in ("identified", "weak") or self.high is None:
            return self
        assumption = self.note if self.status == "identified" else ""
        return replace(self, status="effective", note=f"{_EFFECTIVE} {assumption}".strip())

    @classmethod
    def without_effect(cls, parameter: Parameter, value: float) -> Estimate:
        note = f"It has no effect on these data. {advice_for(parameter)}"
        return cls(value, None, None, "no_effect", note)


def advice_for(parameter: Parameter) -> str:
    return f"Record {_REVEALING_DATA.get(parameter.kind, 'more, and more varied, episodes')}."
