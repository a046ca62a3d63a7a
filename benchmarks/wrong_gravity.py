"""The OTED paper's appendix F: friction and gain are fitted with gravity held at a wrong value."""

from benchmarks.bodies import (
    D4RL_BODIES,
    QUALITIES,
    log_of_quality,
    public_truth,
    scored_fit,
    seeds,
)
from benchmarks.tables import Table, column, distinct, grid, middle, pick


def jobs(full: bool) -> list[dict]:
    gravities = (-9.0, -8.0, -6.0, -4.0, -2.0) if full else (-8.0, -4.0)
    axes = {"quality": QUALITIES, "gravity": gravities, "seed": seeds(full, 1), "full": [full]}
    return [
        *grid(backend=["oted"], body=D4RL_BODIES if full else ["HalfCheetah"], **axes),
        *grid(backend=["replay"], body=D4RL_BODIES, **axes),
    ]


def measure(backend: str, body: str, quality: str, gravity: float, seed: int, full: bool) -> dict:
    truth = {name: public_truth(body)[name] for name in ("friction", "gain")}
    options = {"params": list(truth), "fix": {"gravity": gravity}, "env": body, "engine": "current"}
    return scored_fit(
        log_of_quality(body, quality, seed, full), truth, backend, seed, full, **options
    )


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Method and body", "Gravity", *QUALITIES, "Verdicts"]]
    for cell in grid(
        backend=["oted", "replay"], body=D4RL_BODIES, gravity=distinct(rows, "gravity")
    ):
        if own := pick(rows, **cell):
            errors = (middle(column(own, "error", quality=quality)) for quality in QUALITIES)
            verdicts = ", ".join(f"`{verdict}`" for verdict in sorted(distinct(own, "verdict")))
            table.append(
                ["`{backend}`, {body}".format(**cell), f"{cell['gravity']:g}", *errors, verdicts]
            )
    return {"wrong_gravity": table}
