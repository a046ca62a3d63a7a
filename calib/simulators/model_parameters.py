"""The parameters of a MuJoCo model, and the entries that each one sets."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import mujoco
import numpy as np

from calib.simulators.parameters import Parameter, Target, expand_values, select

# Changing these fields makes constants that MuJoCo derives from them stale.
_INERTIAL_FIELDS = {"body_mass", "body_inertia", "dof_armature"}
_ANY, _POSITIVE = (-math.inf, math.inf), (1e-12, math.inf)


def model_field(model: mujoco.MjModel, name: str) -> np.ndarray:
    return getattr(model.opt, name[4:]) if name.startswith("opt.") else getattr(model, name)


def _target(model: mujoco.MjModel, field: str, index: object, unit: float | None) -> Target:
    """The entries at `index`, keeping their proportions at value `unit`, or set outright."""
    array = model_field(model, field)
    entries = np.arange(array.size).reshape(array.shape)[index].ravel()  # type: ignore[call-overload]
    return Target(field, entries, array.flat[entries] / unit if unit else np.ones(len(entries)))


def _mass_targets(model: mujoco.MjModel, bodies: object, unit: float) -> tuple[Target, ...]:
    return tuple(_target(model, field, bodies, unit) for field in ("body_mass", "body_inertia"))


def _gain_targets(model: mujoco.MjModel, actuators: slice | int) -> tuple[Target, ...]:
    # Force is gain * ctrl + bias, and each is linear in its first three coefficients.
    fields = ("actuator_gainprm", "actuator_biasprm")
    return tuple(_target(model, field, np.s_[actuators, :3], 1.0) for field in fields)


def _whole_model_parameters(model: mujoco.MjModel) -> list[Parameter]:
    friction = float(model.geom_friction[:, 0].max())
    frictions = _target(model, "geom_friction", np.s_[:, 0], friction)
    gravity = _target(model, "opt.gravity", np.s_[2:], None)
    every, driven = np.s_[:], np.isin(model.dof_jntid, model.actuator_trnid[:, 0])
    dry = _target(model, "dof_frictionloss", driven, None)
    return [
        Parameter("friction", friction, 0.02, 5.0, (frictions,)),
        Parameter("gain", 1.0, 0.05, 5.0, _gain_targets(model, every), _ANY),
        Parameter("gravity", float(model.opt.gravity[2]), -30.0, 0.0, (gravity,), _ANY),
        Parameter("mass", 1.0, 0.05, 20.0, _mass_targets(model, every, 1.0), _POSITIVE),
        Parameter("damping", 1.0, 0.0, 20.0, (_target(model, "dof_damping", every, 1.0),)),
        Parameter("armature", 1.0, 0.0, 20.0, (_target(model, "dof_armature", every, 1.0),)),
        Parameter("stiffness", 1.0, 0.0, 20.0, (_target(model, "jnt_stiffness", every, 1.0),)),
        Parameter(
            "frictionloss", float(np.median(model.dof_frictionloss[driven])), 0.0, 50.0, (dry,)
        ),
    ]


def _element_parameters(model: mujoco.MjModel) -> list[Parameter]:
    parameters = []
    for body in range(1, model.nbody):
        name, mass = model.body(body).name or f"body{body}", float(model.body_mass[body])
        if mass > 0:
            targets = _mass_targets(model, [body], mass)
            parameters.append(
                Parameter(f"mass:{name}", mass, mass / 50, mass * 50, targets, _POSITIVE)
            )
    for geom in range(model.ngeom):
        name, friction = model.geom(geom).name or f"geom{geom}", float(model.geom_friction[geom, 0])
        targets = (_target(model, "geom_friction", np.s_[[geom], 0], None),)
        parameters.append(Parameter(f"friction:{name}", friction, 0.02, 5.0, targets))
    for actuator in range(model.nu):
        name = model.actuator(actuator).name or model.joint(model.actuator_trnid[actuator, 0]).name
        parameters.append(
            Parameter(f"gain:{name}", 1.0, 0.05, 5.0, _gain_targets(model, actuator), _ANY)
        )
    for joint in np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE):
        name, dofs = model.joint(joint).name or f"joint{joint}", model.dof_jntid == joint
        for kind, field, index, least_high in (
            ("damping", "dof_damping", dofs, 20.0),
            ("armature", "dof_armature", dofs, 5.0),
            ("frictionloss", "dof_frictionloss", dofs, 50.0),
            ("stiffness", "jnt_stiffness", [joint], 500.0),
        ):
            value = float(model_field(model, field)[index][0])
            high, targets = max(20 * value, least_high), (_target(model, field, index, None),)
            parameters.append(Parameter(f"{kind}:{name}", value, 0.0, high, targets))
    return parameters


def find_parameters(
    model: mujoco.MjModel, patterns: Iterable[str], strict: bool = True
) -> list[Parameter]:
    """The parameters that `patterns` name, in order and without repeats. `*` is a wildcard."""
    known = _whole_model_parameters(model)
    patterns = list(patterns)
    if not {parameter.name for parameter in known}.issuperset(patterns):
        known += _element_parameters(model)
    return select(known, patterns, strict)


def read_value(model: mujoco.MjModel, parameter: Parameter) -> float:
    """The parameter's present value, going by most of the entries that it sets."""
    field, entries, per_unit = parameter.targets[0]
    used = per_unit != 0
    values = model_field(model, field).flat[entries[used]] / per_unit[used]
    return float(np.median(values)) if used.any() else parameter.nominal


def write_values(
    parameters: Sequence[Parameter],
    values: np.ndarray,
    field_of: Callable[[str], np.ndarray],
    rows: np.ndarray,
) -> bool:
    """Write (rows, parameters) `values` to fields whose first axis counts simulations.

    Returns whether derived constants must be refreshed.
    """
    # An element's own value is written last, so that it wins over a whole-model factor.
    order = sorted(range(len(parameters)), key=lambda column: ":" in parameters[column].name)
    for column in order:
        for target in parameters[column].targets:
            field = field_of(target.field)
            entries = np.unravel_index(target.entries, field.shape[1:])
            field[(rows[:, None], *entries)] = values[:, column, None] * target.per_unit
    return any(t.field in _INERTIAL_FIELDS for p in parameters for t in p.targets)


def write_model(
    model: mujoco.MjModel, parameters: Sequence[Parameter], values: Sequence[float]
) -> None:
    row = np.array([values])
    if write_values(parameters, row, lambda name: model_field(model, name)[None], np.array([0])):
        mujoco.mj_setConst(model, mujoco.MjData(model))


def set_values(model: mujoco.MjModel, values: Mapping[str, float]) -> None:
    """Set parameters of a stock model in place."""
    values = expand_values(partial(find_parameters, model), values)
    write_model(model, find_parameters(model, values), list(values.values()))
