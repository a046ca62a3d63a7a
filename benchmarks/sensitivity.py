"""The OTED paper's appendix I: agents train under offset parameters, and play under stock ones."""

import calib
from benchmarks.agents import agent_in
from benchmarks.bodies import D4RL_BODIES, public_truth, seeds
from benchmarks.tables import Table, column, distinct, grid, middle
from calib.agents.config import LearnConfig
from calib.models.catalogue import build_model, open_task

OFFSETS = {"friction": 0.5, "gain": 0.2, "gravity": 3.27}
LEAST_FRICTION = 0.05  # HalfCheetah's would be negative
SIGNS = {"-": -1, "0": 0, "+": 1}


def jobs(full: bool) -> list[dict]:
    """Reduced, only one parameter is off, or all three the same way."""
    cells = ["".join(cell.values()) for cell in grid(**dict.fromkeys(OFFSETS, "0-+"))]
    if full:
        return grid(body=D4RL_BODIES, signs=cells, seed=seeds(full), algo=["sac"], steps=[10**6])
    cells = [cell for cell in cells if cell.count("0") >= 2 or len(set(cell)) == 1]
    return grid(
        body=["HalfCheetah"], seed=seeds(full, 1), signs=cells, algo=["ppo"], steps=[300_000]
    )


def values_of(body: str, signs: str) -> dict[str, float]:
    stock = public_truth(body)
    values = {
        n: stock[n] + SIGNS[sign] * OFFSETS[n] for n, sign in zip(OFFSETS, signs, strict=True)
    }
    return values | {"friction": max(values["friction"], LEAST_FRICTION)}


def measure(body: str, signs: str, seed: int, algo: str, steps: int) -> dict:
    values = values_of(body, signs)
    model = build_model(open_task(body), fix=values, threads=1)
    policy = agent_in(model, LearnConfig(algo, steps, seed=seed))
    own, stock = (calib.evaluate(policy, body, values=v, threads=1).mean for v in (values, None))
    return {"own": round(own), "return": round(stock)}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [
        [
            "Body",
            "Friction",
            "Gain",
            "Gravity",
            "Return where it trained",
            "Return under stock physics",
        ]
    ]
    for cell in grid(body=distinct(rows, "body"), signs=distinct(rows, "signs")):
        values = (f"{value:g}" for value in values_of(**cell).values())
        table.append(
            [cell["body"], *values, *(middle(column(rows, k, **cell)) for k in ("own", "return"))]
        )
    return {"sensitivity": table}
