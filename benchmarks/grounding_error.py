"""Held-out error after grounding, from 5,000 transitions: the GARAT paper's Figure 1, and more."""

import tempfile
import time
from pathlib import Path

import numpy as np

import calib
from benchmarks.agents import paper_grounding, stock_agent
from benchmarks.bodies import bundled_policy, log_of, seeds
from benchmarks.tables import Table, column, middle, pick
from calib.grounding.config import GaratConfig

LABELS = {
    ("heavy-pole", "garat"): "Heavy pole: GARAT",
    ("heavy-pole", "gat"): "... GAT, tuned",
    ("heavy-pole", "garat-paper"): "... `designers/garat-paper.yaml`",
    ("dead-band", "garat"): "Hopper with a dead band and saturation: GARAT on top of replay",
    ("none", "garat"): "Hopper with no gap but unlogged action noise: GARAT",
    ("bullet", "garat"): "PyBullet's Hopper at 0.6 of its power, as a black box: GARAT",
    ("bullet", "oted"): "... and at a gravity of -7, through a setter: OTED",
}
TRANSITIONS = 5000
BULLET, BULLET_GAIN = "HopperBulletEnv-v0", 0.6


def dead_band(_: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.sign(actions) * (np.abs(actions) - 0.2).clip(0, 0.6)


def target_log(env: str, policy: Path | None, seed: int, values=None, transform=None) -> dict:
    return log_of(env, policy, TRANSITIONS, np.random.default_rng(seed), values, transform)


def set_bullet(env, values: dict[str, float]) -> None:
    env.robot.power = 0.75 * values["gain"]
    env._p.setGravity(0, 0, values["gravity"])


def measure(gap: str, backend: str, seed: int) -> dict:
    options, extra = {"backend": backend, "seed": seed, "threads": 1}, {}
    hopper = bundled_policy("Hopper")
    if backend == "garat-paper":
        options |= paper_grounding()
    if gap == "heavy-pole":
        policy = stock_agent("InvertedPendulum", "ppo", 100_000, seed)
        log = target_log("InvertedPendulum", policy, seed, {"mass:pole": 100})
        options["policy"] = policy
    elif gap == "dead-band":
        log = target_log("Hopper", hopper, seed, {"gravity": -8.0}, dead_band)
        options["params"] = "friction,gain,gravity"
    elif gap == "none":  # but for unlogged noise, without which nothing would be trained
        rng = np.random.default_rng([seed, 1])
        log = target_log("Hopper", hopper, seed, transform=lambda _, a: rng.normal(a, 0.02))
    else:
        declared = {"gain": (1.0, 0.2, 2.0), "gravity": (-9.8, -15.0, -3.0)}
        calib.register_parameters(BULLET, set_bullet, declared)
        truth = {"gain": BULLET_GAIN, "gravity": -7.0 if backend == "oted" else -9.8}
        log, options["env"] = target_log(BULLET, None, seed, truth), BULLET
        if backend == "oted":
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
        "closed_loop_errors": np.round(fit.details.get("closed_loop_errors", []), 4).tolist(),
        **extra,
    }


def jobs(full: bool) -> list[dict]:
    return [
        {"gap": gap, "backend": backend, "seed": seed}
        for gap, backend in LABELS
        for seed in seeds(full, 1 if gap == "bullet" or backend == "garat-paper" else 3)
    ]


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Gap and method", "Before", "After", "Time"]]
    for (gap, backend), label in LABELS.items():
        own = pick(rows, gap=gap, backend=backend)
        errors = (", ".join(f"{e:.3g}" for e in column(own, k)) for k in ("ungrounded", "grounded"))
        table.append([label, *errors, middle(column(own, "seconds"), " s")])
    return {"grounding_error": table}


def plots(rows: list[dict]) -> dict:
    import matplotlib.pyplot as plt

    garat, gat = (
        np.array(column(rows, "errors", gap="heavy-pole", backend=name))
        for name in ("garat", "gat")
    )
    garat, gat = garat / garat[:, :1], gat / gat[:, :1]
    rounds = GaratConfig().adversarial_rounds(can_set_state=True)
    figure, axes = plt.subplots(figsize=(6, 3.4))
    updates, mean = np.arange(garat.shape[1]), garat.mean(axis=0)
    axes.semilogy(mean[: rounds + 1], label="GARAT")
    axes.semilogy(updates[rounds:], mean[rounds:], label="its refinement")
    axes.fill_between(updates, garat.min(axis=0), garat.max(axis=0), color="0.85")
    axes.axhline(gat.min(axis=1).mean(), color="black", linestyle="--", label="GAT, tuned")
    axes.set(xlabel="updates of the transformer", ylabel="error / ungrounded error")
    axes.legend(frameon=False)
    return {"grounding": figure}
