"""MiniGrid: recovering the level generator, the clone's KL divergence, and what an agent gains."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from scipy.special import log_softmax

import calib
from benchmarks.agents import Uniform, agent_in
from benchmarks.bodies import seeds
from benchmarks.tables import Table, column, grid, middle, number, pick
from calib.agents.config import LearnConfig
from calib.learning.batches import RandomBatches, Transitions
from calib.models.catalogue import build_model, open_task
from calib.policies.categorical import CategoricalCloning
from calib.simulators.factory import make_simulator
from calib.simulators.grid.planner import Planner

ENVS = {"symbolic": "MiniGrid-Obstacles-v0", "grey": "MiniGrid-ObstaclesGrey-v0"}
TRANSITIONS, AGENT_STEPS = 20_000, 400_000
FAR_START = {"obstacles": 0.03, "lava": 0.9, "slip": 0.6}
TENTHS = {"obstacles": [0, 0.1, 0.2, 0.3, 0.4, 0.5]}


def hidden_values(seed: int) -> dict[str, float]:
    drawn = np.random.default_rng(seed).uniform([0.1, 0.1, 0.05], [0.4, 0.7, 0.35])
    return dict(zip(FAR_START, drawn.tolist(), strict=True))


def agents(fit: calib.Calibration, truth: dict[str, float], seed: int) -> dict[str, float]:
    free = build_model(fit.task, params=list(truth))
    policies = {
        "designed": calib.learn(fit, steps=AGENT_STEPS, seed=seed),
        "uniform": agent_in(free, LearnConfig(steps=AGENT_STEPS, seed=seed), Uniform(free)),
    }
    return {
        name: calib.evaluate(policy, fit.env, values=truth, episodes=2000, seed=seed).mean
        for name, policy in policies.items()
    }


def clone_divergence(log: Path, env: str, truth: dict[str, float]) -> list[float]:
    """KL(planner || clone) on fresh states, at first and after each 200 updates."""
    simulator, rng = (
        make_simulator(build_model(open_task(env), fix=truth), 64),
        np.random.default_rng(0),
    )
    planner, views, seen, chances = Planner(simulator), simulator.reset(rng), [], []
    for _ in range(80):
        seen.append(views.copy())
        chances.append(planner.probabilities())
        views, _, ended, _ = simulator.step(planner(views, rng))
        if ended.any():
            views[ended] = simulator.reset(rng, ended)
    views, p, curve = np.concatenate(seen), np.concatenate(chances), []

    class Measure(Callback):
        def on_train_epoch_start(self, trainer: Trainer, clone: CategoricalCloning) -> None:
            log_q = log_softmax(clone.export().logits(views), axis=1)
            curve.append(round(float((p * (np.log(p) - log_q)).sum(axis=1).mean()), 4))

        on_train_end = on_train_epoch_start

    data = Transitions.of(calib.load_dataset(log))
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = Trainer(max_epochs=40, callbacks=[Measure()], enable_model_summary=False, **quiet)
    trainer.fit(CategoricalCloning(data, 3), RandomBatches(data, 256, 200))
    return curve


def measure(study: str, view: str, seed: int) -> dict:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    truth = hidden_values(seed) | ({"obstacles": 0.26} if study == "inexact" else {})
    with tempfile.TemporaryDirectory() as folder:
        log = calib.collect(ENVS[view], Path(folder) / "log.hdf5", TRANSITIONS, truth, seed=seed)
        if study == "clone":
            return {"kl": clone_divergence(log, ENVS[view], truth)}
        began, allowed = time.perf_counter(), TENTHS if study == "inexact" else {}
        fit = calib.fit(log, init=FAR_START, allowed=allowed, seed=seed, threads=1)
    result = {"seconds": round(time.perf_counter() - began), "verdict": fit.verdict}
    searched = fit.details["searches"][fit.details["chosen"]]["values"]
    result |= {"truth": truth, "values": fit.values, "searched": searched, "weights": fit.weights}
    return result | (agents(fit, truth, seed) if (study, view) == ("exact", "symbolic") else {})


def jobs(full: bool) -> list[dict]:
    return [
        *grid(study=["exact"], view=["symbolic"], seed=seeds(full)),
        *grid(study=["exact"], view=["grey"], seed=seeds(full, 1)),
        *grid(study=["inexact"], view=["symbolic"], seed=seeds(full, 1)),
        *grid(study=["clone"], view=ENVS, seed=seeds(full, 1)),
    ]


def tables(rows: list[dict]) -> dict[str, Table]:
    symbolic, grey = (pick(rows, study="exact", view=view) for view in ENVS)
    errors = [["View", *(f"`{name}`" for name in FAR_START), "Time"]]
    for label, own, key in [
        ("Symbolic", symbolic, "values"),
        ("... before the refinement", symbolic, "searched"),
        ("Grey", grey, "values"),
    ]:
        cells = ([abs(row[key][name] - row["truth"][name]) for row in own] for name in FAR_START)
        seconds = middle(column(own, "seconds"), " s") if key == "values" else ""
        errors.append([label, *map(middle, cells), seconds])
    weights = [dict(found["obstacles"]) for found in column(rows, "weights", study="inexact")]
    shares = (
        middle(np.round([found[value] for found in weights], 2)) for value in TENTHS["obstacles"]
    )
    returns = (", ".join(map(number, column(symbolic, key))) for key in ("designed", "uniform"))
    return {
        "levels": errors,
        "level_weights": [["Value", *map(str, TENTHS["obstacles"])], ["Weight", *shares]],
        "level_agents": [["Trained in", "Designed levels", "Uniform levels"], ["Return", *returns]],
    }


def plots(rows: list[dict]) -> dict:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.4))
    for row in pick(rows, study="clone"):
        label = "{view}, seed {seed}".format(**row)
        axes.plot(200 * np.arange(len(row["kl"])), row["kl"], label=label)
    axes.set(xlabel="updates", ylabel="KL(planner || clone), nats")
    axes.legend(frameon=False)
    return {"clone": figure}
