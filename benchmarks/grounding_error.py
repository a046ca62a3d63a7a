"""Held-out error after grounding, from 5,000 transitions: the GARAT paper's Figure 1, and more."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from agents import stock_agent
from common import ROOT, WORKERS, Results

import calib
from calib.collecting import record
from calib.simulators.catalogue import build_world, open_task
from calib.simulators.transformed import TransformedSimulator

TRANSITIONS, SEEDS = 5000, (2, 3, 4)
BULLET, BULLET_GAIN = "HopperBulletEnv-v0", 0.6


def dead_band(_: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.sign(actions) * (np.abs(actions) - 0.2).clip(0, 0.6)


def log_of(env: str, policy: Path | None, seed: int, fix=None, transform=None) -> dict:
    task = open_task(env)
    simulator = build_world(task, fix=fix, threads=1).simulator(5)
    if transform:
        simulator = TransformedSimulator(simulator, task, transform)
    actor = policy and calib.load_policy(policy)
    return record(simulator, task, TRANSITIONS, actor, np.random.default_rng(seed))


def set_bullet(env, values: dict[str, float]) -> None:
    env.robot.power = 0.75 * values["gain"]
    env._p.setGravity(0, 0, values["gravity"])


def measure(gap: str, backend: str, seed: int) -> dict:
    options, extra = {"backend": backend, "seed": seed, "threads": 1}, {}
    hopper = ROOT / "policies" / "hopper.npz"
    if gap == "heavy-pole":
        policy = stock_agent("InvertedPendulum", "ppo", 100_000, seed)
        log = log_of("InvertedPendulum", policy, seed, {"mass:pole": 100})
        options["policy"] = policy
    elif gap == "dead-band":
        log = log_of("Hopper", hopper, seed, {"gravity": -8.0}, dead_band)
        options["params"] = "friction,gain,gravity"
    elif gap == "none":  # but for unlogged noise, without which nothing would be trained
        rng = np.random.default_rng([seed, 1])
        log = log_of("Hopper", hopper, seed, transform=lambda _, a: rng.normal(a, 0.02))
    else:
        declared = {"gain": (1.0, 0.2, 2.0), "gravity": (-9.8, -15.0, -3.0)}
        calib.register_parameters(BULLET, set_bullet, declared)
        truth = {"gain": BULLET_GAIN, "gravity": -7.0 if backend == "oted" else -9.8}
        log, options["env"] = log_of(BULLET, None, seed, truth), BULLET
        options["oted"] = {"seeds": 1, "refinement": {"round_steps": 8000, "rounds": 20}}
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        fit = calib.fit(log, folder, **options)
    if gap == "bullet" and fit.transformer:  # here the ideal transformer is known
        actions = log["actions"]
        miss = fit.transformer(log["observations"], actions) - BULLET_GAIN * actions
        extra["action_error_share"] = float(miss.std() / ((1 - BULLET_GAIN) * actions).std())
    return {
        "seconds": round(time.perf_counter() - began),
        "verdict": fit.verdict,
        "ungrounded": fit.details.get("ungrounded_error", fit.validation.nominal_error),
        "grounded": fit.validation.calibrated_error,
        "identity": fit.transformer is None,
        "values": fit.values,
        "errors": np.round(fit.details.get("errors", []), 4).tolist(),
        **extra,
    }


def main() -> None:
    cells = [("heavy-pole", "garat"), ("heavy-pole", "gat"), ("dead-band", "garat")]
    cells += [("none", "garat"), ("bullet", "garat"), ("bullet", "oted")]
    jobs = [
        {"gap": gap, "backend": backend, "seed": seed}
        for (gap, backend), seed in itertools.product(cells, SEEDS)
    ]
    Results("grounding_error", resume=True).complete(measure, jobs, WORKERS)


if __name__ == "__main__":
    main()
