"""The GARAT paper's Figure 2: agents of each method, scored on a heavier body."""

import tempfile

import calib
from benchmarks.agents import agent_in, stock_agent
from benchmarks.bodies import seeds
from benchmarks.tables import Table, column, grid, pick, scaled_return
from calib.agents.config import LearnConfig
from calib.models.catalogue import build_model, open_task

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
TURNS, TRANSITIONS = 2, 2000  # with the last policy's trial, 5,000 in the target
BASELINES = {"ane": {"action_noise": 0.3}, "rarl": {"adversary": 0.2}}
METHODS = {
    "simulator": "The simulator",
    "target": "The target",
    "garat": "GARAT",
    "gat": "GAT",
    "ane": "ANE",
    "rarl": "RARL",
    "stacked": "GARAT with `--params auto`",
}


def jobs(full: bool) -> list[dict]:
    if full:
        return grid(method=METHODS, body=TARGETS, seed=seeds(full), times=[5])
    return [
        *grid(method=["simulator", "target", "garat"], body=TARGETS, seed=seeds(full)),
        *grid(method=["gat", *BASELINES], body=["InvertedPendulum", "Hopper"], seed=seeds(full)),
        *grid(method=["stacked"], body=["Hopper"], seed=seeds(full)),
    ]


def measure(body: str, method: str, seed: int, times: int = 1) -> dict:
    """`times` multiplies the agents' steps."""
    target, steps, options = TARGETS[body], times * STEPS[body], {"seed": seed, "threads": 1}
    further = int(FURTHER_SHARE * steps)

    def score(policy: object) -> int:
        return round(calib.evaluate(policy, body, values=target, seed=1000 + seed, threads=1).mean)

    if method == "target":
        model = build_model(open_task(body), fix=target, threads=1)
        return {"return": score(agent_in(model, LearnConfig("ppo", steps, seed=seed)))}
    policy = stock_agent(body, "ppo", steps, seed)
    if method in BASELINES:
        policy = calib.learn(env=body, policy=policy, steps=further, **BASELINES[method], **options)
    elif method != "simulator":
        options |= (
            {"backend": "garat", "params": "auto"} if method == "stacked" else {"backend": method}
        )
        options |= {"turns": TURNS, "transitions": TRANSITIONS, "steps": further // TURNS}
        with tempfile.TemporaryDirectory() as folder:
            turns = calib.adapt(policy, body, folder, values=target, **options)
            return {"return": score(folder), "turns": [score(turn.policy) for turn in turns]}
    return {"return": score(policy)}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Trained in", *TARGETS]]
    for method, label in METHODS.items():
        cells = []
        for body in TARGETS:
            used = column(rows, "seed", body=body, method=method)  # the scale takes the same seeds
            own = [row for row in pick(rows, body=body) if row["seed"] in used]
            returns = [column(own, "return", method=m) for m in (method, "simulator", "target")]
            cells.append(scaled_return(*returns))
        table.append([label, *cells])
    return {"grounding_transfer": table}
