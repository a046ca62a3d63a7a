"""The GARAT paper's Minitaur: from the simple motor model to the accurate one."""

import time
from pathlib import Path

import numpy as np

import calib
from benchmarks.bodies import log_of, seeds
from benchmarks.inputs import STARTS, cached
from benchmarks.minitaur_env import ACCURATE, SIMPLE
from benchmarks.tables import Table, column, grid, middle, scaled_by_seed
from calib.policies.stored import save_policy

TRANSITIONS, FIRST_STEPS, FURTHER_STEPS, EPISODES = 1000, 300_000, 80_000, 5
METHODS = {
    "start": "Nothing: the starting policy",
    "target": "The target itself",
    "garat": "GARAT",
}


def jobs(full: bool) -> list[dict]:
    return grid(method=METHODS, seed=seeds(full), times=[10 if full else 1])


def starting_policy(steps: int) -> Path:
    def train(path: Path) -> None:
        save_policy(calib.learn(env=SIMPLE, steps=steps, threads=1), path)

    return cached(f"Minitaur-{steps}.npz", train, STARTS)


def measure(method: str, seed: int, times: int) -> dict:
    """`times` multiplies the agents' steps."""
    policy, row = starting_policy(times * FIRST_STEPS), {}
    options, began = {"policy": str(policy), "seed": seed, "threads": 1}, time.perf_counter()
    if method == "target":
        policy = calib.learn(env=ACCURATE, steps=times * FURTHER_STEPS, **options)
    elif method == "garat":
        log = log_of(ACCURATE, policy, TRANSITIONS, np.random.default_rng(seed))
        fit = calib.fit(log, env=SIMPLE, **options)
        errors = fit.validation
        row = {"ungrounded": errors.nominal_error, "grounded": errors.calibrated_error}
        policy = calib.learn(fit, steps=times * FURTHER_STEPS, **options)
    score = calib.evaluate(policy, ACCURATE, episodes=EPISODES, seed=1000 + seed).mean
    return row | {"return": round(score, 2), "seconds": round(time.perf_counter() - began)}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Continued in", "Step error", "Return in the target"]]
    errors = {"start": column(rows, "ungrounded"), "garat": column(rows, "grounded")}
    for method, label in METHODS.items():
        returns = (column(rows, "return", method=m) for m in (method, "start", "target"))
        error = middle(errors[method]) if method in errors else ""
        table.append([label, error, scaled_by_seed(*returns)])
    return {"minitaur": table}
