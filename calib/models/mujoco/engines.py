"""Making today's MuJoCo behave like the releases that recorded older datasets.

| Engine  | Releases      | What differs from today                     |
| 2.0     | before 2.1.1  | capsule inertia, and contact margins        |
| 3.2     | 2.1.1 to 3.4  | contact margins                             |
"""

import re

import mujoco
import numpy as np

from calib.core.errors import InputError

ENGINES = ("current", "3.2", "2.0")


def engine_of_release(release: str) -> str:
    """The engine that a MuJoCo release number, such as `3.2.3`, behaves as."""
    number = tuple(int(part) for part in re.findall(r"\d+", release))
    return "2.0" if number < (2, 1, 1) else "3.2" if number < (3, 5) else "current"


def emulate(engine: str, spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Edit `model`, which was compiled from `spec`."""
    if engine not in ENGINES:
        raise InputError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    if engine != "current":
        # A contact used to take the larger of two margins and now takes their sum. Halving is
        # exact where all geoms share one margin, as in every task here.
        model.geom_margin[:] /= 2
    if engine == "2.0":
        old = _with_cylinders_for_capsules(spec, model)
        for name in ("body_mass", "body_inertia", "body_ipos", "body_iquat"):
            getattr(model, name)[:] = getattr(old, name)


def _with_cylinders_for_capsules(spec: mujoco.MjSpec, model: mujoco.MjModel) -> mujoco.MjModel:
    """Before 2.1.1 a capsule weighed as much as a cylinder longer by one radius."""
    spec = spec.copy()
    spec.compile()  # gives the copy's geoms their ids
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
            radius, half_length, _ = model.geom_size[geom.id]
            geom.type = mujoco.mjtGeom.mjGEOM_CYLINDER
            geom.size = [radius, half_length + radius / 2, 0]
            geom.fromto[0] = np.nan  # MuJoCo's mark for "not given"
            geom.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
            geom.pos, geom.quat = model.geom_pos[geom.id], model.geom_quat[geom.id]
    return spec.compile()
