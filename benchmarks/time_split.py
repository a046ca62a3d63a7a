"""Where the time goes: inside MuJoCo, in networks, or elsewhere. A timer samples the stack."""

import linecache
import re
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FrameType

import numpy as np

import calib
from benchmarks.bodies import FAR_START, SHORT_OTED, bundled_policy, log_of, random_truth, seeds
from benchmarks.noise import noisy_log
from benchmarks.tables import Table, column, distinct, grid, middle, pick

TIMED = True
PARTS = ("physics", "networks", "overhead")
_CALLS_MUJOCO = re.compile(r"mujoco\.[mM]j|\.compile\(")
_SOLVING = ("solve", "_iterate")  # the two replay methods' loops
_INTERVAL, _LEAST_SECONDS = 0.001, 3.0


def jobs(full: bool) -> list[dict]:
    everything = ["replay", "noisy-replay", "oted", "garat", "ppo", "sac"]
    if full:
        return grid(
            work=everything, body=["Hopper", "HalfCheetah", "Walker2d", "Ant"], seed=seeds(full)
        )
    return [
        *grid(work=["replay"], body=["HalfCheetah", "Walker2d", "Ant"], seed=[2]),
        *grid(work=everything, body=["Hopper"], seed=[2]),
    ]


def part_of(frame: FrameType) -> str:
    """A signal's handler runs as a native call returns, so the innermost line made that call."""
    module = frame.f_globals["__name__"]
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
    if module.startswith("mujoco") or _CALLS_MUJOCO.search(line):
        return "physics"
    computes = module.startswith(("torch", "calib.policies")) or {"torch", "th"} & set(
        frame.f_globals
    )
    return "networks" if computes and "lightning" not in module else "overhead"


def sample(work: Callable[[], object]) -> tuple[Counter, Counter, int]:
    """Seconds by part, in all and within a replay's solver, and how often the work was done."""
    whole, solving, repeats = Counter(), Counter(), 0
    last = began = time.perf_counter()

    def note(_: int, frame: FrameType) -> None:
        nonlocal last
        seconds, part = time.perf_counter() - last, part_of(frame)
        whole[part] += seconds
        if any(caller.f_code.co_name in _SOLVING for caller, _ in traceback.walk_stack(frame)):
            solving[part] += seconds
        last = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
    while time.perf_counter() - began < _LEAST_SECONDS:
        work()
        repeats += 1
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    return whole, solving, repeats


def prepare(work: str, body: str, seed: int) -> Callable[[], object]:
    rng, policy = np.random.default_rng(seed), bundled_policy(body)
    truth = random_truth(body, rng)
    if "replay" not in work:
        calib.learn(env=body, steps=1)  # PyTorch's imports, which `commands` counts
    if work in ("ppo", "sac"):
        return partial(calib.learn, env=body, algo=work, steps=150_000 if work == "ppo" else 15_000)
    log = log_of(body, policy, 10_000, rng, truth)
    fit = partial(calib.fit, env=body, engine="current", seed=seed)
    fit(log)
    if work == "garat":
        return partial(fit, log, backend=work, policy=policy)
    if work == "oted":
        return partial(fit, log, backend=work, init=FAR_START, oted=SHORT_OTED)
    return partial(
        fit, noisy_log(body, truth, 0.03, rng) if "noisy" in work else log, init=FAR_START
    )


def measure(work: str, body: str, seed: int) -> dict:
    whole, solving, repeats = sample(prepare(work, body, seed))
    result = {part: 100 * whole[part] / whole.total() for part in PARTS}
    if "replay" in work:
        result["solver"] = 100 * solving["physics"] / solving.total()
    return result | {"seconds": whole.total() / repeats}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [
        ["Work", "Body", "Time", "MuJoCo", "Networks", "The rest", "MuJoCo, within the solver"]
    ]
    for cell in grid(work=distinct(rows, "work"), body=distinct(rows, "body")):
        if own := pick(rows, **cell):
            shares = (column(own, key) for key in (*PARTS, "solver"))
            cells = (middle(np.round(share), "%") if share else "" for share in shares)
            table.append([*cell.values(), middle(column(own, "seconds"), " s"), *cells])
    return {"time_split": table}
