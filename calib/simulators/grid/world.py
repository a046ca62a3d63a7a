"""The world of a MiniGrid level generator."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium

from calib.simulators.distribution import ClippedGaussian
from calib.simulators.grid.batched import GridSimulator
from calib.simulators.grid.tasks import GridTask
from calib.simulators.parameters import Parameter, select
from calib.simulators.world import World
from calib.simulators.wrappers import WithParameters


@dataclass(frozen=True)
class GridWorld(World):
    kind = "minigrid"

    task: GridTask

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        return select(self.task.parameters, patterns)

    def _simulator(self, size: int, forces: bool) -> GridSimulator:
        return GridSimulator(self.task, size, self.names, self.values)

    def environment(self, distribution: ClippedGaussian | None, **kwargs: Any) -> gymnasium.Env:
        """It observes the image alone, as the vector environment does."""
        from minigrid.wrappers import ImgObsWrapper  # slow to import

        from calib.simulators.grid import environments

        spec = gymnasium.spec(self.task.id)
        if not self.task.has_obstacles:
            spec = replace(spec, entry_point=f"{environments.__name__}:SlipperyFourRooms")
        env = ImgObsWrapper(gymnasium.make(spec, **kwargs))
        return WithParameters(env, _set_attributes, self.fixed, distribution)


def _set_attributes(env: gymnasium.Env, values: dict[str, float]) -> None:
    vars(env).update(values)
