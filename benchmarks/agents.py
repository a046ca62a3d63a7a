"""The agents that a calibrated one is compared with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import ROOT

import calib
from calib.agents.config import LearnConfig
from calib.agents.training import train
from calib.policies.stored import MlpPolicy
from calib.simulators.distribution import Distribution
from calib.simulators.vector import BatchedEnv
from calib.simulators.world import World


@dataclass
class Uniform:
    world: World

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(*self.world.bounds, (count, len(self.world.free)))


def agent_in(
    world: World, config: LearnConfig, distribution: Distribution | None = None
) -> MlpPolicy:
    def make_env(size: int) -> BatchedEnv:
        return BatchedEnv(world.simulator(size), world.task, distribution, "SameStep")

    return train(make_env, config)[0]


def stock_agent(body: str, algo: str, steps: int, seed: int) -> Path:
    """The folder of an agent of the uncalibrated simulator. It is trained only once."""
    folder = ROOT / "runs" / "stock" / f"{body}-{algo}-{steps}-{seed}"
    calib.learn(out=folder, env=body, algo=algo, steps=steps, seed=seed, threads=1)
    return folder
