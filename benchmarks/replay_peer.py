"""The replay backend against `mujoco.sysid`, on the same file in the same run.

The peer is handed the right environment and engine, trustworthy windows, controls repeated at
the physics rate (it interpolates linearly), and sensor times shifted by one physics step.
Only its optimiser is timed. Our time is all of `calib.fit`, from opening the file.
"""

import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco import sysid

import calib
from benchmarks.bodies import FAR_START, PUBLIC_DATA, body_of, design_error, public_truth, seeds
from benchmarks.tables import Table, column, distinct, grid, middle, pick
from calib.datasets.audit import audit, is_clipped
from calib.estimation.windows import spread, start_rows
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.specs import export_xml
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import find_task

FILES = ("dropo/hopper10000", "opolo/Hopper-v2_score3500", "opolo/HalfCheetah-v2_score6000")
TIMED = True
WINDOWS = 50
WINDOW_SECONDS = 0.08  # 10 steps of Hopper; the peer does not converge on 10 of HalfCheetah


def spec_with_sensors(task: MujocoTask, engine: str) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(export_xml(task, engine, {}))
    kinds, joint = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_JOINT
    for kind, joints in (
        (kinds.mjSENS_JOINTPOS, spec.joints[1:]),
        (kinds.mjSENS_JOINTVEL, spec.joints),
    ):
        for item in joints:
            spec.add_sensor(
                name=f"{kind.name}_{item.name}", type=kind, objtype=joint, objname=item.name
            )
    return spec


def peer_parameters(task: MujocoTask, spec: mujoco.MjSpec) -> sysid.ParameterDict:
    frictions = np.array([geom.friction[0] for geom in spec.geoms])

    def friction(spec, parameter):
        for geom, share in zip(spec.geoms, frictions / frictions.max(), strict=True):
            geom.friction[0] = share * parameter.value[0]

    def gain(spec, parameter):
        for actuator in spec.actuators:
            actuator.gainprm[0] = parameter.value[0]

    def gravity(spec, parameter):
        spec.option.gravity[2] = parameter.value[0]

    parameters = sysid.ParameterDict()
    ours = MujocoModel.build(task, params=list(FAR_START)).free  # the same search ranges
    for p, modifier in zip(ours, (friction, gain, gravity), strict=True):
        parameters.add(sysid.Parameter(p.name, FAR_START[p.name], p.low, p.high, modifier=modifier))
    return parameters


def run_peer(
    source: Path | dict, task: MujocoTask, engine: str, seed: int, windows: int = WINDOWS, **options
) -> tuple[dict[str, float], float]:
    data, spec = audit(calib.load_dataset(source), task), spec_with_sensors(task, engine)
    model, episodes, skip = spec.compile(), data.episodes, task.frame_skip
    horizon = round(WINDOW_SECONDS / (skip * model.opt.timestep))
    rows = start_rows(data, horizon + 1)
    clipped = is_clipped(task.state(episodes.next_observations), task).any(axis=1)
    rows = rows[~clipped[rows[:, None] + np.arange(horizon)].any(axis=1)]
    times = np.arange((horizon + 1) * skip) * model.opt.timestep
    starts, controls, sensors = [], [], []
    for row in spread(rows, windows, np.random.default_rng(seed)):
        starts.append(sysid.create_initial_state(model, *np.split(data.states[row], [task.nq])))
        held = np.repeat(episodes.actions[row : row + horizon + 1], skip, axis=0)
        controls.append(sysid.TimeSeries(times, held.astype(float)))
        measured = episodes.next_observations[row : row + horizon].astype(float)
        sensors.append(
            sysid.TimeSeries.from_names(times[skip::skip] + model.opt.timestep, measured, model)
        )
    names = [str(index) for index in range(len(starts))]
    sequences = sysid.ModelSequences("body", spec, names, starts, controls, sensors)
    residual, parameters = (
        sysid.build_residual_fn(models_sequences=[sequences]),
        peer_parameters(task, spec),
    )
    started = time.perf_counter()
    fitted, _ = sysid.optimize(parameters, residual, optimizer="scipy", verbose=False, **options)
    return {name: float(fitted[name].value[0]) for name in FAR_START}, time.perf_counter() - started


def jobs(full: bool) -> list[dict]:
    return grid(data=FILES, seed=seeds(full))


def measure(data: str, seed: int) -> dict:
    path, truth, env = PUBLIC_DATA / f"{data}.hdf5", public_truth(data), f"{body_of(data)}-v4"
    calib.fit(path)  # imports, which the peer's time leaves out too
    values, peer_seconds = run_peer(path, find_task(env), "2.0", seed)
    started = time.perf_counter()
    ours = calib.fit(path, env=env, engine="2.0", init=FAR_START, seed=seed)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "error": design_error(ours.values, truth),
        "peer_seconds": peer_seconds,
        "peer_error": design_error(values, truth),
    }


def tables(rows: list[dict]) -> dict[str, Table]:
    table = [["Data", "calib", "Error", "`mujoco.sysid`", "Error", "Speed-up"]]
    units = {"seconds": " s", "error": "", "peer_seconds": " s", "peer_error": ""}
    for data in distinct(rows, "data"):
        own = pick(rows, data=data)
        cells = (middle(column(own, key), unit) for key, unit in units.items())
        ratios = [row["peer_seconds"] / row["seconds"] for row in own]
        table.append([f"`{data.split('/')[0]}` {body_of(data)}", *cells, middle(ratios, "x")])
    return {"replay_peer": table}
