"""Named parameters, and finding them by the names that users type."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from calib.core.errors import InputError

_WIDENING = 4.0  # of a range's end; a few such steps reach any plausible value
_WITH_AXES = ("com", "inertia")  # their names end in :x, :y or :z


class Target(NamedTuple):
    """Entries of a MuJoCo model's field, which become `base` + the value times `per_unit`."""

    field: str
    entries: np.ndarray  # positions in the flattened field
    per_unit: np.ndarray
    base: np.ndarray | float = 0.0
    per_kg_of: int | None = None  # a body, by whose mass the result is multiplied
    adds: bool = False  # to what the entries hold, instead of replacing it
    reciprocal: bool = False  # `per_unit` is divided by the value


@dataclass(frozen=True)
class Parameter:
    name: str
    nominal: float  # the simulator's own value
    low: float  # the search range
    high: float
    targets: tuple[Target, ...] = ()
    physical: tuple[float, float] = (0.0, math.inf)  # no value may lie outside this
    allowed: tuple[float, ...] = ()  # if any are given, the only values that it takes
    acts_at_reset: bool = False  # it shapes how an episode begins, and no step
    size: float = 0.0  # its scale, where the nominal value is no guide
    prior: float = math.inf  # the deviation of a Gaussian prior around the nominal value, in scales
    keeps_range: bool = False  # a fit may not widen it: a user gave it, or nothing beyond is real
    least_step: float = 0.0  # the simulator ignores a smaller change
    can_be_off: bool = False  # 0 is valid too, although the values between it and `low` are not
    tied: tuple[str, ...] = ()  # the parameters that this one stands for, if there are several

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def element(self) -> str:
        """The body, joint or actuator that it belongs to."""
        name = self.name.partition(":")[2]
        return name[:-2] if self.kind in _WITH_AXES else name

    @property
    def members(self) -> tuple[str, ...]:
        return self.tied or (self.name,)

    @property
    def scale(self) -> float:
        """A typical magnitude, against which steps and uncertainties are judged."""
        return self.size or abs(self.nominal) or (self.high - self.low) / 10

    @property
    def resolution(self) -> float:
        """Values closer than this are the same to any solver."""
        return 1e-4 * self.scale

    @property
    def may_switch_off(self) -> bool:
        """Whether 0 is valid, and within any range that the user gave."""
        return self.can_be_off and not (self.keeps_range and self.low > 0)

    def is_at_bound(self, value: float) -> bool:
        return min(value - self.low, self.high - value) < self.resolution

    def widened(self, value: float) -> Parameter:
        """With the end of its range at which the value lies moved out, where that is allowed."""
        if self.keeps_range or self.can_be_off or not self.is_at_bound(value):
            return self
        # An end at zero stays: beyond it a force would change its sign.
        if value - self.low < self.resolution:
            low = self.low / _WIDENING if self.low > 0 else self.low * _WIDENING
            return replace(self, low=max(low, self.physical[0]))
        high = self.high * _WIDENING if self.high > 0 else self.high / _WIDENING
        return replace(self, high=min(high, self.physical[1]))

    def check(self, value: float) -> None:
        least, most = self.physical
        if not least <= value <= most:
            wanted = f"{least:g} or more" if most == math.inf else f"{least:g} to {most:g}"
            raise InputError(f"{self.name}={value:g} is not physical. Use {wanted}.")


type Finder = Callable[[Iterable[str]], list[Parameter]]


def select(
    known: Sequence[Parameter], patterns: Iterable[str], strict: bool = True
) -> list[Parameter]:
    """The parameters that `patterns` name, in order and without repeats. `*` is a wildcard."""
    found: dict[str, Parameter] = {}
    named = {parameter.name: parameter for parameter in known}
    for pattern in patterns:
        matches = (
            {pattern: named[pattern]}
            if pattern in named
            else {p.name: p for p in known if _matches(p, pattern.lower())}
        )
        if strict and not matches:
            raise _unknown_parameter(pattern, [parameter.name for parameter in known])
        found |= matches
    return list(found.values())


def _matches(parameter: Parameter, pattern: str) -> bool:
    """`com:arm` also names `com:arm:x`."""
    name = parameter.name.lower()
    names = [name, name[:-2]] if parameter.kind in _WITH_AXES else [name]
    return any(fnmatchcase(name, pattern) for name in names)


def _unknown_parameter(pattern: str, names: list[str]) -> InputError:
    if not names:
        return InputError(
            f"Unknown parameter {pattern!r}: this environment declares none. Declare them with "
            "calib.register_parameters."
        )
    kind = pattern.partition(":")[0]
    choices = [name for name in names if name.startswith(f"{kind}:")]
    if not choices:
        kinds = dict.fromkeys(name.partition(":")[0] + ":NAME" for name in names if ":" in name)
        choices = [name for name in names if ":" not in name] + list(kinds)
    return InputError(f"Unknown parameter {pattern!r}. Choose from: {', '.join(choices)}.")


def expand_values(find: Finder, values: Mapping[str, float]) -> dict[str, float]:
    """`values` under the parameters' own names, wildcards expanded, checked to be physical."""
    expanded = {}
    for pattern, value in values.items():
        for parameter in find([pattern]):
            parameter.check(value)
            expanded[parameter.name] = value
    return expanded
