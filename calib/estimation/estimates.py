"""A parameter's fitted value, with its interval and its status."""

from dataclasses import dataclass
from typing import Literal

from calib.models.parameters import Parameter

type Status = Literal["identified", "weak", "confounded", "no_effect", "at_bound"]
_WEAK = 0.1  # half the interval's width, as a share of the parameter's size
_AT_BOUND = 1e-4  # of a parameter's scale: closer than any solver's tolerance
_REVEALING_DATA = {
    "friction": "motion in which the contacts slip",
    "gain": "larger commands that change often",
    "gravity": "free flight or free swings",
    "mass": "strong accelerations, and slow motion against gravity",
    "com": "slow motion through a wide range of poses",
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
        if min(value - parameter.low, parameter.high - value) < _AT_BOUND * parameter.scale:
            note = "It ended at an end of its search range. If it can lie beyond, widen --bounds."
            return cls(value, *ends, "at_bound", "" if value == parameter.physical[0] else note)
        if (high - low) / 2 > _WEAK * max(abs(value), parameter.scale):
            return cls(
                value, *ends, "weak", f"The data say little about it. {advice_for(parameter)}"
            )
        return cls(value, *ends, "identified")

    @classmethod
    def without_effect(cls, parameter: Parameter, value: float) -> Estimate:
        note = f"It has no effect on these data. {advice_for(parameter)}"
        return cls(value, None, None, "no_effect", note)


def advice_for(parameter: Parameter) -> str:
    return f"Record {_REVEALING_DATA.get(parameter.kind, 'more, and more varied, episodes')}."
