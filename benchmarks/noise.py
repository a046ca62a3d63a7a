"""Design error under sensor noise, beside `mujoco.sysid` and OTED. No method is told the level."""

import numpy as np

from benchmarks.bodies import (
    STOCK_FRICTION,
    bundled_policy,
    design_error,
    log_of,
    random_truth,
    scored_fit,
    seeds,
)
from benchmarks.tables import Table, column, distinct, grid, middle, pick
from calib.models.mujoco.task_ids import find_task

METHODS = {
    "replay": "replay",
    "oted": "OTED",
    "sysid": "mujoco.sysid",
    "sysid-robust": "mujoco.sysid, robust",
}
_PEERS_BODIES = ("Hopper", "HalfCheetah")


def jobs(full: bool) -> list[dict]:
    levels = ["1%", "3%", "5%", "10%", "20%", "50%"] if full else ["3%", "10%", "50%"]
    ours = grid(method=["replay", "oted"], body=STOCK_FRICTION, percent=levels, seed=seeds(full, 1))
    peers = grid(method=list(METHODS)[2:], body=_PEERS_BODIES, percent=levels, seed=seeds(full, 1))
    if full:
        return [*ours, *peers]
    return [
        *ours,
        *peers,
        *grid(method=["replay"], body=_PEERS_BODIES, percent=levels[:2], seed=seeds(full)[1:]),
        *grid(method=["oted"], body=STOCK_FRICTION, percent=levels[:1], seed=seeds(full)[1:]),
    ]


def noisy_log(
    body: str, truth: dict, share: float, rng: np.random.Generator, steps: int = 10_000
) -> dict:
    """The bundled policy's, with noise that is a share of each column's deviation."""
    log = log_of(body, bundled_policy(body), steps, rng, truth)
    clean = log["observations"][:, : find_task(body).observed_state_size]
    noisy = rng.normal(clean, share * clean.std(axis=0))
    return {"observations": noisy} | {key: log[key] for key in ("actions", "terminals", "timeouts")}


def measure(body: str, percent: str, method: str, seed: int) -> dict:
    """Our methods have their default settings."""
    rng = np.random.default_rng([seed, len(body)])
    truth = random_truth(body, rng)
    log = noisy_log(body, truth, int(percent[:-1]) / 100, rng)
    if not method.startswith("sysid"):
        return scored_fit(log, truth, method, seed, full=True) | {"truth": truth}

    from benchmarks.replay_peer import run_peer

    options = {"loss": "soft_l1", "f_scale": 0.1} if method == "sysid-robust" else {}
    values, _ = run_peer(log, find_task(body), "current", seed, windows=100, **options)
    return {"error": design_error(values, truth), "values": values, "truth": truth}


def tables(rows: list[dict]) -> dict[str, Table]:
    levels = distinct(rows, "percent")
    table = [["Body", "Method", *levels]]
    for cell in grid(body=STOCK_FRICTION, method=METHODS):
        if own := pick(rows, **cell):
            errors = (middle(column(own, "error", percent=level)) for level in levels)
            table.append([cell["body"], METHODS[cell["method"]], *errors])
    return {"noise": table}


def plots(rows: list[dict]) -> dict:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(STOCK_FRICTION), figsize=(10, 2.8), sharey=True)
    for panel, body in zip(panels, STOCK_FRICTION, strict=True):
        for method, label in METHODS.items():
            own = pick(rows, body=body, method=method)
            levels = distinct(own, "percent")
            errors = [np.median(column(own, "error", percent=level)) for level in levels]
            panel.loglog([int(level[:-1]) for level in levels], errors, "o-", label=label)
        panel.set(title=body, xlabel="noise, %")
        panel.set_xticks([3, 10, 50], ["3", "10", "50"])
        panel.minorticks_off()
    panels[0].set_ylabel("design error")
    panels[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return {"noise": figure}
