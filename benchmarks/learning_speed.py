"""Time until an agent reaches a return: `calib learn` beside Stable-Baselines3's defaults.

It is the steps that a seed needs, over the steps a second of that learner.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

import calib
from benchmarks.bodies import seeds
from benchmarks.tables import Table, column, grid, middle, number, pick
from calib.agents.agent import Agent

GOALS = {"ppo": ("Hopper", 2500), "sac": ("HalfCheetah", 2000)}
CHECK_STEPS = {"ppo": 16_384, "sac": 2048}
MOST_STEPS = {"ppo": 1_000_000, "sac": 100_000}
MOST_DEFAULT_SAC_STEPS = 12_288  # minutes already, which is enough for a lower bound
TIMED = True
TIMED_SECONDS = (5.0, 20.0)  # from the first step; SAC's first ones are random, and so faster

Watcher = Callable[[int, Callable[[], Callable]], None]  # given the steps, and a policy's maker


class Finished(Exception):
    """Stops a training, with its result."""


def train_ours(algo: str, seed: int, watch: Watcher, threads: int) -> None:
    train_round = Agent.train_round

    def watched(agent: Agent, progress: float) -> None:
        train_round(agent, progress)
        watch(agent.steps, agent.export)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Agent, "train_round", watched):
        calib.learn(out=Path(folder), env=GOALS[algo][0], algo=algo, seed=seed, threads=threads)


def train_default(algo: str, seed: int, watch: Watcher, threads: int) -> None:
    torch.set_num_threads(threads or torch.get_num_threads())
    env = gymnasium.make(f"{GOALS[algo][0]}-v5")
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", env, seed=seed)
    model.set_logger(Logger(None, []))

    def act(observations: np.ndarray) -> np.ndarray:
        return model.predict(observations, deterministic=True)[0]

    def watched(*_: object) -> bool:
        if model.num_timesteps % 128 == 0:
            watch(model.num_timesteps, lambda: act)
        return True

    model.learn(10**8, watched)


LEARNERS = {"calib": train_ours, "default": train_default}


def steps_to_goal(algo: str, learner: str, seed: int) -> dict:
    """The most likely actions play eight episodes. `steps` is null if the goal is not reached."""
    (body, goal), result = GOALS[algo], {"steps": None, "best_return": -(10**9)}
    most = MOST_DEFAULT_SAC_STEPS if (algo, learner) == ("sac", "default") else MOST_STEPS[algo]

    def watch(steps: int, policy: Callable[[], Callable]) -> None:
        if steps % CHECK_STEPS[algo] == 0:
            score = round(calib.evaluate(policy(), body, episodes=8, threads=1).mean)
            result["best_return"] = max(result["best_return"], score)
            result["steps"] = steps if score >= goal else None
        if result["steps"] or steps >= most:
            raise Finished

    with suppress(Finished):
        LEARNERS[learner](algo, seed, watch, threads=1)
    return result | {"most_steps": most}


def rate(algo: str, learner: str) -> dict:
    marks = []

    def watch(steps: int, _: object) -> None:
        marks.append((time.perf_counter(), steps))
        if marks[-1][0] - marks[0][0] > TIMED_SECONDS[1]:
            raise Finished

    with suppress(Finished):
        LEARNERS[learner](algo, 0, watch, threads=0)
    seconds, steps = np.array([m for m in marks if m[0] - marks[0][0] > TIMED_SECONDS[0]]).T
    return {"steps_a_second": round(np.polyfit(seconds, steps, 1)[0])}


def jobs(full: bool) -> list[dict]:
    return [
        *grid(algo=GOALS, learner=LEARNERS, seed=seeds(full)),
        *grid(algo=GOALS, learner=LEARNERS, timed=["alone"]),
    ]


def measure(algo: str, learner: str, seed: int = 0, timed: str = "") -> dict:
    return rate(algo, learner) if timed else steps_to_goal(algo, learner, seed)


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Goal", "`calib learn`", "Stable-Baselines3's defaults", "Speed-up"]]
    for algo, (body, goal) in GOALS.items():
        seconds, over = {}, {}
        for learner in LEARNERS:
            own = pick(rows, algo=algo, learner=learner)
            steps = [row["steps"] or row["most_steps"] for row in own if "seed" in row]
            seconds[learner] = np.divide(steps, np.mean(column(own, "steps_a_second")))
            over[learner] = "over " * (None in column(own, "steps"))  # it was stopped short
        cells = (over[learner] + middle(seconds[learner], " s") for learner in LEARNERS)
        ratio = np.median(seconds["default"]) / np.median(seconds["calib"])
        table.append(
            [f"{algo.upper()}, {body} {goal:,}", *cells, f"{over['default']}{number(ratio)}x"]
        )
    return {"learning_speed": table}
