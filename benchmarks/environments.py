"""Steps a second of `make_vec_env` and `make_env`, beside Gymnasium's own, under random actions."""

import statistics
import time

import gymnasium
import numpy as np

import calib
from benchmarks.bodies import STOCK_FRICTION, log_of, seeds
from benchmarks.tables import Table, column, distinct, grid, middle, pick
from calib.models.mujoco.errors import quiet_mujoco

TIMED = True
SIZE, REPEATS, SECONDS = 64, 5, 0.4
ASYNC_SIZES = (2, 16)  # it takes a process for each simulation, so it is given its better size
FORK = {"context": "fork"}  # Linux's default, which a worker process changes


def rate(env: gymnasium.vector.VectorEnv) -> float:
    actions = np.random.default_rng(0).uniform(-1, 1, (256, *env.action_space.shape))
    steps, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < SECONDS:
        env.step(actions[steps % len(actions)].astype(np.float32))
        steps += 1
    return steps * env.num_envs / seconds


@quiet_mujoco()
def measure(body: str, seed: int) -> dict[str, int]:
    run = calib.fit(log_of(body, None, 2000, np.random.default_rng(seed)))  # the stock physics
    name = f"{body}-v5"
    envs = {
        "calib": calib.make_vec_env(run, SIZE),
        "randomised": calib.make_vec_env(run, SIZE, randomise=True),
        "calib_8": calib.make_vec_env(run, 8),
        "make_env": gymnasium.vector.SyncVectorEnv([lambda: calib.make_env(run)] * 8),
        "sync": gymnasium.make_vec(name, SIZE, "sync"),
        **{f"async_{size}": gymnasium.make_vec(name, size, "async", FORK) for size in ASYNC_SIZES},
    }
    for env in envs.values():
        env.reset(seed=seed)
        for _ in range(30):  # until the bodies have reached the ground
            env.step(env.action_space.sample())
    rounds = [{key: rate(env) for key, env in envs.items()} for _ in range(REPEATS)]
    for env in envs.values():
        env.close()
    rates = {key: round(statistics.median(rates[key] for rates in rounds)) for key in envs}
    return rates | {"async": max(rates[f"async_{size}"] for size in ASYNC_SIZES)}


def jobs(full: bool) -> list[dict]:
    return grid(body=STOCK_FRICTION, seed=seeds(full, 1))


def tables(rows: list[dict]) -> dict[str, Table]:
    labels = {
        "calib": "`make_vec_env`, 64",
        "randomised": "Randomised",
        "calib_8": "With 8",
        "make_env": "`make_env`",
        "sync": "Gymnasium sync",
        "async": "Gymnasium async",
    }
    table = [["Body", *labels.values(), "Speed-ups"]]
    for body in distinct(rows, "body"):
        own = pick(rows, body=body)
        ratios = (middle([r["calib"] / r[peer] for r in own], "x") for peer in ("sync", "async"))
        table.append([body, *(middle(column(own, key)) for key in labels), ", ".join(ratios)])
    return {"environments": table}
