"""The world of a MuJoCo model, whose state can be set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from calib.simulators.batched import MujocoSimulator
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.model_parameters import find_parameters, write_model
from calib.simulators.models import export_xml, load_model, parse_model
from calib.simulators.parameters import Parameter
from calib.simulators.tasks import MujocoTask
from calib.simulators.world import World

if TYPE_CHECKING:
    import gymnasium


@dataclass(frozen=True)
class MujocoWorld(World):
    kind = "mujoco"

    task: MujocoTask

    @cached_property
    def _stock(self) -> mujoco.MjModel:
        return load_model(self.task, self.engine)

    @cached_property
    def _held(self) -> list[Parameter]:
        return self.find(self.fixed)

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        return find_parameters(self._stock, patterns)

    def model(self) -> mujoco.MjModel:
        """A fresh model, with the fixed values."""
        if self.model_xml is None:
            return load_model(self.task, self.engine, self.fixed)
        return parse_model(self.task, self.model_xml)

    def write(self, model: mujoco.MjModel, values: np.ndarray) -> None:
        """Set the free parameters of `model`."""
        write_model(model, [*self.free, *self._held], [*values, *self.fixed.values()])

    def _simulator(self, size: int, forces: bool) -> MujocoSimulator:
        # A fixed value is written again after each free one that could overwrite it.
        held = self._held if self.free and self.fixed else []
        fixed = [(parameter, self.fixed[parameter.name]) for parameter in held]
        return MujocoSimulator(
            self.task, self.model(), size, self.free, fixed, self.threads, forces
        )

    def environment(self, distribution: ClippedGaussian | None, **kwargs: Any) -> "gymnasium.Env":
        from calib.simulators.environment import make_gymnasium_env

        return make_gymnasium_env(self, distribution, **kwargs)

    def export(self, values: Mapping[str, float]) -> str:
        return export_xml(self.task, self.engine, values)
