"""The world of a MuJoCo model, whose state can be set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import mujoco
import numpy as np

from calib.simulators.batched import MujocoSimulator
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.model_parameters import find_parameters, read_value, write_model
from calib.simulators.models import export_xml, load_model, parse_model, stock_model
from calib.simulators.parameters import Parameter
from calib.simulators.tasks import MujocoTask
from calib.simulators.world import World

if TYPE_CHECKING:
    import gymnasium


@dataclass(frozen=True)
class MujocoWorld(World):
    kind = "mujoco"

    task: MujocoTask

    @property
    def stock(self) -> mujoco.MjModel:
        return stock_model(self.task, self.engine)

    @cached_property
    def _held(self) -> list[Parameter]:
        return self.find(self.fixed)

    def find(self, patterns: Iterable[str], strict: bool = True) -> list[Parameter]:
        return find_parameters(self.stock, patterns, strict)

    def freeing(self, name: str) -> Self:
        """This world with one more free parameter, the last, which starts where it now stands."""
        (parameter,), model = self.find([name]), self.model()
        self.write(model, np.array(self.start))
        value = max(self.fixed.get(name, read_value(model, parameter)), parameter.low)
        fixed = {other: held for other, held in self.fixed.items() if other != name}
        return replace(self, free=(*self.free, parameter), start=(*self.start, value), fixed=fixed)

    def without(self, name: str) -> Self:
        kept = [index for index, other in enumerate(self.names) if other != name]
        return replace(self, free=tuple(self.free[i] for i in kept)).at(self.start[i] for i in kept)

    def moved_to(self, other: MujocoWorld) -> Self:
        """The same parameters and values, on the other's version of the model and its engine."""
        pairs = zip(self.free, other.find(self.names), strict=True)
        free = tuple(replace(new, low=old.low, high=old.high) for old, new in pairs)
        return replace(self, task=other.task, engine=other.engine, free=free)

    def model(self) -> mujoco.MjModel:
        """A fresh model, with the fixed values."""
        if self.model_xml is None:
            return load_model(self.task, self.engine, self.fixed, "delay" in self.names)
        return parse_model(self.task, self.model_xml)

    def write(self, model: mujoco.MjModel, values: np.ndarray) -> None:
        """Set the free parameters of `model`."""
        write_model(model, [*self.free, *self._held], [*values, *self.fixed.values()])

    def _simulator(self, size: int, forces: bool) -> MujocoSimulator:
        # A fixed value is written again after each free one that could overwrite it.
        held = self._held if self.free and self.fixed else []
        fixed = [(parameter, self.fixed[parameter.name]) for parameter in held]
        model = self.model()
        if self.free:
            self.write(model, np.array(self.start))
        return MujocoSimulator(self.task, model, size, self.free, fixed, self.threads, forces)

    def environment(self, distribution: ClippedGaussian | None, **kwargs: Any) -> gymnasium.Env:
        from calib.simulators.environment import make_gymnasium_env

        return make_gymnasium_env(self, distribution, **kwargs)

    def export(self, values: Mapping[str, float]) -> str:
        return export_xml(self.task, self.engine, values)
