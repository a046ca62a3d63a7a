"""Loading a task's MuJoCo model, and exporting it with calibrated values."""

import copy
import importlib.util
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import mujoco

from calib.core.errors import InputError
from calib.models.mujoco.engines import emulate
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.mujoco.parameters import (
    LONGEST_DELAY,
    ONLY_SLIDES,
    find_parameters,
    set_values,
    write_model,
)
from calib.models.mujoco.reduction import WHOLE, Reduction
from calib.models.mujoco.task import MujocoTask

_LINEAR = 1  # reading the history between samples, which makes a delay continuous


def load_model(
    task: MujocoTask,
    engine: str = "current",
    values: Mapping[str, float] | None = None,
    delayed: bool = False,
) -> mujoco.MjModel:
    """A fresh copy of the task's model, as `engine` simulates it, with parameters at `values`.

    With `delayed`, or a delay among the values, its actuators keep a history of commands.
    """
    model = copy.copy(_stock(task, engine, delayed or _has_delay(values))[1])
    set_values(model, values or {})
    return model


def stock_model(task: MujocoTask, engine: str = "current") -> mujoco.MjModel:
    """The task's own model, only to be read: it is shared, since its textures are slow to copy."""
    return _stock(task, engine, False)[1]


def _has_delay(values: Mapping[str, float] | None) -> bool:
    return bool((values or {}).get("delay"))


def control_period(task: MujocoTask) -> float:
    return float(stock_model(task).opt.timestep * task.frame_skip)


def history_steps(task: MujocoTask) -> int:
    """How many past commands the longest delay can reach."""
    return math.ceil(LONGEST_DELAY / control_period(task)) + 1


def parse_xml(
    xml: str, assets: Mapping[str, bytes], reduction: Reduction = WHOLE
) -> mujoco.MjModel:
    try:
        with quiet_mujoco():
            if reduction == WHOLE:
                return mujoco.MjModel.from_xml_string(xml, dict(assets))
            spec = reduction.apply(mujoco.MjSpec.from_string(xml, assets=dict(assets)))
            let_centres_move(spec, spec.compile())  # a link on a held base can become simple
            return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load it: {' '.join(str(error).split())}") from error


def parse_model(task: MujocoTask, xml: str) -> mujoco.MjModel:
    """An exported model. Its values may have been edited, but not its structure."""
    model = parse_xml(xml, task.assets, task.reduction)
    stock = stock_model(task)
    for size in ("nq", "nv", "nu", "nbody", "ngeom"):
        if getattr(model, size) != getattr(stock, size):
            raise InputError(
                f"its {size} is {getattr(model, size)}, and {task.id} has {getattr(stock, size)}"
            )
    return model


def export_xml(task: MujocoTask, engine: str, values: Mapping[str, float]) -> str:
    """MJCF that compiles to `load_model(task, engine, values)`, but for the task's reduction."""
    spec = _stock(replace(task, reduction=WHOLE), engine, _has_delay(values))[0].copy()
    model = spec.compile()
    set_values(model, values)
    _copy_back(spec, model)
    return to_xml(spec)


def edit_xml(task: MujocoTask, engine: str, xml: str, values: Mapping[str, float]) -> str:
    """An exported model with some values changed, and any other edits to it kept."""
    spec = mujoco.MjSpec.from_string(xml, assets=dict(task.assets))
    if _has_delay(values):
        _keep_history(spec)
    let_centres_move(spec, spec.compile())
    model = spec.compile()
    whole = stock_model(replace(task, reduction=WHOLE), engine)
    write_model(model, find_parameters(whole, values), list(values.values()))
    _copy_back(spec, model)
    return to_xml(spec)


def to_xml(spec: mujoco.MjSpec) -> str:
    # Saving the spec as written keeps every digit; compiled values are rounded to six.
    spec.compiler.savecompiled = spec.compiler.savecanonical = False
    return spec.to_xml()


def _stock(task: MujocoTask, engine: str, delayed: bool) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    assets = tuple(task.assets.items())
    return _compiled(task.xml_file, task.xml, assets, task.reduction, engine, delayed)


@lru_cache(maxsize=64)
def _compiled(
    xml_file: str,
    xml: str | None,
    assets: tuple[tuple[str, bytes], ...],
    reduction: Reduction,
    engine: str,
    delayed: bool,
) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    if xml:
        spec = reduction.apply(mujoco.MjSpec.from_string(xml, assets=dict(assets)))
    else:
        gymnasium = importlib.util.find_spec("gymnasium")  # finds the files without the import
        assert gymnasium and gymnasium.origin
        path = Path(gymnasium.origin).parent / "envs" / "mujoco" / "assets" / xml_file
        spec = mujoco.MjSpec.from_file(str(path))
    if delayed:
        _keep_history(spec)
    # Explicit inertials must win over geoms, and settotalmass is deprecated: apply it by hand.
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    total_mass, spec.compiler.settotalmass = spec.compiler.settotalmass, -1
    model = spec.compile()
    emulate(engine, spec, model)
    if total_mass > 0:
        mujoco.mj_setTotalmass(model, total_mass)
    _copy_back(spec, model)
    let_centres_move(spec, model)
    return spec, spec.compile()


def let_centres_move(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """MuJoCo refuses to move the centre of mass of a body that it compiled as "simple"."""
    for body in spec.bodies:
        if model.body_simple[body.id] not in (0, ONLY_SLIDES) and model.body_mass[body.id]:
            body.simple = False


def _keep_history(spec: mujoco.MjSpec) -> None:
    for actuator in spec.actuators:
        if actuator.ctrlspec != mujoco.mjtCtrlInput.mjINPUT_NONE:
            actuator.nsample = math.ceil(LONGEST_DELAY / spec.option.timestep) + 1
            actuator.interp = _LINEAR


def _copy_back(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    spec.copy_back(model)
    for actuator in spec.actuators:  # which that leaves out
        actuator.delay = model.actuator_delay[actuator.id]
    # Statistics are derived; pinning them would leave them stale after the user's own edits.
    unset = mujoco.MjSpec().stat
    for name in ("meaninertia", "meanmass", "meansize", "extent", "center"):
        setattr(spec.stat, name, getattr(unset, name))
