"""Verdicts, statuses and random draws, when the model is wrong and when it is right.

Every fit has default settings. It is scored on a second log, beside the error that noise alone
gives there.
"""

import tempfile
from pathlib import Path

import numpy as np

import calib
from benchmarks import systems
from benchmarks.tables import Table, grid, pick
from calib.simulators.factory import make_simulator

FIRST_SEED = 100  # lower ones were used to set the thresholds
CLEARLY_ABOVE = 1.5  # times the error of noise alone
ROUNDING = 1e-3  # of the motion in a window, which stands for the noise of a noiseless log
WINDOWS, DRAWS = 100, 40
WELL_EXCITED = ("friction", "gain", "gravity", "damping", "frictionloss")


def jobs(full: bool) -> list[dict]:
    """Right models have the gap `none`."""
    rng, found = np.random.default_rng(0), []
    for job in grid(
        seed=range(FIRST_SEED, FIRST_SEED + (45 if full else 9)),
        system=[*systems.BODIES, *systems.ROBOTS],
        noise=[False, True],
    ):
        gaps = systems.BODY_GAPS if job["system"] in systems.BODIES else systems.ROBOT_GAPS
        if job["system"] == "InvertedPendulum":  # it has one motor, and meets no limit or floor
            gaps = ("dead band", "lag", "drag", "wind")
        if job["system"] == "motors":  # a late torque is then a plain delay
            gaps = tuple(gap for gap in gaps if gap != "late torque")
        found.append(job | {"gap": str(rng.choice(gaps)) if job["seed"] % 2 == 0 else "none"})
    return found


def measure(seed: int, system: str, noise: bool, gap: str) -> dict:
    rng = np.random.default_rng([seed, noise, *system.encode()])
    with tempfile.TemporaryDirectory() as folder:
        arguments = system, gap, noise * 5 ** rng.uniform(-1, 0), rng
        fit, truth, log, deviations = (
            _fit_body(*arguments)
            if system in systems.BODIES
            else _fit_robot(*arguments, Path(folder))
        )
    estimates = {
        n: [truth[n], e.value, e.low, e.high, e.status]
        for n, e in fit.parameters.items()
        if n in truth
    }
    added = [n for n, e in fit.parameters.items() if n not in truth and e.status == "identified"]
    return {
        "verdict": fit.verdict,
        "estimates": estimates,
        "needless": len(added),
        **_scores(fit, log, deviations, rng),
    }


def _fit_body(name: str, gap: str, noise: float, rng: np.random.Generator) -> tuple:
    """Up to 5% of each column's deviation is noise."""
    system, env = systems.make_body(name, rng)
    systems.open_gap(system, gap, rng)
    log, second = (systems.record_body(name, system, env, rng) for _ in range(2))
    deviations = 0.05 * noise * log.pop("states").std(axis=0)
    deviations[: len(deviations) - log["observations"].shape[1]] = 0  # the hidden x
    log["observations"] = _sensed(
        log["observations"], deviations[-log["observations"].shape[1] :], rng
    )
    return calib.fit(log, env=f"{name}-v5", threads=1), system.truth, second, deviations


def _fit_robot(name: str, gap: str, noise: float, rng: np.random.Generator, folder: Path) -> tuple:
    """Up to 0.001 rad and 0.02 rad/s is noise."""
    system = systems.make_robot(name, rng)
    systems.open_gap(system, gap, rng)
    log, second = (systems.record_robot(name, system, rng) for _ in range(2))
    deviations = noise * np.repeat([1e-3, 2e-2], system.model.nv)
    path = systems.save_robot_log(
        folder / "log.csv", _sensed(log["states"], deviations, rng), log["actions"]
    )
    (folder / "robot.xml").write_text(systems.robot_xml(name))
    return calib.fit(path, model=folder / "robot.xml", threads=1), system.truth, second, deviations


def _sensed(values: np.ndarray, deviations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(values, deviations).astype(np.float32)


def _scores(
    fit: calib.Calibration, log: dict, deviations: np.ndarray, rng: np.random.Generator
) -> dict:
    """Errors as a fit measures them: of single steps for a body, and of 0.25 s for a robot."""
    states, is_body = log["states"], "terminals" in log
    horizon, past = (1, 14) if is_body else (systems.ROBOT_RATE // 4, 11)  # past covers any delay
    ends = np.cumsum(log["terminals"] | log["timeouts"]) if is_body else np.zeros(len(states))
    rows = np.arange(past + 1, len(states) - horizon)
    rows = rng.choice(rows[ends[rows - past - 1] == ends[rows + horizon - 1]], WINDOWS)
    steps = rows[:, None] + np.arange(horizon)
    earlier = log["actions"][rows[:, None] + np.arange(-past, 0)].reshape(WINDOWS, -1)
    simulator = make_simulator(fit.model(randomise=True, threads=1), WINDOWS, forces=False)

    def replay(starts: np.ndarray) -> np.ndarray:
        return simulator.rollout(np.hstack([starts, earlier]), log["actions"][steps])

    def error(difference: np.ndarray) -> float:
        if not is_body:
            return float(np.sqrt(np.square(difference[..., : states.shape[1] // 2]).mean()))
        typical = np.quantile(np.abs(states[rows + 1] - states[rows]), 0.8, axis=0)
        sizes = np.sort(np.sqrt(np.square(difference / typical)[:, 0, 1:].mean(axis=1)))
        return float(sizes[: int(0.95 * WINDOWS)].mean())

    starts, measured = (
        _sensed(part, deviations, rng) for part in (states[rows], states[steps + 1])
    )
    noise, predicted = measured - states[steps + 1], replay(starts)
    own = error(predicted - measured)
    floor = max(
        error(predicted - replay(states[rows]) - noise),
        ROUNDING * error(measured - starts[:, None]),
    )
    close = 0
    for values in fit.distribution.draw(rng, DRAWS):
        simulator.set_parameters(np.tile(values, (WINDOWS, 1)))
        close += error(replay(starts) - measured) <= 2 * own
    return {"over_noise": round(own / floor, 2), "close_draws": close}


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [
        [
            "Model",
            "Fits",
            "`good`",
            "`good`, yet clearly above the noise",
            "`identified` intervals that hold the truth",
            "Well-excited parameters that are `identified`",
            "Draws within twice the fit's error",
        ]
    ]
    right = pick(rows, gap="none")
    wrong = [row for row in rows if row not in right]
    groups = {
        f"{label}, {'with' if noise else 'no'} noise": pick(group, noise=noise)
        for label, group in (("Wrong", wrong), ("Right", right))
        for noise in (False, True)
    }
    for label, group in (groups | {"All": rows}).items():
        good = pick(group, verdict="good")
        estimates = [estimate for row in group for estimate in row["estimates"].values()]
        held = [
            low <= truth <= high
            for truth, _, low, high, status in estimates
            if status == "identified"
        ]
        held += [False] * sum(row["needless"] for row in group)
        excited = [
            estimate[-1] == "identified"
            for row in pick(group, gap="none")
            for name, estimate in row["estimates"].items()
            if name.partition(":")[0] in WELL_EXCITED
        ]
        above = sum(row["over_noise"] > CLEARLY_ABOVE for row in good)
        close = sum(row["close_draws"] for row in group) / (DRAWS * len(group) or 1)
        table.append(
            [
                label,
                *map(str, (len(group), len(good), above)),
                _count(held),
                _count(excited),
                f"{close:.1%}",
            ]
        )
    return {"wrong_model": table}


def _count(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else ""
