"""Seconds until an agent reaches a return: `calib learn` beside Stable-Baselines3's defaults.

Both are judged alike: every few seconds the clock stops, and the most likely actions play eight
episodes. A run that has not got there by its time limit is recorded as null.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest import mock

import gymnasium
import stable_baselines3
from common import Results, stock_run
from stable_baselines3.common.logger import Logger

import calib
from calib.agents.agent import Agent

# The body, the return to reach, and the time limit in seconds.
RACES = {"ppo": ("Hopper", 2500, 150), "sac": ("HalfCheetah", 2000, 160)}
SEEDS = (2, 3, 4)
CHECK_SECONDS = 5.0


class Finished(Exception):
    pass


class Referee:
    def __init__(self, algo: str) -> None:
        self.body, self.goal, self.limit = RACES[algo]
        self.seconds, self.since, self.best = 0.0, time.perf_counter(), -1e9

    def check(self, policy: Callable[[], Callable]) -> None:
        if (elapsed := time.perf_counter() - self.since) < CHECK_SECONDS:
            return
        self.seconds += elapsed
        self.best = max(self.best, calib.evaluate(policy(), self.body, episodes=8).mean)
        if self.best >= self.goal or self.seconds >= self.limit:
            raise Finished
        self.since = time.perf_counter()


def race_ours(algo: str, seed: int, referee: Referee) -> None:
    train_round = Agent.train_round

    def checked(agent: Agent, progress: float) -> None:
        train_round(agent, progress)
        referee.check(agent.export)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Agent, "train_round", checked):
        run = stock_run(referee.body, Path(folder))
        calib.learn(run, Path(folder) / "agent", algo=algo, seed=seed)


def race_default(algo: str, seed: int, referee: Referee) -> None:
    env = gymnasium.make(f"{referee.body}-v5")
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", env, seed=seed)
    model.set_logger(Logger(None, []))

    def act(observations: object) -> object:
        return model.predict(observations, deterministic=True)[0]

    model.learn(10**8, lambda *_: referee.check(lambda: act) or True)


def measure(algo: str, learner: str, seed: int) -> dict:
    referee = Referee(algo)
    with suppress(Finished):
        (race_ours if learner == "calib" else race_default)(algo, seed, referee)
    seconds = round(referee.seconds) if referee.best >= referee.goal else None
    return {"seconds": seconds, "limit": referee.limit, "best_return": round(referee.best)}


def main() -> None:
    jobs = [
        {"algo": algo, "learner": learner, "seed": seed}
        for algo in RACES
        for seed in SEEDS
        for learner in ("calib", "default")
    ]
    Results("learning_speed", resume=True).complete(measure, jobs, workers=1)


if __name__ == "__main__":
    main()
