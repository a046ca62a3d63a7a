"""The MiniGrid tasks, and their parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from calib.models.grid.levels import Levels, four_rooms, obstacle_levels
from calib.models.grid.views import GREY_SHAPE, SYMBOLIC_SHAPE
from calib.models.parameters import Parameter
from calib.models.task import PlainTask

LEFT, RIGHT, FORWARD = range(3)  # MiniGrid's further actions do nothing in these levels

_SLIP = Parameter("slip", 0.0, 0.0, 0.8, physical=(0, 1))
_LAYOUT = (
    Parameter("obstacles", 0.1, 0.0, 0.5, physical=(0, 0.6), acts_at_reset=True),
    Parameter("lava", 0.0, 0.0, 1.0, physical=(0, 1), acts_at_reset=True),
)


@dataclass(frozen=True, kw_only=True)
class GridTask(PlainTask):
    parameters: tuple[Parameter, ...]
    action_size: int = 1
    max_episode_steps: int = 100

    @property
    def has_obstacles(self) -> bool:
        return len(self.parameters) > 1

    def draw(self, rng: np.random.Generator, values: Mapping[str, np.ndarray]) -> Levels:
        """A level for each entry of the values."""
        if self.has_obstacles:
            return obstacle_levels(rng, values["obstacles"], values["lava"])
        return four_rooms(rng, len(values["slip"]))


OBSTACLES = GridTask(
    name="MiniGrid-Obstacles-v0",
    shape=SYMBOLIC_SHAPE,
    action_choices=3,
    parameters=(*_LAYOUT, _SLIP),
)
GREY_OBSTACLES = replace(OBSTACLES, name="MiniGrid-ObstaclesGrey-v0", shape=GREY_SHAPE)
FOUR_ROOMS = GridTask(
    name="MiniGrid-FourRooms-v0", shape=SYMBOLIC_SHAPE, action_choices=7, parameters=(_SLIP,)
)
GRID_TASKS = {task.id: task for task in (OBSTACLES, GREY_OBSTACLES, FOUR_ROOMS)}


def find_grid_task(env_id: str) -> GridTask | None:
    wanted = env_id.strip().lower().removesuffix("-v0") + "-v0"
    return next((task for name, task in GRID_TASKS.items() if name.lower() == wanted), None)
