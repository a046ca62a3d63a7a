"""Loading a task's MuJoCo model, and exporting it with calibrated values."""

import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import mujoco

from calib.errors import InputError
from calib.simulators.engines import emulate
from calib.simulators.model_parameters import set_values
from calib.simulators.tasks import MujocoTask


@contextmanager
def quiet_mujoco() -> Iterator[None]:
    """Keep MuJoCo's warnings off the terminal and out of MUJOCO_LOG.TXT."""
    saved, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_file = quiet.logto_console = False
    quiet.set()
    try:
        yield
    finally:
        saved.set()


def load_model(
    task: MujocoTask, engine: str = "current", values: Mapping[str, float] | None = None
) -> mujoco.MjModel:
    """A fresh copy of the task's model, as `engine` simulates it, with parameters at `values`."""
    model = _stock_spec(task.xml_file, engine).compile()
    set_values(model, values or {})
    return model


def parse_model(task: MujocoTask, xml: str) -> mujoco.MjModel:
    """An exported model. Its values may have been edited, but not its structure."""
    try:
        with quiet_mujoco():
            model = mujoco.MjModel.from_xml_string(xml)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load it: {' '.join(str(error).split())}") from error
    stock = load_model(task)
    for size in ("nq", "nv", "nu", "nbody", "ngeom"):
        if getattr(model, size) != getattr(stock, size):
            raise InputError(
                f"its {size} is {getattr(model, size)}, and {task.id} has {getattr(stock, size)}"
            )
    return model


def export_xml(task: MujocoTask, engine: str, values: Mapping[str, float]) -> str:
    """Self-contained MJCF that compiles to `load_model(task, engine, values)`."""
    spec = _stock_spec(task.xml_file, engine).copy()
    model = spec.compile()
    set_values(model, values)
    _copy_back(spec, model)
    # Saving the spec as written keeps every digit; compiled values are rounded to six.
    spec.compiler.savecompiled = spec.compiler.savecanonical = False
    return spec.to_xml()


@cache
def _stock_spec(xml_file: str, engine: str) -> mujoco.MjSpec:
    gymnasium = importlib.util.find_spec("gymnasium")  # finds the files without the import
    assert gymnasium and gymnasium.origin
    path = Path(gymnasium.origin).parent / "envs" / "mujoco" / "assets" / xml_file
    spec = mujoco.MjSpec.from_file(str(path))
    # Explicit inertials must win over geoms, and settotalmass is deprecated: apply it by hand.
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    total_mass, spec.compiler.settotalmass = spec.compiler.settotalmass, -1
    model = spec.compile()
    emulate(engine, spec, model)
    if total_mass > 0:
        mujoco.mj_setTotalmass(model, total_mass)
    _copy_back(spec, model)
    return spec


def _copy_back(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    spec.copy_back(model)
    # Statistics are derived; pinning them would leave them stale after the user's own edits.
    unset = mujoco.MjSpec().stat
    for name in ("meaninertia", "meanmass", "meansize", "extent", "center"):
        setattr(spec.stat, name, getattr(unset, name))
