"""The parameters of a MuJoCo model, and the entries that each one sets."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import mujoco
import numpy as np

from calib.models.mujoco.actuators import (
    MOTOR_KD,
    MOTOR_KP,
    RESISTANCE,
    actuator_name,
    driven_dofs,
    feedback,
    is_dc_motor,
    servo_stiffness,
)
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.parameters import Parameter, Target, expand_values, select

# Changing these fields makes constants that MuJoCo derives from them stale.
_INERTIAL_FIELDS = {"body_mass", "body_inertia", "body_ipos", "body_pos", "dof_armature", "qpos0"}
LONGEST_DELAY = 0.1  # s; a servo loop with more would hardly be stable
_SERVO_BANDWIDTH = 50.0  # rad/s; few position loops are faster
_SMALLEST_BODY = 1e-3  # m, so that a point mass's centre has a range too
_LEAST_REACH = 0.1  # m; a body at its parent's origin may be misplaced too
_FRICTIONS = 0.02, 5.0  # from ice to more than any rubber
_GAINS = 0.05, 5.0  # from a failing drive to a wrong gear stage
_LEAST_SHIFT = 1e-5  # m; MuJoCo takes a centre of mass within 1e-6 of the origin to be on it
# `body_simple` of a body that cannot turn. It must stay simple, or its contacts become stiffer.
ONLY_SLIDES = 2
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


def _gain_targets(model: mujoco.MjModel, actuators: np.ndarray) -> tuple[Target, ...]:
    """MuJoCo has no factor on a feedforward input, so that alone is not scaled."""
    motors = is_dc_motor(model)[actuators]
    # Force is gain * ctrl + bias, and each is linear in its first three coefficients.
    targets = [
        _target(model, field, np.s_[actuators[~motors], :3], 1.0)
        for field in ("actuator_gainprm", "actuator_biasprm")
    ]
    # A DC motor's force goes with its controller's gains, or else with 1 / resistance.
    controller = np.ix_(actuators[motors], [MOTOR_KP, MOTOR_KD])
    resistance = _target(model, "actuator_gainprm", np.s_[actuators[motors], RESISTANCE], 1.0)
    targets += [
        _target(model, "actuator_gainprm", controller, 1.0),
        resistance._replace(reciprocal=True),
    ]
    return tuple(target for target in targets if target.entries.size)


def _whole_model_parameters(model: mujoco.MjModel) -> list[Parameter]:
    friction = float(model.geom_friction[:, 0].max(initial=0))
    frictions = _target(model, "geom_friction", np.s_[:, 0], friction)
    gravity = _target(model, "opt.gravity", np.s_[2:], None)
    every, driven = np.s_[:], driven_dofs(model)
    driven |= not driven.any()
    dry = _target(model, "dof_frictionloss", driven, None)
    return [
        Parameter("friction", friction, *_FRICTIONS, (frictions,)),
        Parameter("gain", 1.0, *_GAINS, _gain_targets(model, np.arange(model.nactuator)), _ANY),
        Parameter("gravity", float(model.opt.gravity[2]), -30.0, 0.0, (gravity,), _ANY),
        Parameter("mass", 1.0, 0.05, 20.0, _mass_targets(model, every, 1.0), _POSITIVE),
        Parameter("damping", 1.0, 0.0, 20.0, (_target(model, "dof_damping", every, 1.0),)),
        Parameter("armature", 1.0, 0.0, 20.0, (_target(model, "dof_armature", every, 1.0),)),
        Parameter("stiffness", 1.0, 0.0, 20.0, (_target(model, "jnt_stiffness", every, 1.0),)),
        Parameter(
            "frictionloss", float(np.median(model.dof_frictionloss[driven])), 0.0, 50.0, (dry,)
        ),
        # MuJoCo delays by a whole timestep or more, or not at all.
        Parameter(
            "delay",
            float(model.actuator_delay.max()),
            model.opt.timestep,
            LONGEST_DELAY,
            (_target(model, "actuator_delay", model.actuator_ctrlnum > 0, None),),
            (0, LONGEST_DELAY),
            size=0.02,
            can_be_off=True,
        ),
    ]


def _body_parameters(model: mujoco.MjModel, body: int) -> Iterator[Parameter]:
    name, mass = model.body(body).name or f"body{body}", float(model.body_mass[body])
    targets = _mass_targets(model, [body], mass)
    yield Parameter(f"mass:{name}", mass, mass / 50, mass * 50, targets, _POSITIVE)
    moments, centre = model.body_inertia[body] / mass, model.body_ipos[body]
    size = max(float(np.linalg.norm(centre) + np.sqrt(moments.max())) / 2, _SMALLEST_BODY)
    inertia = Target("body_inertia", 3 * body + np.arange(3), np.zeros(3), moments, body)
    for axis, letter in enumerate("xyz"):
        at, moved = float(centre[axis]), (_target(model, "body_ipos", np.s_[[body], axis], None),)
        if model.body_simple[body] == ONLY_SLIDES:  # no motion depends on its centre of mass
            moved = (moved[0]._replace(per_unit=np.zeros(1), base=at),)
        yield Parameter(
            f"com:{name}:{letter}",
            at,
            at - 4 * size,
            at + 4 * size,
            moved,
            _ANY,
            size=size,
            keeps_range=True,
            least_step=_LEAST_SHIFT,
        )
        # The mass's spread along one principal axis adds to the moments about the other two. Any
        # three positive spreads make a valid inertia.
        spread = max(moments.sum() / 2 - moments[axis], 0) * (np.arange(3) != axis)
        stretched = inertia, inertia._replace(per_unit=spread, base=-spread, adds=True)
        yield Parameter(
            f"inertia:{name}:{letter}", 1.0, 0.01, 100.0, stretched, _POSITIVE, size=3.0
        )


def _place_parameters(model: mujoco.MjModel, body: int) -> Iterator[Parameter]:
    name, place = model.body(body).name or f"body{body}", model.body_pos[body]
    size = max(float(np.linalg.norm(place)), _LEAST_REACH)
    for axis, (letter, at) in enumerate(zip("xyz", place.tolist(), strict=True)):
        moved = (_target(model, "body_pos", np.s_[[body], axis], None),)
        yield Parameter(f"pos:{name}:{letter}", at, at - size, at + size, moved, _ANY, size=size)


def _actuator_parameters(model: mujoco.MjModel, actuator: int) -> Iterator[Parameter]:
    name, gains = actuator_name(model, actuator), _gain_targets(model, np.array([actuator]))
    yield Parameter(f"gain:{name}", 1.0, *_GAINS, gains, _ANY)
    if not (servo := feedback(model, actuator)):
        return
    kp, kd = (servo.sign * model_field(model, servo.field)[actuator, [servo.kp, servo.kd]]).tolist()
    stiffness = [_target(model, servo.field, np.s_[[actuator], servo.kp], kp)]
    if not is_dc_motor(model)[actuator]:  # a position actuator multiplies its target by kp here
        stiffness.append(_target(model, "actuator_gainprm", np.s_[[actuator], 0], kp))
    yield Parameter(f"kp:{name}", kp, kp / 20, kp * 20, tuple(stiffness), _POSITIVE)
    damping = _target(model, servo.field, np.s_[[actuator], servo.kd], None)
    damping = damping._replace(per_unit=np.full(1, servo.sign))
    yield Parameter(f"kd:{name}", kd, 0.0, max(20 * kd, kp), (damping,))


def _joint_parameters(model: mujoco.MjModel, joint: int) -> Iterator[Parameter]:
    name, dofs = model.joint(joint).name or f"joint{joint}", model.dof_jntid == joint
    # This sets the size of a value that the model leaves at zero. A light link says nothing of the
    # geared motor that drives it, but the servo's stiffness does.
    inertia = max(float(model.dof_M0[dofs][0]), servo_stiffness(model, joint) / _SERVO_BANDWIDTH**2)
    for kind, field, index, least_high, size in (
        ("damping", "dof_damping", dofs, 20.0, 20 * inertia),
        ("armature", "dof_armature", dofs, 5.0, inertia),
        ("frictionloss", "dof_frictionloss", dofs, 50.0, 40 * inertia),
        ("stiffness", "jnt_stiffness", [joint], 500.0, 100 * inertia),
    ):
        value = float(model_field(model, field)[index][0])
        high, targets = max(20 * value, least_high), (_target(model, field, index, None),)
        yield Parameter(f"{kind}:{name}", value, 0.0, high, targets, size=max(value, size))
    # With the joint's reference moved, qpos is what the encoder reads: the true angle plus this.
    address = [model.jnt_qposadr[joint]]
    shifted = []
    for field, index in (("qpos0", address), ("qpos_spring", address), ("jnt_range", [joint])):
        if field != "jnt_range" or model.jnt_limited[joint]:
            base = model_field(model, field)[index].ravel()
            shifted.append(_target(model, field, index, None)._replace(base=base))
    yield Parameter(f"offset:{name}", 0.0, -0.3, 0.3, tuple(shifted), _ANY, size=0.1)


def _element_parameters(model: mujoco.MjModel) -> Iterator[Parameter]:
    for body in np.flatnonzero(model.body_mass > 0).tolist():
        yield from _body_parameters(model, body)
    floating = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]  # placed by qpos
    for body in np.setdiff1d(np.arange(1, model.nbody), floating).tolist():
        yield from _place_parameters(model, body)
    for geom in range(model.ngeom):
        name, friction = model.geom(geom).name or f"geom{geom}", float(model.geom_friction[geom, 0])
        targets = (_target(model, "geom_friction", np.s_[[geom], 0], None),)
        yield Parameter(f"friction:{name}", friction, *_FRICTIONS, targets)
    for actuator in range(model.nactuator):
        yield from _actuator_parameters(model, actuator)
    for joint in np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE).tolist():
        yield from _joint_parameters(model, joint)


def find_parameters(
    model: mujoco.MjModel, patterns: Iterable[str], strict: bool = True
) -> list[Parameter]:
    """The parameters that `patterns` name, in order and without repeats. `*` is a wildcard."""
    patterns = list(patterns)
    known = _whole_model_parameters(model) if patterns else []
    if not {parameter.name for parameter in known}.issuperset(patterns):
        known += _element_parameters(model)
    return select(known, patterns, strict)


def read_values(
    parameter: Parameter, field_of: Callable[[str], np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """The parameter's value in these simulations, going by most of the entries that it sets."""
    for target in parameter.targets:
        if (used := target.per_unit != 0).any():
            if target.adds:  # a spread of mass, which is in two moments and not in the third
                body = rows, target.per_kg_of
                moments = field_of("body_inertia")[body] / field_of("body_mass")[body][:, None]
                return moments @ np.where(used, 0.5, -0.5) / target.per_unit.max()
            held = field_of(target.field)[rows].reshape(len(rows), -1)[:, target.entries]
            values = np.median((held - target.base)[:, used] / target.per_unit[used], axis=1)
            return 1 / values if target.reciprocal else values
    return np.full(len(rows), parameter.nominal)


def read_value(model: mujoco.MjModel, parameter: Parameter) -> float:
    return float(read_values(parameter, partial(_as_batch, model), np.array([0]))[0])


def _as_batch(model: mujoco.MjModel, field: str) -> np.ndarray:
    return model_field(model, field)[None]


def write_values(
    parameters: Sequence[Parameter],
    values: np.ndarray,
    field_of: Callable[[str], np.ndarray],
    rows: np.ndarray,
) -> bool:
    """Write (rows, parameters) `values` to fields whose first axis counts simulations.

    Returns whether derived constants must be refreshed.
    """
    # An element's own value wins over a whole-model factor, and inertia follows the final mass.
    writes = [(column, target) for column, p in enumerate(parameters) for target in p.targets]
    writes.sort(key=lambda w: (w[1].adds, w[1].per_kg_of is not None, ":" in parameters[w[0]].name))
    for column, target in writes:
        field = field_of(target.field)
        index = rows[:, None], *np.unravel_index(target.entries, field.shape[1:])
        factor = values[:, column, None]
        new = target.base + (1 / factor if target.reciprocal else factor) * target.per_unit
        if target.per_kg_of is not None:
            new = new * field_of("body_mass")[rows, target.per_kg_of, None]
        field[index] = field[index] + new if target.adds else new
    return any(t.field in _INERTIAL_FIELDS for p in parameters for t in p.targets)


def write_model(
    model: mujoco.MjModel, parameters: Sequence[Parameter], values: Sequence[float]
) -> None:
    row = np.array([values])
    if write_values(parameters, row, partial(_as_batch, model), np.array([0])):
        with quiet_mujoco():
            mujoco.mj_setConst(model, mujoco.MjData(model))


def set_values(model: mujoco.MjModel, values: Mapping[str, float]) -> None:
    """Set parameters of a stock model in place."""
    if not values:
        return
    values = expand_values(partial(find_parameters, model), values)
    write_model(model, find_parameters(model, values), list(values.values()))
