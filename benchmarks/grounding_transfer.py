"""The GARAT paper's Figure 2: agents of each method, scored on a heavier body."""

import itertools
import tempfile

from agents import agent_in, stock_agent
from common import WORKERS, Results

import calib
from calib.agents.config import LearnConfig
from calib.simulators.catalogue import build_world, open_task

TARGETS = {
    "InvertedPendulum": {"mass:pole": 100.0},
    "Hopper": {"mass:torso": 6.0},
    "HalfCheetah": {"mass": 20 / 14},
    "Walker2d": {"mass:torso": 10.0},
}
STEPS = {
    "InvertedPendulum": 100_000,
    "Hopper": 800_000,
    "HalfCheetah": 800_000,
    "Walker2d": 800_000,
}
FURTHER_SHARE = 0.75  # of those steps, for every method that trains the simulator's agent on
BASELINES = {"ane": {"action_noise": 0.3}, "rarl": {"adversary": 0.2}}
SEEDS = (2, 3, 4)


def measure(body: str, method: str, seed: int) -> dict:
    target, further, extra = TARGETS[body], int(FURTHER_SHARE * STEPS[body]), {}
    options = {"seed": seed, "threads": 1}
    if method == "target":
        world = build_world(open_task(body), fix=target, threads=1)
        policy = agent_in(world, LearnConfig("ppo", STEPS[body], seed=seed))
    else:
        policy = stock_agent(body, "ppo", STEPS[body], seed)
    if method in BASELINES:
        policy = calib.learn(env=body, policy=policy, steps=further, **BASELINES[method], **options)
    elif method in ("garat", "gat"):
        with tempfile.TemporaryDirectory() as folder:
            turns = calib.adapt(
                policy, body, folder, values=target, steps=further // 2, backend=method, **options
            )
            last = calib.load(turns[-1].folder / "run").validation
        policy, extra = (
            turns[-1].policy,
            {"error_share": last.calibrated_error / last.nominal_error},
        )
    score = calib.evaluate(policy, body, values=target, seed=1000 + seed, threads=1)
    return {"return": round(score.mean), **extra}


def main() -> None:
    methods = ["simulator", "target", "garat", "gat", *BASELINES]
    jobs = [
        {"body": body, "method": method, "seed": seed}
        for body, method, seed in itertools.product(TARGETS, methods, SEEDS)
    ]
    results = Results("grounding_transfer", resume=True)
    # The simulator's agents come first, since the other methods share their folders.
    results.complete(measure, [job for job in jobs if job["method"] == "simulator"], WORKERS)
    results.complete(measure, jobs, WORKERS)


if __name__ == "__main__":
    main()
