"""Everything that defines a simulator, in one value that backends pass around."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from calib.core.errors import InputError
from calib.models.parameters import Parameter, expand_values
from calib.models.task import Task, Transform


class ActionRandomisation(NamedTuple):
    """How wrong a grounding may still be. An agent would learn to exploit exactly that."""

    share: float = 0.0  # of the correction
    size: float = 0.0  # of any further error in an action, as a share of the action limit


@dataclass(frozen=True)
class Model:
    """A task on an engine, with some parameters free and some fixed at chosen values."""

    kind: ClassVar[str]
    most_simulations: ClassVar[int] = 65_536  # that are worth running side by side

    task: Task
    engine: str = "current"
    free: tuple[Parameter, ...] = ()
    point: tuple[float, ...] = ()  # a value for each free parameter
    fixed: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)  # the user's own, by name
    threads: int = 0  # 0 means every core
    model_xml: str | None = None  # stands in for a stock MuJoCo model, whose layout it must have
    transformer: Transform | None = None  # grounds the agent's actions
    action_randomisation: ActionRandomisation | None = None  # of the transformer

    @classmethod
    def build(
        cls,
        task: Task,
        engine: str = "current",
        params: Sequence[str] = (),
        init: Mapping[str, float] | None = None,
        fix: Mapping[str, float] | None = None,
        bounds: Mapping[str, Sequence[float]] | None = None,
        threads: int = 0,
        model_xml: str | None = None,
    ) -> Self:
        """Resolve users' parameter names. A fixed parameter is not free."""
        model = cls(task, engine, threads=threads, model_xml=model_xml)
        fixed, starts = (expand_values(model.find, values or {}) for values in (fix, init))
        ranges = {
            p.name: (p, ends)
            for pattern, ends in (bounds or {}).items()
            for p in model.find([pattern])
        }
        for parameter, ends in ranges.values():
            for end in ends:
                parameter.check(end)
        model = replace(model, ranges={name: ends for name, (_, ends) in ranges.items()})
        free = {p.name: model._bounded(p) for p in model.find(params) if p.name not in fixed}
        for name, value in starts.items():
            if name not in free and name not in fixed:
                raise InputError(
                    f"--init names {name}, which is not being fitted. "
                    "Add it to --params, or hold it at that value with --fix."
                )
            if name in free and not free[name].low <= value <= free[name].high:
                raise InputError(
                    f"--init {name}={value:g} is outside the search range {free[name].low:g} to "
                    f"{free[name].high:g}. Start inside it, or widen it with --bounds."
                )
        start = [starts.get(p.name, min(max(p.nominal, p.low), p.high)) for p in free.values()]
        return replace(model, free=tuple(free.values()), point=tuple(start), fixed=fixed)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.free]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([p.low for p in self.free]), np.array([p.high for p in self.free])

    @property
    def scales(self) -> np.ndarray:
        return np.array([parameter.scale for parameter in self.free])

    @property
    def prior_precisions(self) -> np.ndarray:
        """In units of the scales. Zero where a parameter has no prior."""
        return np.array([parameter.prior**-2 for parameter in self.free])

    def _bounded(self, parameter: Parameter) -> Parameter:
        """The parameter, in the user's search range if there is one."""
        if parameter.name not in self.ranges:
            return parameter
        low, high = self.ranges[parameter.name]
        return replace(parameter, low=low, high=high, keeps_range=True)

    def within_ranges(self) -> Self:
        model = replace(self, free=tuple(map(self._bounded, self.free)))
        return model.at(np.clip(self.point, *model.bounds))

    def widened(self) -> Self:
        """This model, with wider ranges for the values that lie at an end of a default one."""
        pairs = zip(self.free, self.point, strict=True)
        return replace(self, free=tuple(parameter.widened(value) for parameter, value in pairs))

    def restricted(self, allowed: Mapping[str, Sequence[float]]) -> Self:
        """This model, with some free parameters taking only the given values."""
        free = {parameter.name: parameter for parameter in self.free}
        for pattern, values in allowed.items():
            for parameter in self.find([pattern]):
                if parameter.name not in free:
                    raise InputError(
                        f"--allowed names {parameter.name}, which is not being fitted."
                    )
                low, high = min(values), max(values)
                parameter.check(low)
                parameter.check(high)
                free[parameter.name] = replace(parameter, low=low, high=high, allowed=tuple(values))
        model = replace(self, free=tuple(free.values()))
        return model.at(np.clip(self.point, *model.bounds))

    def tied(self, patterns: Iterable[str]) -> Self:
        """This model, with the free parameters that each pattern names made into one."""
        free, starts = list(self.free), dict(zip(self.names, self.point, strict=True))
        for pattern in patterns:
            names = {parameter.name for parameter in self.find([pattern])}
            group = [parameter for parameter in free if parameter.name in names]
            if len(group) < len(names - set(self.fixed)) or len({p.kind for p in group}) != 1:
                raise InputError(
                    f"--tie {pattern} must name free parameters of one kind, none tied already."
                )
            if any(parameter.allowed for parameter in group):
                raise InputError(f"--tie {pattern} cannot join parameters that --allowed names.")
            targets = tuple(target for parameter in group for target in parameter.targets)
            members = tuple(parameter.name for parameter in group)
            one = replace(group[0], name=pattern, targets=targets, tied=members)
            if stated := [self.ranges[name] for name in members if name in self.ranges]:
                low, high = max(ends[0] for ends in stated), min(ends[1] for ends in stated)
                if low >= high:
                    raise InputError(f"--tie {pattern} joins ranges of --bounds that do not meet.")
                one = replace(one, low=low, high=high, keeps_range=True)
            free = [one if p is group[0] else p for p in free if p.name not in members[1:]]
            starts[pattern] = min(max(starts[members[0]], one.low), one.high)
        return replace(self, free=tuple(free)).at(starts[parameter.name] for parameter in free)

    def require_free(self) -> None:
        if not self.free:
            raise InputError(
                "Nothing is left to fit. Name a parameter in --params that is not in --fix."
            )

    def at(self, values: Iterable[float]) -> Self:
        """This model at these values of the free parameters."""
        return replace(self, point=tuple(map(float, values)))

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        """The parameters that `patterns` name."""
        raise NotImplementedError

    @property
    def values(self) -> dict[str, float]:
        """Every free and fixed value, by name."""
        pairs = zip(self.free, self.point, strict=True)
        return {name: value for p, value in pairs for name in p.members} | dict(self.fixed)

    @property
    def nominal(self) -> Self:
        """The simulator that a user had before a fit which began here."""
        pairs = zip(self.free, self.point, strict=True)
        values = (
            p.nominal if p.can_be_off and p.nominal < value == p.low else value
            for p, value in pairs
        )
        return replace(self.at(values), engine="current", transformer=None)

    def export(self) -> str | None:
        """model.xml at the present values, if this simulator has one."""
        return None
