"""The agents that a calibrated one is compared with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import calib
from benchmarks.inputs import cached
from calib.agents.config import LearnConfig
from calib.agents.training import train
from calib.envs.vector import BatchedEnv
from calib.models.distribution import Distribution
from calib.models.model import Model
from calib.policies.stored import MlpPolicy, save_policy
from calib.simulators.factory import make_simulator


@dataclass
class Uniform:
    model: Model

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(*self.model.bounds, (count, len(self.model.free)))


def agent_in(
    model: Model, config: LearnConfig, distribution: Distribution | None = None
) -> MlpPolicy:
    def make_env(size: int) -> BatchedEnv:
        return BatchedEnv(make_simulator(model, size), model.task, distribution, "SameStep")

    return train(make_env, config)[0]


def stock_agent(body: str, algo: str, steps: int, seed: int) -> Path:
    """An agent of the uncalibrated simulator."""

    def train_it(path: Path) -> None:
        save_policy(calib.learn(env=body, algo=algo, steps=steps, seed=seed, threads=1), path)

    return cached(f"{body}-{algo}-{steps}-{seed}.npz", train_it)
