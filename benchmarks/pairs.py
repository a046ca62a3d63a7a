"""The OTED paper's appendix G: two of the three parameters are fitted, and the third is right."""

from benchmarks.bodies import (
    D4RL_BODIES,
    QUALITIES,
    log_of_quality,
    public_truth,
    scored_fit,
    seeds,
)
from benchmarks.tables import Table, column, grid, middle, pick

SETS = ("friction,gain,gravity", "friction,gain", "friction,gravity", "gain,gravity")
PAPER = {  # its Table 5, in the order of SETS
    ("HalfCheetah", "expert"): (0.064, 0.067, 0.147, 0.094),
    ("HalfCheetah", "mixed"): (0.061, 0.044, 0.668, 0.368),
    ("HalfCheetah", "medium"): (0.071, 0.026, 0.422, 0.203),
    ("Hopper", "expert"): (0.196, 0.032, 0.361, 0.161),
    ("Hopper", "mixed"): (0.621, 0.289, 0.185, 0.206),
    ("Hopper", "medium"): (0.203, 0.144, 0.226, 0.306),
    ("Walker2d", "expert"): (0.101, 0.069, 0.212, 0.305),
    ("Walker2d", "mixed"): (0.144, 0.317, 0.489, 0.135),
    ("Walker2d", "medium"): (0.287, 0.108, 0.475, 0.298),
}


def jobs(full: bool) -> list[dict]:
    axes = {"quality": QUALITIES, "params": SETS, "seed": seeds(full, 1), "full": [full]}
    return [
        *grid(backend=["oted"], body=D4RL_BODIES if full else ["HalfCheetah"], **axes),
        *grid(backend=["replay"], body=D4RL_BODIES, **axes),
    ]


def measure(backend: str, body: str, quality: str, params: str, seed: int, full: bool) -> dict:
    truth = {name: public_truth(body)[name] for name in params.split(",")}
    log = log_of_quality(body, quality, seed, full)
    return scored_fit(log, truth, backend, seed, full, params=params, env=body, engine="current")


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Data", "Method", "All three", *(names.replace(",", ", ") for names in SETS[1:])]]
    for (body, quality), figures in PAPER.items():
        if ours := pick(rows, backend="oted", body=body, quality=quality):
            table.append([f"{body} {quality}", "the paper", *map(str, figures)])
            table.append(["", "OTED", *(middle(column(ours, "error", params=p)) for p in SETS)])
    replays = (middle(column(rows, "error", backend="replay", params=p)) for p in SETS)
    return {"pairs": [*table, ["All nine", "replay", *replays]]}
