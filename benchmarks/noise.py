"""Design error under sensor noise, beside `mujoco.sysid` and OTED. No method is told the level."""

import itertools
import time

import numpy as np
from common import FAR_START, ROOT, STOCK_FRICTION, WORKERS, Results, design_error, random_truth

import calib
from calib.collecting import record
from calib.simulators.catalogue import build_world
from calib.simulators.tasks import find_task

PERCENTS, SEEDS = (3, 10, 50), (2, 3, 4)
METHODS = ("replay", "sysid", "sysid-robust", "oted")


def noisy_log(
    body: str, truth: dict, share: float, rng: np.random.Generator, steps: int = 10_000
) -> dict:
    """The bundled policy's, with noise that is a share of each column's deviation."""
    task = find_task(body)
    policy = calib.load_policy(ROOT / "policies" / f"{body.lower()}.npz")
    simulator = build_world(task, fix=truth, threads=1).simulator(max(steps // 1000, 1))
    log = record(simulator, task, steps, policy, rng)
    clean = log["observations"][:, : task.observed_state_size]
    noisy = rng.normal(clean, share * clean.std(axis=0))
    return {"observations": noisy} | {key: log[key] for key in ("actions", "terminals", "timeouts")}


def measure(body: str, percent: str, method: str, seed: int) -> dict:
    rng = np.random.default_rng([seed, len(body)])
    truth, extra = random_truth(body, rng), {}
    log, began = noisy_log(body, truth, int(percent[:-1]) / 100, rng), time.perf_counter()
    if method.startswith("sysid"):
        from replay_peer import run_peer

        options = {"loss": "soft_l1", "f_scale": 0.1} if method == "sysid-robust" else {}
        values, _ = run_peer(log, find_task(body), "current", seed, windows=100, **options)
    else:
        fit = calib.fit(log, backend=method, init=FAR_START, seed=seed, threads=1)
        values = fit.values
        extra = {
            "verdict": fit.verdict,
            "found": f"{fit.env} {fit.engine}",
            "rows": fit.details.get("windows"),
        }
    error, seconds = design_error(values, truth), round(time.perf_counter() - began)
    return {"error": error, "seconds": seconds, "values": values, "truth": truth, **extra}


def main() -> None:
    jobs = [
        {"body": body, "percent": f"{percent}%", "method": method, "seed": seed}
        for seed, method, body, percent in itertools.product(
            SEEDS, METHODS, STOCK_FRICTION, PERCENTS
        )
    ]
    Results("noise", resume=True).complete(measure, jobs, WORKERS)


if __name__ == "__main__":
    main()
