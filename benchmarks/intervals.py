"""How often the 95% intervals hold the truth, and how wide they are beside the errors."""

import itertools

import numpy as np
from common import FAR_START, ROOT, WORKERS, Results, random_truth
from noise import noisy_log

import calib
from calib.collecting import record
from calib.simulators.catalogue import build_world
from calib.simulators.tasks import find_task
from calib.simulators.transformed import TransformedSimulator

BODIES, STEPS = ("Hopper", "HalfCheetah"), 1000
# Lower groups under sensor noise were used to set the intervals' width.
GROUPS, TRIALS_IN_GROUP = {"sensor": range(7, 12), "action": range(2, 7)}, 10
SENSOR_NOISE, ACTION_NOISE = 0.03, 0.05


def log_with_action_noise(body: str, truth: dict, rng: np.random.Generator) -> dict:
    task = find_task(body)
    simulator = build_world(task, fix=truth, threads=1).simulator(1)
    shaken = TransformedSimulator(simulator, task, lambda _, a: rng.normal(a, ACTION_NOISE))
    return record(
        shaken, task, STEPS, calib.load_policy(ROOT / "policies" / f"{body.lower()}.npz"), rng
    )


def measure(noise: str, body: str, group: int) -> dict:
    trials = []
    for trial in range(TRIALS_IN_GROUP):
        rng = np.random.default_rng([group, trial, len(body)])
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


def summarise(rows: list[dict]) -> None:
    """`width` is 1 if the median error is what a normal error with these intervals would have."""
    for noise, name in itertools.product(("sensor", "action"), FAR_START):
        trials = [trial for row in rows if row["noise"] == noise for trial in row["trials"]]
        truth, value, low, high = (
            np.array([trial[name] for trial in trials], float).reshape(-1, 4).T
        )
        held = ~(truth < low) & ~(truth > high)  # an end may be open
        ratios = 2 * np.abs(value - truth) / (high - low)
        widths = 0.674 / 1.96 / np.nanmedian(ratios), 1 / 1.96 / np.sqrt(np.nanmean(ratios**2))
        print(
            f"{noise} {name}: {held.sum()} of {len(held)}; width",
            np.round(widths, 2),
            "(median, rms)",
        )


def main() -> None:
    jobs = [
        {"noise": noise, "body": body, "group": group}
        for noise, groups in GROUPS.items()
        for group, body in itertools.product(groups, BODIES)
    ]
    results = Results("intervals", resume=True)
    results.complete(measure, jobs, WORKERS)
    summarise(results.rows())


if __name__ == "__main__":
    main()
