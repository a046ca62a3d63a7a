"""Clones of small public logs, judged by rolling them out under the true physics."""

from itertools import islice

import numpy as np

from benchmarks.bodies import D4RL_BODIES, PUBLIC_DATA, public_truth, seeds
from benchmarks.tables import Table, column, grid, middle
from calib.designers.behaviour import real_transitions
from calib.learning.trainer import Stage
from calib.policies.behaviour import learn_policy
from calib.problems.config import FitConfig
from calib.problems.posing import pose
from calib.simulators.factory import make_simulator
from calib.simulators.rollouts import roll_out

EPISODES, LENGTH = 16, 1000


def jobs(full: bool) -> list[dict]:
    return grid(body=D4RL_BODIES, seed=seeds(full))


def measure(body: str, seed: int) -> dict:
    config = FitConfig(backend="oted", seed=seed, threads=1)
    _, problem, _ = pose(next(PUBLIC_DATA.glob(f"opolo/{body}-*.hdf5")), config)
    model, stage = problem.model.at(public_truth(body).values()), Stage("clone", (seed,))
    stage.seed_torch()
    clone = learn_policy(real_transitions(problem), model.task, stage)
    simulator, rng = make_simulator(model, EPISODES), np.random.default_rng(seed)
    steps = roll_out(
        simulator, lambda seen: clone(seen, rng), lambda which: simulator.reset(rng), LENGTH, False
    )
    returns, alive = np.zeros(EPISODES), np.ones(EPISODES, bool)
    for _, _, step, _ in islice(steps, LENGTH):
        returns, alive = returns + alive * step.rewards, alive & ~step.terminated
    episodes = problem.log.episodes
    logged = episodes.rewards.sum() / len(episodes.lengths)
    return {"clone": round(returns.mean()), "log": round(float(logged))}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Return of", *D4RL_BODIES]]
    for key in ("log", "clone"):
        table.append([f"The {key}", *(middle(column(rows, key, body=b)) for b in D4RL_BODIES)])
    return {"clones": table}
