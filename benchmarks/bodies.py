"""What the studies share: logs of the four bodies, the truth behind them, and a fit's error."""

import os
import time
from pathlib import Path

import numpy as np

import calib
from benchmarks import ROOT
from calib.models.catalogue import build_model, open_task
from calib.models.task import Transform
from calib.simulators.factory import make_simulator
from calib.simulators.recording import record
from calib.simulators.transformed import TransformedSimulator

PUBLIC_DATA = Path(os.environ.get("CALIB_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
FAR_START = {"friction": 1.2, "gain": 0.6, "gravity": -6.0}
STOCK_FRICTION = {"Hopper": 2.0, "HalfCheetah": 0.4, "Walker2d": 1.9, "Ant": 1.0}
D4RL_BODIES, QUALITIES = ("HalfCheetah", "Hopper", "Walker2d"), ("expert", "mixed", "medium")
# For the reduced configurations.
SHORT_OTED = {"seeds": 1, "refinement": {"rounds": 16, "round_steps": 8000, "updates": 150}}


def seeds(full: bool, reduced: int = 3) -> range:
    """Seeds 0 and 1 are for tuning."""
    return range(2, 2 + (10 if full else reduced))


def body_of(name: str) -> str:
    return next(body for body in STOCK_FRICTION if body.lower() in name.lower())


def public_truth(name: str) -> dict[str, float]:
    gravity = -4.91 if "050g" in name else -9.81
    return {"friction": STOCK_FRICTION[body_of(name)], "gain": 1.0, "gravity": gravity}


def random_truth(body: str, rng: np.random.Generator) -> dict[str, float]:
    return {
        "friction": STOCK_FRICTION[body] * rng.uniform(0.5, 1.5),
        "gain": rng.uniform(0.6, 1.4),
        "gravity": rng.uniform(-14, -5),
    }


def design_error(values: dict[str, float], truth: dict[str, float]) -> float:
    return float(np.mean([abs(values[name] - truth[name]) for name in truth]))


def bundled_policy(body: str, quality: str = "expert") -> Path:
    return ROOT / "policies" / f"{body.lower()}{'-medium' * (quality == 'medium')}.npz"


def log_of(
    env: str,
    policy: Path | None,
    steps: int,
    rng: np.random.Generator,
    values: dict[str, float] | None = None,
    transform: Transform | None = None,
) -> dict[str, np.ndarray]:
    """`transform` changes the actions behind the log's back."""
    task = open_task(env)
    simulator = make_simulator(build_model(task, fix=values, threads=1), max(steps // 1000, 1))
    if transform:
        simulator = TransformedSimulator(simulator, task, transform)
    return record(simulator, task, steps, policy and calib.load_policy(policy), rng)


def log_of_quality(body: str, quality: str, seed: int, full: bool) -> dict[str, np.ndarray]:
    """As in D4RL: stock physics, and half of each policy's for mixed data."""
    rng, steps = np.random.default_rng(seed), 100_000 if full else 20_000
    kinds = ["expert", "medium"] if quality == "mixed" else [quality]
    parts = [log_of(body, bundled_policy(body, k), steps // len(kinds), rng) for k in kinds]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def scored_fit(
    log: object, truth: dict[str, float], backend: str, seed: int, full: bool, **options: object
) -> dict:
    """A fit from the far start. `truth` names the parameters to score; the fit never sees it."""
    began, start = time.perf_counter(), {name: FAR_START[name] for name in truth}
    oted = SHORT_OTED if backend == "oted" and not full else {}
    fit = calib.fit(log, backend=backend, init=start, seed=seed, threads=1, oted=oted, **options)
    return {
        "error": design_error(fit.values, truth),
        "seconds": round(time.perf_counter() - began),
        "verdict": fit.verdict,
        "values": fit.values,
    }
