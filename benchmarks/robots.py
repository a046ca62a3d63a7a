"""Robots with default parameters: two real ones, and a simulated one with planted values.

Real robots are scored in plain MuJoCo, from the exported model and the raw log, by this file alone.
"""

import resource
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np

import calib
from benchmarks.bodies import PUBLIC_DATA, seeds
from benchmarks.tables import Table, column, grid, middle, pick

TIMED = True
LABELS = {
    "pendulum": ("Real double pendulum, windows of 0.25 s", "0.0546"),
    "tenfold": ("... from its logs ten times over", "0.0546"),
    "go2": ("Real Go2, windows of 0.5 s", ""),
    "planted": ("Simulated, 12 joints, with noise of 0.001 rad and 0.03 rad/s", ""),
}
PENDULUM, GO2 = PUBLIC_DATA / "double-pendulum", PUBLIC_DATA / "go2"
GO2_OPTIONS = {"model": GO2 / "go2.urdf", "rate": 200, "drive": "position", "kp": 20, "kd": 0.5}
POSITION_NOISE, VELOCITY_NOISE = 1e-3, 0.03  # rad and rad/s


def columns(log: np.ndarray, pattern: str, numbers: range) -> np.ndarray:
    return np.column_stack([log[pattern.format(number)] for number in numbers])


def rmse(path: Path, times, qpos, qvel, ctrl, seconds: float, shift: int = 0) -> float:
    """Over consecutive open-loop windows of the log, resampled at its usual period."""
    model, errors = mujoco.MjModel.from_xml_path(str(path)), []
    data, period = mujoco.MjData(model), round(np.median(np.diff(times)), 4)
    grid, steps = np.arange(times[0], times[-1], period), round(seconds / period)
    qpos, qvel = (np.transpose([np.interp(grid, times, c) for c in a.T]) for a in (qpos, qvel))
    ctrl = ctrl[np.searchsorted(times, grid + 1e-9) - 1]
    for first in range(shift * steps // 5, len(grid) - steps - 1, steps):
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = qpos[first], qvel[first]
        for actuator, samples in enumerate(model.actuator_history[:, 0]):
            if samples:  # as if the first command had been held
                held = np.full(samples, ctrl[first, actuator])
                mujoco.mj_initCtrlHistory(model, data, actuator, None, held)
        for row in range(first, first + steps):
            data.ctrl = ctrl[row]
            mujoco.mj_step(model, data, round(period / model.opt.timestep))
            errors.append(data.qpos - qpos[row + 1])
    return float(np.sqrt(np.square(errors).mean()))


def scores(run: Path, held_out: tuple, seconds: float) -> dict:
    """`shifted` moves the windows on by fifths of their length."""
    fitted = [round(rmse(run / "model.xml", *held_out, seconds, n), 4) for n in range(5)]
    nominal = round(rmse(run / "nominal.xml", *held_out, seconds), 4)
    return {"nominal": nominal, "fitted": fitted[0], "shifted": fitted[1:]}


def timed_fit(logs, folder: Path, seed: int, **options) -> tuple[calib.Calibration, dict]:
    began = time.perf_counter()
    fit = calib.fit(logs, folder / "run", seed=seed, **options)
    seconds, peak = (
        round(time.perf_counter() - began, 1),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    return fit, {
        "seconds": seconds,
        "megabytes": peak // 1024,
        "verdict": fit.verdict,
        "parameters": len(fit.parameters),
    }


def pendulum(folder: Path, seed: int, copies: int = 1) -> dict:
    logs, names = (
        sorted(PENDULUM.glob("trajectory*.csv")) * copies,
        ("pos_meas{}", "vel_meas{}", "tau_meas{}"),
    )
    _, result = timed_fit(
        logs, folder, seed, model=PENDULUM / "nominal.xml", columns="ctrl=tau_meas{}"
    )
    log = np.genfromtxt(PENDULUM / "heldout_acrobot_swingup.csv", delimiter=",", names=True)
    held_out = log["time"], *(columns(log, name, range(1, 3)) for name in names)
    return result | scores(folder / "run", held_out, 0.25)


def go2(folder: Path, seed: int) -> dict:
    lines = (GO2 / "legs_in_air_200Hz.csv").read_text().splitlines()
    cut = int(0.8 * len(lines))
    (folder / "first.csv").write_text("\n".join(lines[:cut]))
    _, result = timed_fit(folder / "first.csv", folder, seed, **GO2_OPTIONS)
    log = np.genfromtxt([lines[0], *lines[cut:]], delimiter=",", names=True)
    held_out = (
        np.arange(len(log)) / 200,
        *(columns(log, n, range(12)) for n in ("jpos{}", "jvel{}", "jpos{}_des")),
    )
    return result | scores(folder / "run", held_out, 0.5)


def quadruped(truth: dict[str, float]) -> str:
    """Four legs of three joints on a fixed base, with servos."""
    legs, servos = "", ""
    for leg in range(4):
        for part, (axis, end) in enumerate(
            [("1 0 0", "0 .09 0"), ("0 1 0", "0 0 -.21"), ("0 1 0", "0 0 -.21")]
        ):
            name, position = f"j{3 * leg + part}", [f"{leg} 0 1", "0 .09 0", "0 0 -.21"][part]
            keys = {
                "armature": "armature",
                "damping": "damping",
                "frictionloss": "frictionloss",
                "offset": "ref",
            }
            values = " ".join(
                f'{key}="{truth.get(f"{kind}:{name}", 0)}"' for kind, key in keys.items()
            )
            legs += f'<body pos="{position}"><joint name="{name}" axis="{axis}" {values}/>'
            shape = f'type="capsule" size=".03" fromto="0 0 0 {end}" contype="0"'
            legs += f'<geom {shape} mass="{1.2 - 0.4 * part}"/>'
            delay = f'delay="{truth["delay"]}" nsample="20" interp="linear"' if truth else ""
            servos += f'<position joint="{name}" kp="20" kv="0.5" {delay}/>'
        legs += "</body>" * 3
    head = '<compiler angle="radian"/><option timestep="0.0025" integrator="implicitfast"/>'
    return f"<mujoco>{head}<worldbody>{legs}</worldbody><actuator>{servos}</actuator></mujoco>"


def planted(folder: Path, seed: int, seconds: int = 40) -> dict:
    rng = np.random.default_rng(seed)
    ranges = {
        "armature": (0.005, 0.04),
        "damping": (0.05, 0.5),
        "frictionloss": (0.05, 0.4),
        "offset": (-0.05, 0.05),
    }
    truth = {f"{kind}:j{n}": rng.uniform(*ends) for kind, ends in ranges.items() for n in range(12)}
    truth["delay"] = rng.uniform(0.004, 0.02)
    model = mujoco.MjModel.from_xml_string(quadruped(truth))
    data, times, rows = mujoco.MjData(model), np.arange(200 * seconds) / 200, []
    hertz, phases = rng.uniform(0.1, 3, (5, 12)), rng.uniform(0, 7, (5, 12))
    for now in times:
        data.ctrl = (0.2 / np.sqrt(hertz + 0.3) * np.sin(2 * np.pi * hertz * now + phases)).sum(
            axis=0
        )
        sensed = rng.normal(data.qpos, POSITION_NOISE), rng.normal(data.qvel, VELOCITY_NOISE)
        rows.append(np.hstack([now, *sensed, data.ctrl]))
        mujoco.mj_step(model, data, 2)
    header = ",".join(
        ["time", *(f"{name}{n}" for name in ("q", "dq", "target") for n in range(12))]
    )
    np.savetxt(folder / "log.csv", rows, "%.6f", ",", header=header, comments="")
    (folder / "robot.xml").write_text(quadruped({}))
    fit, result = timed_fit(folder / "log.csv", folder, seed, model=folder / "robot.xml")
    estimates = [(value, fit.parameters[name]) for name, value in truth.items()]
    inside = [e.high is not None and e.low <= value <= e.high for value, e in estimates]
    shares = [abs(e.value / value - 1) for value, e in estimates]
    found = sum(held or share <= 0.05 for held, share in zip(inside, shares, strict=True))
    return result | {
        "in_interval": sum(inside),
        "or_within_5%": found,
        "median_error": float(np.median(shares)),
    }


def measure(robot: str, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        if robot == "tenfold":
            return pendulum(Path(folder), seed, copies=10)
        return {"pendulum": pendulum, "go2": go2, "planted": planted}[robot](Path(folder), seed)


def jobs(full: bool) -> list[dict]:
    return grid(robot=LABELS, seed=seeds(full, 1))


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Robot", "Before", "After", "Its authors' model", "Time", "Peak memory"]]
    for robot, (label, reference) in LABELS.items():
        own = pick(rows, robot=robot)
        before, after = (middle(column(own, key)) for key in ("nominal", "fitted"))
        if robot == "planted":
            before, after = (
                "",
                f"{middle(column(own, 'in_interval'))} of 49 values in their intervals",
            )
        costs = middle(column(own, "seconds"), " s"), middle(column(own, "megabytes"), " MB")
        table.append([label, before, after, reference, *costs])
    return {"robots": table}
