"""Reading a further log as a finished fit read its own, with the run's models to replay it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import mujoco

from calib.core.errors import InputError
from calib.datasets.audit import audit, shift_in
from calib.datasets.episodes import Episodes
from calib.datasets.kinematics import Kinematics, refuse_normalised
from calib.datasets.log import Log, require_enough
from calib.datasets.sources import Source, are_logs, load_dataset, require_logs
from calib.datasets.velocities import with_velocities
from calib.estimation.losses import TRAJECTORY_SECONDS, Loss, StepLoss, TrajectoryLoss
from calib.estimation.windows import open_loop_steps
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.specs import control_period, stock_model, to_xml
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import is_known, parse_id, with_layout
from calib.models.robot.loading import load_robot
from calib.models.robot.task import NOMINAL
from calib.problems.config import FitConfig
from calib.problems.timing import best_period, period_finding, with_frame_skip
from calib.problems.trials import best_variant
from calib.runs.calibration import Calibration


class Replay(NamedTuple):
    """Both models step at the log's own rate."""

    nominal: MujocoModel
    calibrated: MujocoModel
    log: Log
    loss: Loss


def reread(
    calibration: Calibration, config: FitConfig, folder: Path | None, source: Source
) -> Replay:
    """`config` holds the fit's settings, and the conventions that it found."""
    model = calibration.model(threads=config.threads)
    if not isinstance(model, MujocoModel):
        raise InputError(
            f"A check replays logs from their states, and calib cannot set {calibration.env}'s. "
            "Fit the new logs with `calib fit`, and compare the two runs."
        )
    loss: Loss = StepLoss()
    if calibration.files:
        calibrated, log = _read_robot(model, config, folder, source)
        loss = TrajectoryLoss(open_loop_steps(calibrated.task, log, TRAJECTORY_SECONDS))
    else:
        calibrated, log = _read_body(model, config, shift_in(calibration.data.findings), source)
    task, fitted = calibrated.task, model.task
    periods = control_period(task), control_period(fitted)
    if model.transformer and not math.isclose(*periods):
        raise InputError(
            f"{log.episodes.origin.name} has a period of {periods[0]:.4g} s, and the run's action "
            f"transformer was learned at {periods[1]:.4g} s. Record at that rate."
        )
    start = MujocoModel.build(
        task, params=list(calibration.start), fix=calibration.fixed, threads=config.threads
    )
    nominal = start.at(calibration.start[name] for name in start.names).nominal
    return Replay(nominal, calibrated, log, loss)


def _read_body(
    model: MujocoModel, config: FitConfig, shift: int, source: Source
) -> tuple[MujocoModel, Log]:
    if are_logs(source):
        raise InputError(f"{source} looks like a robot's log, and the run is of {model.task.id}.")
    episodes = with_velocities(load_dataset(source, config.max_rows), model.task)
    task = _layout(episodes, model)
    log = audit(episodes, task, shift)
    require_enough(log, "a check")
    motion = Kinematics.of(log, task)
    refuse_normalised(replace(log, findings=motion.findings()))
    if set(motion.frame_skips) != {task.frame_skip}:
        # Only the period is kept of this trial, and none of its values.
        variants, plain = [(task, model.engine)], FitConfig(threads=config.threads)
        logged = best_variant(episodes, variants, plain, shift)
        skip = best_period(episodes, variants, plain, logged).model.task.frame_skip
        task = with_frame_skip(task, skip)
        log = audit(episodes, task, shift)
    findings = [*log.findings, *Kinematics.of(log, task).findings()]
    if task.frame_skip != model.task.frame_skip:
        findings.append(period_finding(log.rows_read, task, model.task))
    return replace(model, task=task), replace(log, findings=tuple(findings))


def _layout(episodes: Episodes, model: MujocoModel) -> MujocoTask:
    """The run's task, observing what this dataset observes."""
    origin, fitted = episodes.origin, model.task
    if origin.env_id and is_known(origin.env_id) and parse_id(origin.env_id)[0] != fitted.body:
        raise InputError(f"{origin.name} is of {origin.env_id}, and the run is of {fitted.id}.")
    task = None
    if not episodes.has_images:
        task = with_layout(fitted, episodes.observations, episodes.actions.shape[1])
    # A transformer reads the observations as the fit's own data had them.
    if task is None or (model.transformer and task.hidden_size != fitted.hidden_size):
        raise InputError(
            f"{origin.name} has {episodes.widths}, but the run's {fitted.id} has "
            f"{fitted.observation_size} and {fitted.action_size}. Give logs of the same system."
        )
    return task


def _read_robot(
    model: MujocoModel, config: FitConfig, folder: Path | None, source: Source
) -> tuple[MujocoModel, Log]:
    from calib.problems.robot_reading import read_robot  # PyArrow is slow to import

    if folder is None:
        raise InputError("A robot's logs are read as config.yaml says. Give the run's folder.")
    require_logs(source)
    # The run's own copy has the drives and the base that the fit gave the user's file.
    prepared = replace(
        config, model=str(folder / NOMINAL), drive="model", kp=[], kd=[], base="auto"
    )
    # What the fit decided stands, even where this log alone would suggest something else.
    prepared = replace(prepared, degrees=bool(config.degrees), find_conventions=False)
    robot = replace(load_robot(prepared), reduction=model.task.reduction)
    if config.drive != "model":  # a URDF's order of joints survives only in its added actuators
        robot.joints = [actuator.target for actuator in robot.spec.actuators]
    read_as, log, _ = read_robot(source, prepared, robot)
    require_enough(log, "a check")
    if read_as.action_size != model.task.action_size:
        raise InputError(f"{source} lacks commands that the fitted logs had. Log the same ones.")

    task, timestep = model.task, float(stock_model(read_as).opt.timestep)
    model = replace(
        model, task=replace(task, frame_skip=read_as.frame_skip, conditions=read_as.conditions)
    )
    if math.isclose(timestep, stock_model(task).opt.timestep):
        return model, log
    own, fitted = (_with_timestep(task, str(xml), timestep) for xml in (task.xml, model.model_xml))
    return replace(model, task=replace(model.task, xml=own), model_xml=fitted), log


def _with_timestep(task: MujocoTask, xml: str, timestep: float) -> str:
    spec = mujoco.MjSpec.from_string(xml, assets=dict(task.assets))
    for actuator in spec.actuators:  # the history of commands must still reach as far back
        actuator.nsample = math.ceil(actuator.nsample * spec.option.timestep / timestep)
    spec.option.timestep = timestep
    spec.compile()
    return to_xml(spec)
