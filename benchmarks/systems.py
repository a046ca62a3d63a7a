"""Systems under random physics, and gaps that no default parameter expresses, in plain MuJoCo."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import mujoco
import numpy as np

import calib
from benchmarks.bodies import STOCK_FRICTION, bundled_policy, random_truth
from calib.models.mujoco.errors import quiet_mujoco

BODIES, ROBOTS = ("Hopper", "HalfCheetah", "InvertedPendulum"), ("servos", "motors", "pendulum")
BODY_GAPS = ("dead band", "lag", "joint range", "weak motor", "drag", "wind", "soft floor")
ROBOT_GAPS = (
    "Stribeck",
    "late torque",
    "torque limit",
    "cogging",
    "cable",
    "drag",
    "one-way friction",
)
BODY_STEPS, ROBOT_STEPS, ROBOT_RATE, ROBOT_SUBSTEPS = 2000, 1200, 100, 2
_LINK = """<body name="link{0}" pos="0 0 {1}"><joint name="j{0}" axis="0 1 0"/>
<geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3" mass="{2}" contype="0"/>"""


@dataclass
class System:
    model: mujoco.MjModel
    truth: dict[str, float]
    substeps: int
    actuate: Callable[[mujoco.MjData, np.ndarray], None] = lambda data, command: data.ctrl.put(
        range(len(command)), command
    )

    def step(self, data: mujoco.MjData, command: np.ndarray) -> None:
        for _ in range(self.substeps):
            self.actuate(data, command)
            mujoco.mj_step(self.model, data)


def make_body(name: str, rng: np.random.Generator) -> tuple[System, gymnasium.Env]:
    with quiet_mujoco():
        env = gymnasium.make(f"{name}-v5")
    model = env.unwrapped.model
    truth = random_truth(name if name in STOCK_FRICTION else "Ant", rng)
    model.geom_friction[:, 0] *= truth["friction"] / model.geom_friction[:, 0].max()
    model.actuator_gear[:] *= truth["gain"]
    model.opt.gravity[2] = truth["gravity"]
    if name not in STOCK_FRICTION:  # it touches nothing
        del truth["friction"]
    return System(model, truth, env.unwrapped.frame_skip), env


def robot_xml(name: str) -> str:
    """A hanging arm of one or two links, as its user would have it."""
    joints = range(1 if name == "pendulum" else 2)
    links = "".join(_LINK.format(n, -0.3 * n, 1 - 0.4 * n) for n in joints) + "</body>" * len(
        joints
    )
    drive = (
        '<motor joint="j{}"/>' if name == "motors" else '<position joint="j{}" kp="15" kv=".5"/>'
    )
    option = f'<option timestep="{1 / ROBOT_RATE / ROBOT_SUBSTEPS}" integrator="implicitfast"/>'
    actuators = "".join(map(drive.format, joints))
    return (
        f"<mujoco>{option}<worldbody>{links}</worldbody><actuator>{actuators}</actuator></mujoco>"
    )


def make_robot(name: str, rng: np.random.Generator) -> System:
    model, truth = mujoco.MjModel.from_xml_string(robot_xml(name)), {}
    ranges = {"armature": (0.01, 0.04), "damping": (0.1, 0.3), "frictionloss": (0.1, 0.3)}
    for kind, ends in ranges.items():
        values = getattr(model, f"dof_{kind}")
        values[:] = rng.uniform(*ends, model.nv)
        truth |= {f"{kind}:j{n}": float(value) for n, value in enumerate(values)}
    if rng.random() < 1 / 3:  # a payload
        factor = rng.uniform(1.2, 2)
        model.body_mass[-1] *= factor
        model.body_inertia[-1] *= factor
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for n in range(model.nv):
        truth |= {f"mass:link{n}": float(model.body_mass[n + 1]), f"offset:j{n}": 0.0}
        truth |= {
            f"com:link{n}:{axis}": float(at)
            for axis, at in zip("xyz", model.body_ipos[n + 1], strict=True)
        }
        truth |= {f"inertia:link{n}:{axis}": 1.0 for axis in "xyz"} | {
            f"kp:j{n}": 15.0,
            f"gain:j{n}": 1.0,
        }
    return System(model, truth | {"delay": 0.0}, ROBOT_SUBSTEPS)


def open_gap(system: System, gap: str, rng: np.random.Generator) -> None:
    """Its strength is drawn from a fivefold range, from slight to plain."""
    model, strength = system.model, 5 ** rng.uniform(-1, 0)
    limit = model.actuator_ctrlrange[:, 1]
    actuator = int(rng.integers(model.nu))
    joint = model.actuator_trnid[actuator, 0]
    dof, torque = model.jnt_dofadr[joint], 0.3 * model.actuator_gear[actuator, 0]  # a modest one
    lagged, forces = np.zeros(model.nu), [np.zeros(model.nv)] * (1 + (strength > 0.5))
    if gap == "joint range":
        model.jnt_range[joint] *= 0.5 * (1 - 0.8 * strength)
    elif gap == "weak motor":
        model.actuator_gear[actuator] *= 1 - 0.4 * strength
    elif gap == "soft floor":
        model.geom_solref[:, 0] *= 1 + 2 * strength
    elif gap == "torque limit":
        model.actuator_forcelimited[0], model.actuator_forcerange[0] = (
            1,
            np.array([-1, 1]) * (1.4 - strength),
        )

    def actuate(data: mujoco.MjData, command: np.ndarray) -> None:
        q, v = data.qpos, data.qvel
        data.ctrl = command
        if gap == "dead band":
            data.ctrl = np.sign(command) * (np.abs(command) - 0.2 * strength * limit).clip(0)
        elif gap == "lag":
            lagged[:] += (command - lagged) * min(1 / (1 + 2 * strength * system.substeps), 1)
            data.ctrl = lagged
        elif gap == "late torque":
            mujoco.mj_forward(model, data)
            forces.append(data.qfrc_actuator.copy())
            data.qfrc_applied = forces.pop(0) - forces[-1]
        elif gap == "wind":
            data.qfrc_applied[0] = strength * model.body_subtreemass[0]
        elif gap == "drag":
            data.qfrc_applied[dof] = -strength * torque * np.tanh(v[dof] * abs(v[dof]) / 25)
        elif gap == "Stribeck":
            data.qfrc_applied = (
                -strength * torque / 2 * np.tanh(v / 0.02) * np.exp(-((v / 0.8) ** 2))
            )
        elif gap == "cogging":
            data.qfrc_applied[dof] = strength * torque / 2 * np.sin(12 * q[dof])
        elif gap == "cable":
            data.qfrc_applied[dof] = -strength * torque * 4 * max(q[dof], 0)
        elif gap == "one-way friction":
            data.qfrc_applied[dof] = -strength * torque / 2 * max(v[dof], 0)

    system.actuate = actuate


def record_body(name: str, system: System, env: gymnasium.Env, rng: np.random.Generator) -> dict:
    """D4RL's columns, and the true state before each step."""
    body, rows = env.unwrapped, []
    body._step_mujoco_simulation = lambda command, _: system.step(body.data, command)
    policy = calib.load_policy(bundled_policy(name)) if name in STOCK_FRICTION else None
    observation, _ = env.reset(seed=int(rng.integers(2**31)))
    for number in range(1, BODY_STEPS + 1):
        mean = policy(observation) if policy else observation @ [[0.5], [8.0], [0.8], [1.2]]
        action = rng.normal(mean, 0.1 if policy else 0.5).clip(
            env.action_space.low, env.action_space.high
        )
        state = body.state_vector()
        successor, _, fell, _, _ = env.step(action)
        rows.append((observation, action, fell, number % 250 == 0, state))
        observation = env.reset()[0] if fell or number % 250 == 0 else successor
    keys = ("observations", "actions", "terminals", "timeouts", "states")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def record_robot(name: str, system: System, rng: np.random.Generator) -> dict:
    """Under a sum of sine waves."""
    model, times = system.model, np.arange(ROBOT_STEPS)[:, None, None] / ROBOT_RATE
    hertz = np.array([0.13, 0.47, 1.1, 2.3]) * rng.uniform(0.8, 1.2, (model.nu, 4))
    waves = np.sin(2 * np.pi * hertz * times + rng.uniform(0, 7, hertz.shape)) @ [
        1.6,
        1.2,
        0.7,
        0.4,
    ]
    commands, data, states = (
        waves * ([0.7, 0.25] if name == "motors" else 0.25),
        mujoco.MjData(model),
        [],
    )
    for command in commands:
        states.append(np.hstack([data.qpos, data.qvel]))
        system.step(data, command)
    return {"states": np.array(states), "actions": commands}


def save_robot_log(path: Path, states: np.ndarray, commands: np.ndarray) -> Path:
    names = [f"{role}{n}" for role in ("q", "dq", "u") for n in range(commands.shape[1])]
    rows = np.column_stack([np.arange(len(states)) / ROBOT_RATE, states, commands])
    np.savetxt(path, rows, "%.9g", ",", header=",".join(["time", *names]), comments="")
    return path
