"""Motion in the test data, beside the simulator's, before and after the fit, as charts."""

import mujoco
import numpy as np

from calib.core.figures import Chart, Figure
from calib.datasets.log import Log
from calib.estimation.windows import Windows, open_loop_steps, spread, start_rows
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.specs import control_period

_SECONDS = 0.5  # about one stride
_WINDOWS, _CHANNELS = 12, 4  # enough for a median, and two rows of the page


def trajectory_charts(nominal: Model, calibrated: Model, test: Log) -> list[Figure]:
    """Open-loop replays. The one that is drawn has the calibrated model's median error."""
    if not isinstance(calibrated, MujocoModel):
        return []
    task, model = calibrated.task, calibrated.stock
    period, horizon = control_period(task), open_loop_steps(task, test, _SECONDS)
    rows = spread(start_rows(test, horizon), _WINDOWS, np.random.default_rng(0))
    windows, shown = Windows.cut(test, task, rows, horizon), slice(task.root_size, task.nq)
    paths = {"measured": windows.targets[..., shown]}
    paths["nominal"], paths["calibrated"] = (
        windows.predicted_by(m)[..., shown] for m in (nominal, calibrated)
    )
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
        charts.append(Chart(names[channel], "seconds", lines, "Test trajectories"))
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
