"""Steps a second of `make_vec_env` and `make_env`, beside Gymnasium's own, under random actions."""

import statistics
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from common import STOCK_FRICTION, Results, stock_run

import calib
from calib.simulators.models import quiet_mujoco

SIZE, REPEATS, SECONDS = 64, 5, 0.4
ASYNC_SIZES = (2, 16)  # it takes a process for each simulation, so it is given its better size


def rate(env: gymnasium.vector.VectorEnv) -> float:
    actions = np.random.default_rng(0).uniform(-1, 1, (256, *env.action_space.shape))
    steps, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < SECONDS:
        env.step(actions[steps % len(actions)].astype(np.float32))
        steps += 1
    return steps * env.num_envs / seconds


def measure(body: str, run: Path) -> dict[str, int]:
    name = f"{body}-v5"
    envs = {
        "calib": calib.make_vec_env(run, SIZE),
        "randomised": calib.make_vec_env(run, SIZE, randomise=True),
        "calib_8": calib.make_vec_env(run, 8),
        "make_env": gymnasium.vector.SyncVectorEnv([lambda: calib.make_env(run)] * 8),
        "sync": gymnasium.make_vec(name, SIZE, "sync"),
        **{f"async_{size}": gymnasium.make_vec(name, size, "async") for size in ASYNC_SIZES},
    }
    for env in envs.values():
        env.reset(seed=0)
        for _ in range(30):  # until the bodies have reached the ground
            env.step(env.action_space.sample())
    rounds = [{key: rate(env) for key, env in envs.items()} for _ in range(REPEATS)]
    for env in envs.values():
        env.close()
    return {key: round(statistics.median(rates[key] for rates in rounds)) for key in envs}


def main() -> None:
    results = Results("environments")
    with tempfile.TemporaryDirectory() as folder, quiet_mujoco():
        for body in STOCK_FRICTION:
            rates = measure(body, stock_run(body, Path(folder)))
            fastest_async = max(rates[f"async_{size}"] for size in ASYNC_SIZES)
            results.add(
                body=body,
                **rates,
                over_sync=round(rates["calib"] / rates["sync"], 2),
                over_async=round(rates["calib"] / fastest_async, 2),
            )


if __name__ == "__main__":
    main()
