"""Everything that defines a simulator, in one value that backends pass around."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import mujoco
import numpy as np

from calib.errors import InputError
from calib.simulators.batched import MujocoSimulator
from calib.simulators.models import load_model, parse_model
from calib.simulators.parameters import Parameter, expand_values, find_parameters, write_model
from calib.simulators.tasks import Task


@dataclass(frozen=True)
class World:
    """A task on an engine, with some parameters free and some fixed at chosen values."""

    task: Task
    engine: str = "current"
    free: tuple[Parameter, ...] = ()
    start: tuple[float, ...] = ()  # where the search for each free parameter begins
    fixed: Mapping[str, float] = field(default_factory=dict)
    threads: int = 0  # 0 means every core
    model_xml: str | None = None  # stands in for the stock model, whose layout it must have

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
    ) -> "World":
        """Resolve users' parameter names against the model. A fixed parameter is not free."""
        model = load_model(task, engine)
        fixed, starts = expand_values(model, fix or {}), expand_values(model, init or {})
        free = {p.name: p for p in find_parameters(model, params) if p.name not in fixed}
        ranges = {
            parameter.name: pair
            for pattern, pair in (bounds or {}).items()
            for parameter in find_parameters(model, [pattern])
        }
        for name, (low, high) in ranges.items():
            expand_values(model, {name: low})  # refuses a range that is not physical
            if name in free:
                free[name] = replace(free[name], low=low, high=high)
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
        return cls(task, engine, tuple(free.values()), tuple(start), fixed, threads, model_xml)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.free]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([p.low for p in self.free]), np.array([p.high for p in self.free])

    @property
    def scales(self) -> np.ndarray:
        return np.array([parameter.scale for parameter in self.free])

    @cached_property
    def _held(self) -> list[Parameter]:
        return find_parameters(load_model(self.task, self.engine), self.fixed)

    def model(self) -> mujoco.MjModel:
        """A fresh model, with the fixed values."""
        if self.model_xml is None:
            return load_model(self.task, self.engine, self.fixed)
        return parse_model(self.task, self.model_xml)

    def write(self, model: mujoco.MjModel, values: np.ndarray) -> None:
        """Set the free parameters of `model`."""
        write_model(model, [*self.free, *self._held], [*values, *self.fixed.values()])

    def simulator(self, size: int, forces: bool = True) -> MujocoSimulator:
        """`size` simulations, at the start values. See MujocoSimulator for `forces`."""
        # A fixed value is written again after each free one that could overwrite it.
        fixed = list(zip(self._held, self.fixed.values(), strict=True)) if self.free else []
        simulator = MujocoSimulator(
            self.task, self.model(), size, self.free, fixed, self.threads, forces
        )
        simulator.set_parameters(np.tile(self.start, (size, 1)))
        return simulator
