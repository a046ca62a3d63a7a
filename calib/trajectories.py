"""Held-out motion beside the simulator's, before and after the fit, as charts."""

import mujoco
import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.windows import Windows, open_loop_steps, spread, start_rows
from calib.figures import Chart, Figure
from calib.simulators.models import control_period
from calib.simulators.mujoco_world import MujocoWorld

_SECONDS = 0.5
_WINDOWS, _CHANNELS = 12, 4


def trajectory_charts(
    nominal: MujocoWorld, calibrated: MujocoWorld, held_out: Audit
) -> list[Figure]:
    """Open-loop replays. The one that is drawn has the calibrated model's median error."""
    task, model = calibrated.task, calibrated.model()
    period, horizon = control_period(task), open_loop_steps(calibrated, held_out, _SECONDS)
    rows = spread(start_rows(held_out, horizon), _WINDOWS, np.random.default_rng(0))
    windows, shown = Windows.cut(held_out, task, rows, horizon), slice(task.root_size, task.nq)
    paths = {"measured": windows.targets[..., shown]}
    for name, world in (("nominal", nominal), ("calibrated", calibrated)):
        simulator = world.simulator(len(rows), forces=False)
        paths[name] = windows.replay(simulator)[..., shown]
    times = (period * np.arange(1, horizon + 1)).tolist()
    errors = {
        name: np.sqrt(np.square(path - paths["measured"]).mean(axis=2))
        for name, path in paths.items()
    }

    charts: list[Figure] = []
    typical, names = (
        np.argsort(errors["calibrated"].mean(axis=1))[len(rows) // 2],
        _names(model)[shown],
    )
    for channel in np.sort(np.argsort(-np.ptp(paths["measured"][typical], axis=0))[:_CHANNELS]):
        lines = {
            name: list(zip(times, path[typical, :, channel], strict=True))
            for name, path in paths.items()
        }
        charts.append(Chart(names[channel], "seconds", lines, "Held-out trajectories"))
    lines = {
        name: list(zip(times, np.median(error, axis=0), strict=True))
        for name, error in errors.items()
    }
    lines["measured"] = []
    title = "Median position error (rad or m)"
    return [*charts, Chart(title, "seconds of open-loop replay", lines, "Error against horizon")]


def _names(model: mujoco.MjModel) -> list[str]:
    """For each entry of qpos."""
    names: list[str] = []
    for joint, size in enumerate(np.diff([*model.jnt_qposadr, model.nq])):
        name = model.joint(joint).name or f"joint{joint}"
        names += [name] if size == 1 else [f"{name}[{part}]" for part in range(size)]
    return names
