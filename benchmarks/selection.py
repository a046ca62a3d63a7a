"""The OTED paper's appendices H and J: how many searches to run, and how to choose among them."""

import numpy as np
from scipy.special import comb

import calib
from benchmarks.bodies import (
    D4RL_BODIES,
    FAR_START,
    QUALITIES,
    SHORT_OTED,
    design_error,
    log_of_quality,
    public_truth,
)
from benchmarks.tables import Table, column, grid, number, pick

COUNTS = (2, 5, 10, 15, 20, 25)
RULES = {"log_ratio": -1, "deviation": 1}  # the sign that puts the preferred search first


def jobs(full: bool) -> list[dict]:
    bodies, count = (D4RL_BODIES, 25) if full else (["HalfCheetah"], 6)
    return grid(body=bodies, seed=range(2, 2 + count), quality=QUALITIES, full=[full])


def measure(body: str, quality: str, seed: int, full: bool) -> dict:
    """One search, with no refinement. In full, a SAC agent then trains in its simulator."""
    oted = ({} if full else SHORT_OTED) | {"seeds": 1, "refinement": {"rounds": 0}}
    options = {"backend": "oted", "env": body, "engine": "current", "seed": seed, "threads": 1}
    fit = calib.fit(log_of_quality(body, quality, 2, full), init=FAR_START, oted=oted, **options)
    (search,) = fit.details["searches"]
    result = search | {"error": design_error(search["values"], public_truth(body))}
    if full:
        agent = calib.learn(fit, algo="sac", steps=1_000_000, seed=seed, threads=1)
        result["score"] = calib.evaluate(agent, body, threads=1).d4rl_score
    return result


def expected(outcomes: list[float], count: int) -> float:
    """The mean, over all subsets of `count`, of the outcome that comes first in the list."""
    later = np.arange(len(outcomes))[::-1]
    return float(comb(later, count - 1) @ outcomes / comb(len(outcomes), count))


def tables(rows: list[dict]) -> dict[str, Table]:
    cells = [pick(rows, **cell) for cell in grid(body=D4RL_BODIES, quality=QUALITIES)]
    counts = [
        1,
        *(count for count in COUNTS if count <= min((len(c) for c in cells if c), default=0)),
    ]
    table = [["Data", "Measure", "Rule", *(f"{count} of them" for count in counts)]]
    for own in filter(None, cells):
        for cell in grid(key=[k for k in ("error", "score") if k in own[0]], rule=RULES):
            rule = cell["rule"]
            outcomes = column(sorted(own, key=lambda row: RULES[rule] * row[rule]), cell["key"])
            figures = (number(expected(outcomes, count)) for count in counts)
            table.append(["{body} {quality}".format(**own[0]), cell["key"], f"`{rule}`", *figures])
    return {"selection": table}
