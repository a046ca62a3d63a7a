"""The MiniGrid environments, on the `minigrid` library. Importing this registers them."""

from typing import Any

import gymnasium
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.envs import FourRoomsEnv
from minigrid.minigrid_env import MiniGridEnv

from calib.models.grid.levels import OBSTACLES_SIDE, obstacle_levels
from calib.models.grid.tasks import FORWARD, GREY_OBSTACLES, OBSTACLES
from calib.models.grid.views import CODES, GREY_SHAPE, decode, encode


class Slippery(MiniGridEnv):
    """A step forward fails with the chance `slip`."""

    slip = 0.0

    def step(self, action: Any) -> Any:
        slips = action == FORWARD and self.np_random.random() < self.slip
        return super().step(self.actions.done if slips else action)


class SlipperyFourRooms(Slippery, FourRoomsEnv):
    pass


class ObstaclesEnv(Slippery):
    """Reach the goal among walls and lava. The parameters are attributes, read when needed."""

    def __init__(self, grey: bool = False, **kwargs: Any) -> None:
        for parameter in OBSTACLES.parameters:
            setattr(self, parameter.name, kwargs.pop(parameter.name, parameter.nominal))
            parameter.check(getattr(self, parameter.name))
        kwargs.setdefault("max_steps", OBSTACLES.max_episode_steps)
        super().__init__(MissionSpace(_mission), OBSTACLES_SIDE, **kwargs)
        self.action_space, self.grey = gymnasium.spaces.Discrete(OBSTACLES.action_choices), grey
        if grey:
            self.observation_space["image"] = gymnasium.spaces.Box(0, 255, GREY_SHAPE, np.uint8)

    def _gen_grid(self, width: int, height: int) -> None:
        level = obstacle_levels(self.np_random, np.array([self.obstacles]), np.array([self.lava]))
        self.grid, _ = Grid.decode(CODES[level.cells[0]])
        self.agent_pos, self.agent_dir = tuple(level.positions[0]), int(level.directions[0])

    def gen_obs(self) -> dict[str, Any]:
        observation = super().gen_obs()
        if self.grey:
            view = decode(observation["image"][None], "the level")
            observation["image"] = encode(view, GREY_SHAPE)[0]
        return observation


def _mission() -> str:
    return "avoid the lava and reach the goal"


gymnasium.register(OBSTACLES.id, f"{__name__}:ObstaclesEnv")
gymnasium.register(GREY_OBSTACLES.id, f"{__name__}:ObstaclesEnv", kwargs={"grey": True})
