"""How often the 95% intervals hold the truth, and how wide they are beside the errors."""

import numpy as np

import calib
from benchmarks.bodies import FAR_START, STOCK_FRICTION, bundled_policy, log_of, random_truth
from benchmarks.noise import noisy_log
from benchmarks.tables import Table, column, grid

BODIES, STEPS = ("Hopper", "HalfCheetah"), 1000
FIRST_GROUP = {"sensor": 7, "action": 2}  # lower ones were used to set the intervals' width
TRIALS_IN_GROUP, SENSOR_NOISE, ACTION_NOISE = 10, 0.03, 0.05
NOISES = {"sensor": "3% on the observations", "action": "0.05 on the actions, unlogged"}


def jobs(full: bool) -> list[dict]:
    bodies, count = (STOCK_FRICTION, 25) if full else (BODIES, 5)
    return [
        job
        for noise, first in FIRST_GROUP.items()
        for job in grid(noise=[noise], body=bodies, seed=range(first, first + count))
    ]


def log_with_action_noise(body: str, truth: dict, rng: np.random.Generator) -> dict:
    policy = bundled_policy(body)
    return log_of(body, policy, STEPS, rng, truth, lambda _, a: rng.normal(a, ACTION_NOISE))


def measure(noise: str, body: str, seed: int) -> dict:
    trials = []
    for trial in range(TRIALS_IN_GROUP):
        rng = np.random.default_rng([seed, trial, len(body)])
        truth = random_truth(body, rng)
        if noise == "sensor":
            log = noisy_log(body, truth, SENSOR_NOISE, rng, STEPS)
        else:
            log = log_with_action_noise(body, truth, rng)
        fit = calib.fit(
            log, env=f"{body}-v5", engine="current", init=FAR_START, seed=trial, threads=1
        )
        estimates = {
            n: [truth[n], e.value, e.low, e.high] for n, e in fit.parameters.items() if n in truth
        }
        trials.append(
            {"verdict": fit.verdict, "added": len(fit.parameters) - len(truth), **estimates}
        )
    return {"trials": trials}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Noise", *map(str.capitalize, FAR_START), "Fits with a needless parameter"]]
    for noise, label in NOISES.items():
        trials = [trial for group in column(rows, "trials", noise=noise) for trial in group]
        needless = sum(trial["added"] > 0 for trial in trials)
        table.append([label, *(_coverage(column(trials, n)) for n in FAR_START), str(needless)])
    return {"intervals": table}


def _coverage(trials: list[list[float]]) -> str:
    """The width is 1 if the median error is what a normal error with these intervals would have."""
    truth, value, low, high = np.array(trials, float).reshape(-1, 4).T
    held = ~(truth < low) & ~(truth > high)  # an end may be open
    width = 0.674 / 1.96 / np.nanmedian(2 * np.abs(value - truth) / (high - low))
    return f"{held.sum()} of {len(held)}; {width:.1f}x"
