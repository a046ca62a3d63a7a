"""The agents that a calibrated one is compared with."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import yaml

import calib
from benchmarks import ROOT
from benchmarks.inputs import cached
from calib.agents.config import LearnConfig
from calib.agents.folder import AgentFolder, load_start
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
    model: Model,
    config: LearnConfig,
    distribution: Distribution | None = None,
    out: Path | None = None,
) -> MlpPolicy:
    def make_env(size: int) -> BatchedEnv:
        return BatchedEnv(make_simulator(model, size), model.task, distribution, "SameStep")

    start = config.policy and load_start(config.policy, config.algo, model.task)
    return train(make_env, config, out and AgentFolder(out, asdict(config), model.task.id), start)[
        0
    ]


def paper_grounding() -> dict:
    """The GARAT authors' settings, as options of `calib.fit`."""
    return yaml.safe_load((ROOT / "designers" / "garat-paper.yaml").read_bytes())


def stock_agent(body: str, algo: str, steps: int, seed: int) -> Path:
    """An agent of the uncalibrated simulator."""

    def train_it(path: Path) -> None:
        save_policy(calib.learn(env=body, algo=algo, steps=steps, seed=seed, threads=1), path)

    return cached(f"{body}-{algo}-{steps}-{seed}.npz", train_it)
