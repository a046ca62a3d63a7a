"""Does calibrating help? Train agents in several simulators, and score each in a hidden target.

It skips the cells that it has recorded. The methods are described in docs/benchmarks.md.
"""

import itertools
from pathlib import Path

import numpy as np
import torch
from agents import Uniform, agent_in, stock_agent
from common import ROOT, WORKERS, Results, design_error

import calib
from calib.agents.config import LearnConfig
from calib.agents.training import train
from calib.learning.batches import Transitions
from calib.learning.discriminator import Discriminator
from calib.learning.trainer import Stage
from calib.policies.behaviour import learn_policy
from calib.policies.stored import save_policy
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.tasks import find_task
from calib.simulators.vector import BatchedEnv

# The stock values, each moved by an offset from the OTED paper's appendix I.
TARGETS = {
    "Hopper": {"friction": 1.5, "gain": 1.2, "gravity": -6.54},
    "HalfCheetah": {"friction": 0.9, "gain": 1.2, "gravity": -6.54},
}
# In the light target above, SAC's HalfCheetah does not learn to run even as the oracle.
SAC_TARGET = {"friction": 0.9, "gain": 0.8, "gravity": -13.08}
STEPS = {"ppo": 800_000, "sac": 80_000}
SEEDS = (2, 3, 4)  # the presets were tuned with seeds 0 and 1, under stock physics
LOGS = ROOT / "runs" / "transfer"


class ImportanceWeighted(BatchedEnv):
    """Each reward is multiplied by the discriminator's p_data / p_simulator, scaled to mean 1."""

    def __init__(self, world: MujocoWorld, size: int, data: Transitions) -> None:
        super().__init__(world.simulator(size), world.task, autoreset_mode="SameStep")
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


def record_log(body: str, algo: str) -> None:
    """Like D4RL's medium data: the samples of an agent part-way through training in the target."""
    values, log = target_of(body, algo)
    target, policy = (
        MujocoWorld.build(find_task(body), fix=values, threads=1),
        log.with_suffix(".npz"),
    )
    save_policy(agent_in(target, LearnConfig("ppo", STEPS["ppo"] // 3, seed=100)), policy)
    calib.collect(body, log, 20_000, values, policy)


def target_of(body: str, algo: str) -> tuple[dict[str, float], Path]:
    """The target's parameters, and its log."""
    if algo == "sac":
        return SAC_TARGET, LOGS / f"{body}-heavy.hdf5"
    return TARGETS[body], LOGS / f"{body}.hdf5"


def measure(body: str, algo: str, method: str, seed: int) -> dict:
    torch.set_num_threads(1)
    task, (target, log), extra = find_task(body), target_of(body, algo), {}
    config, stock = LearnConfig(algo, STEPS[algo], seed=seed), MujocoWorld(task, threads=1)
    data = Transitions.of(calib.load_dataset(log))
    if method in ("replay", "oted"):
        fit = calib.fit(log, backend=method, seed=seed, threads=1)
        policy = calib.learn(fit, algo=algo, steps=STEPS[algo], seed=seed, threads=1)
        extra = {"design_error": design_error(fit.values, target)}
    elif method == "uncalibrated":
        policy = calib.load_policy(stock_agent(body, algo, STEPS[algo], seed))
    elif method == "oracle":
        policy = agent_in(MujocoWorld.build(task, fix=target, threads=1), config)
    elif method == "dr":
        free = MujocoWorld.build(task, params=list(target), threads=1)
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


def summarise(rows: list[dict]) -> None:
    cells: dict[tuple[str, str], dict[str, list[int]]] = {}
    for row in sorted(rows, key=lambda row: row["seed"]):
        methods = cells.setdefault((row["body"], row["algo"]), {})
        methods.setdefault(row["method"], []).append(row["return"])
    for cell, methods in cells.items():
        zero, one = (np.mean(methods.get(name, np.nan)) for name in ("uncalibrated", "oracle"))
        for method, returns in methods.items():
            scaled = (np.mean(returns) - zero) / (one - zero)
            print(*cell, f"{method:<13}{np.mean(returns):6.0f} {scaled:5.2f}", returns)


def main() -> None:
    grids = [
        (TARGETS, ["ppo"], ["replay", "oracle", "uncalibrated", "dr", "is", "bc"], SEEDS),
        (["HalfCheetah"], ["sac"], ["oted", "oracle", "uncalibrated"], SEEDS),
    ]
    jobs = [
        {"body": body, "algo": algo, "method": method, "seed": seed}
        for grid in grids
        for body, algo, method, seed in itertools.product(*grid)
    ]
    for body, algo in {(job["body"], job["algo"]) for job in jobs}:
        if not target_of(body, algo)[1].exists():
            record_log(body, algo)
    results = Results("transfer", resume=True)
    results.complete(measure, jobs, WORKERS)
    summarise(results.rows())


if __name__ == "__main__":
    main()
