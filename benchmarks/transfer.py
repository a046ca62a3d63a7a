"""Does calibrating help? Train agents in several simulators, and score each in a hidden target."""

from pathlib import Path

import numpy as np
import torch

import calib
from benchmarks.agents import Uniform, agent_in, stock_agent
from benchmarks.bodies import design_error, seeds
from benchmarks.inputs import cached
from benchmarks.tables import Table, column, grid, pick, scaled_return
from calib.agents.config import LearnConfig
from calib.agents.training import train
from calib.envs.vector import BatchedEnv
from calib.learning.batches import Transitions
from calib.learning.discriminator import Discriminator
from calib.learning.trainer import Stage
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task_ids import find_task
from calib.policies.behaviour import learn_policy
from calib.policies.stored import save_policy
from calib.simulators.factory import make_simulator

# The stock values, each moved by an offset from the OTED paper's appendix I.
TARGETS = {
    "Hopper": {"friction": 1.5, "gain": 1.2, "gravity": -6.54},
    "HalfCheetah": {"friction": 0.9, "gain": 1.2, "gravity": -6.54},
}
# In the light target above, SAC's HalfCheetah does not learn to run even as the oracle.
SAC_TARGET = {"friction": 0.9, "gain": 0.8, "gravity": -13.08}
STEPS = {"ppo": 800_000, "sac": 80_000}
METHODS = {
    "replay": "The simulator that replay calibrated",
    "oted": "The simulator that OTED calibrated",
    "oracle": "The target itself: the oracle",
    "uncalibrated": "The uncalibrated simulator",
    "dr": "DR: parameters uniform over the search ranges",
    "is": "IS: uncalibrated, with importance weights",
    "bc": "No simulator: BC on the log",
}


class ImportanceWeighted(BatchedEnv):
    """Each reward is multiplied by the discriminator's p_data / p_simulator, scaled to mean 1."""

    def __init__(self, model: MujocoModel, size: int, data: Transitions) -> None:
        super().__init__(make_simulator(model, size), model.task, autoreset_mode="SameStep")
        self.data, self.recent = data, []
        self.judge = Discriminator(data, hidden=(64, 64))
        self.optimiser = self.judge.configure_optimizers()

    def step(self, actions: np.ndarray) -> tuple:
        before = self._observations.copy()
        observations, rewards, terminated, truncated, infos = super().step(actions)
        after = observations.copy()
        for index in np.flatnonzero(terminated | truncated):
            after[index] = infos["final_obs"][index]
        columns = (
            torch.tensor(x, dtype=torch.float32) for x in (before, actions, after, terminated)
        )
        self.recent.append(Transitions(*columns))
        with torch.no_grad():
            weights = len(rewards) * self.judge(self.recent[-1]).softmax(dim=0).numpy()
        if len(self.recent) == 8:
            simulated, self.recent = (
                Transitions(*map(torch.cat, zip(*self.recent, strict=True))),
                [],
            )
            self.optimiser.zero_grad()
            self.judge.loss(self.data.sample(simulated.rows), simulated).backward()
            self.optimiser.step()
        return observations, weights * rewards, terminated, truncated, infos


def target_of(body: str, algo: str) -> tuple[dict[str, float], Path]:
    """The target's parameters, and a log of an agent part-way through training there."""
    values = SAC_TARGET if (body, algo) == ("HalfCheetah", "sac") else TARGETS[body]

    def record_log(log: Path) -> None:
        target = MujocoModel.build(find_task(body), fix=values, threads=1)
        policy = log.with_suffix(".npz")
        save_policy(agent_in(target, LearnConfig("ppo", STEPS["ppo"] // 3, seed=100)), policy)
        calib.collect(body, log, 20_000, values, policy)

    return values, cached(f"{body}-{algo}-target.hdf5", record_log)


def measure(body: str, algo: str, method: str, seed: int, times: int = 1) -> dict:
    """`times` multiplies the agents' steps."""
    task, (target, log), extra = find_task(body), target_of(body, algo), {}
    steps = times * STEPS[algo]
    config, stock = LearnConfig(algo, steps, seed=seed), MujocoModel(task, threads=1)
    data = Transitions.of(calib.load_dataset(log))
    if method in ("replay", "oted"):
        fit = calib.fit(log, backend=method, seed=seed, threads=1)
        policy = calib.learn(fit, algo=algo, steps=steps, seed=seed, threads=1)
        extra = {"design_error": design_error(fit.values, target)}
    elif method == "uncalibrated":
        policy = calib.load_policy(stock_agent(body, algo, steps, seed))
    elif method == "oracle":
        policy = agent_in(MujocoModel.build(task, fix=target, threads=1), config)
    elif method == "dr":
        free = MujocoModel.build(task, params=list(target), threads=1)
        policy = agent_in(free, config, Uniform(free))
    elif method == "is":
        torch.manual_seed(seed)
        policy = train(lambda size: ImportanceWeighted(stock, size, data), config)[0]
    else:
        stage = Stage("bc", (seed,))
        stage.seed_torch()
        policy = learn_policy(data, task, stage)
    score = calib.evaluate(policy, body, values=target, seed=1000 + seed, threads=1)
    return {"return": round(score.mean), "std": round(score.std), **extra}


def jobs(full: bool) -> list[dict]:
    methods = ["replay", "oracle", "uncalibrated", "dr", "is", "bc"]
    if full:
        axes = {"method": [*methods, "oted"], "seed": seeds(full), "times": [10]}
        return grid(body=TARGETS, algo=STEPS, **axes)
    with_sac = ["oted", "oracle", "uncalibrated"]
    return [
        *grid(body=TARGETS, algo=["ppo"], method=methods, seed=seeds(full)),
        *grid(body=["HalfCheetah"], algo=["sac"], method=with_sac, seed=seeds(full)),
    ]


def tables(rows: list[dict]) -> dict[str, Table]:
    cells = [cell for cell in grid(algo=STEPS, body=TARGETS) if pick(rows, **cell)]
    table = [["Trained in", *(f"{cell['body']}, {cell['algo'].upper()}" for cell in cells)]]
    for method, label in METHODS.items():
        scale = method, "uncalibrated", "oracle"
        returns = ([column(rows, "return", method=m, **cell) for m in scale] for cell in cells)
        table.append([label, *(scaled_return(*three) for three in returns)])
    return {"transfer": table}
