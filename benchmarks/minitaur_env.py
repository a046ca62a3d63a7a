"""PyBullet's Minitaur as a Gymnasium environment, with the simple or the accurate motor model.

The robot and both motor models are PyBullet's. Its own environment needs the old `gym`.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import gymnasium
import numpy as np
from gymnasium.spaces import Box

SIMPLE, ACCURATE = "SimpleMinitaur-v0", "AccurateMinitaur-v0"
# These are the values of PyBullet's MinitaurBulletEnv-v0.
PERIOD, ACCURATE_SUBSTEPS, GRAVITY = 0.01, 5, -10  # s; m/s^2
LEAST_UPRIGHT, LEAST_HEIGHT = 0.85, 0.13  # a cosine; m
# That environment gives the simple model 300, and lets the legs collide, at five times the cost.
SOLVER_ITERATIONS = 60
SETTLING_STEPS = 20
START_NOISE = 0.1  # of the one random action that makes episodes differ


def robot_class() -> type:
    """A bare package stands in for `pybullet_envs.bullet`, whose __init__ imports `gym`."""
    package = sys.modules.setdefault("bullet_robots", ModuleType("bullet_robots"))
    package.__path__ = [str(Path(find_spec("pybullet_envs").origin).with_name("bullet"))]
    return import_module("bullet_robots.minitaur").Minitaur


class MinitaurEnv(gymnasium.Env):
    """The reward is the distance walked, in m.

    PyBullet's has a cost of energy too, which an agent learns to avoid by falling at once.
    """

    action_space = Box(-1, 1, (8,), np.float32)  # each leg's extension, and then its swing
    # The motors' angles, speeds and torques, and the body's quaternion.
    observation_space = Box(-np.inf, np.inf, (28,), np.float64)

    def __init__(self, accurate: bool) -> None:
        import pybullet
        import pybullet_data
        from pybullet_utils.bullet_client import BulletClient

        self.substeps = ACCURATE_SUBSTEPS if accurate else 1
        self.client, files = BulletClient(pybullet.DIRECT), pybullet_data.getDataPath()
        self.client.setPhysicsEngineParameter(
            fixedTimeStep=PERIOD / self.substeps,
            numSolverIterations=SOLVER_ITERATIONS,
        )
        self.client.setGravity(0, 0, GRAVITY)
        self.client.loadURDF(f"{files}/plane.urdf")
        self.robot = robot_class()(
            self.client,
            files,
            PERIOD / self.substeps,
            accurate_motor_model_enabled=accurate,
        )
        for _ in range(SETTLING_STEPS):
            self._drive(np.full(8, np.pi / 2))
        self.standing = self.client.saveState()

    def _drive(self, angles: np.ndarray) -> None:
        for _ in range(self.substeps):
            self.robot.ApplyAction(angles)
            self.client.stepSimulation()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.client.restoreState(self.standing)
        return self.step(self.np_random.uniform(-START_NOISE, START_NOISE, 8))[0], {}

    def step(self, action: np.ndarray) -> tuple:
        before = self.robot.GetBasePosition()[0]
        self._drive(self.robot.ConvertFromLegModel(action.tolist()))
        observation, (x, _, height) = (
            np.array(self.robot.GetObservation()),
            self.robot.GetBasePosition(),
        )
        upright = self.client.getMatrixFromQuaternion(observation[-4:])[-1]
        fell = upright < LEAST_UPRIGHT or height < LEAST_HEIGHT
        return observation, x - before, fell, False, {}


for name in (SIMPLE, ACCURATE):
    gymnasium.register(
        name, MinitaurEnv, max_episode_steps=1000, kwargs={"accurate": name == ACCURATE}
    )
