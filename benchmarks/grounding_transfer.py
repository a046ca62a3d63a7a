"""The GARAT paper's Figure 2: policies that fail on a heavier body, continued by each method."""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import calib
from benchmarks.agents import agent_in, paper_grounding, stock_agent
from benchmarks.bodies import PUBLIC_DATA, bundled_policy, seeds
from benchmarks.inputs import STARTS, cached
from benchmarks.tables import Table, column, grid, scaled_by_seed
from calib.agents.config import LearnConfig
from calib.grounding.config import AdaptConfig
from calib.models.catalogue import build_model, open_task

TARGETS = {
    "InvertedPendulum": {"mass:pole": 100.0},
    "Hopper": {"mass:torso": 6.0},
    "HalfCheetah": {"mass": 20 / 14},
    "Walker2d": {"mass:torso": 10.0},
}
# Where the first seeds' policies come from. RL Zoo's Hopper falls in the simulator too.
SOURCES = {
    "InvertedPendulum": [],
    "Hopper": ["bundled", "cs285"],
    "HalfCheetah": ["bundled", "cs285", "rl-zoo"],
    "Walker2d": ["bundled", "cs285", "rl-zoo"],
}
# For the other seeds' policies.
STEPS = {"InvertedPendulum": 10**5, "Hopper": 10**6, "HalfCheetah": 10**6, "Walker2d": 1_500_000}
LEAST_LOSS = 0.25  # of a policy's return, for it to count as failing in the target
BASELINES = {"ane": {"action_noise": 0.3}, "rarl": {"adversary": 0.2}}
METHODS = {
    "start": "Nothing: the starting policy",
    "target": "The target itself",
    "garat": "GARAT",
    "garat-paper": "GARAT, `designers/garat-paper.yaml`",
    "gat": "GAT",
    "ane": "ANE",
    "rarl": "RARL",
}


def jobs(full: bool) -> list[dict]:
    return grid(method=METHODS, body=TARGETS, seed=seeds(full))


def starting_policy(body: str, seed: int) -> Path:
    if source := dict(zip(seeds(full=True), SOURCES[body], strict=False)).get(seed):
        public = PUBLIC_DATA / "policies" / source / f"{body}.npz"
        return bundled_policy(body) if source == "bundled" else public
    return cached(f"{body}-{seed}.npz", partial(train_failing_policy, body, seed), STARTS)


def train_failing_policy(body: str, seed: int, out: Path) -> None:
    """The first one that lasts in the simulator and fails in the target."""
    for attempt in range(100 * seed, 100 * (seed + 1)):
        policy = stock_agent(body, "ppo", STEPS[body], attempt)
        own, there = (calib.evaluate(policy, body, values=v) for v in (None, TARGETS[body]))
        lasts = np.median(own.lengths) == open_task(body).max_episode_steps
        if lasts and there.mean < (1 - LEAST_LOSS) * own.mean:
            shutil.copy(policy, out)
            return
    raise RuntimeError(f"No policy for {body} fails in the target.")


def measure(body: str, method: str, seed: int) -> dict:
    policy, target, began = starting_policy(body, seed), TARGETS[body], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        trials = []
        if method == "target" or method in BASELINES:
            policy, trials = continued(policy, body, method, seed, Path(folder))
        elif method != "start":
            options = paper_grounding() if method == "garat-paper" else {"backend": method}
            turns = calib.adapt(policy, body, folder, None, target, seed=seed, threads=1, **options)
            policy, trials = folder, [turns[0].logged_return, *(t.trial_return for t in turns)]
        score = calib.evaluate(policy, body, values=target, seed=1000 + seed, threads=1).mean
    seconds = round(time.perf_counter() - began)
    return {"return": round(score), "trials": list(map(round, trials)), "seconds": seconds}


def continued(policy: Path, body: str, method: str, seed: int, out: Path) -> tuple[Path, list]:
    """The turns and trials of `calib adapt` with no grounding: the best policy, and each return."""
    policies, target = [policy], TARGETS[body]
    model = build_model(open_task(body), fix=target if method == "target" else None, threads=1)
    for turn in range(AdaptConfig.turns):
        options = {"policy": str(policies[-1]), "seed": seed, **BASELINES.get(method, {})}
        policies.append(out / str(turn))
        agent_in(model, LearnConfig(steps=AdaptConfig.steps, **options), out=policies[-1])
    trials = [
        calib.evaluate(each, body, values=target, episodes=1, seed=100 * seed + turn).mean
        for turn, each in enumerate(policies)
    ]
    return policies[len(trials) - 1 - np.argmax(trials[::-1])], trials


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Continued in", *TARGETS]]
    for method, label in METHODS.items():
        cells = (
            [column(rows, "return", body=body, method=m) for m in (method, "start", "target")]
            for body in TARGETS
        )
        table.append([label, *(scaled_by_seed(*returns) for returns in cells)])
    return {"grounding_transfer": table}
