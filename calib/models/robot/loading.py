"""Loading the user's MJCF or URDF, and making it ready to be driven by a log."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.models.actions import ActionBounds
from calib.models.mujoco.actuators import actuator_name
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.mujoco.reduction import WHOLE, Reduction
from calib.models.mujoco.specs import to_xml
from calib.models.mujoco.task_ids import MAX_FRAME_SKIP
from calib.models.robot import urdf
from calib.models.robot.config import RobotConfig
from calib.models.robot.task import ASSETS, RobotTask

MOST_JOINTS, MOST_BYTES = 100, 2**30  # more than a humanoid with hands has
_STARTS = 32  # logged states, from which an environment's episodes begin
_ACTION_MARGIN = 0.1  # of half a command's logged range; the fit says little far beyond that
_URDF_TIMESTEP = 0.0025  # s, at most; near MuJoCo's default, and it divides the usual periods
_SPARE_STEP = 1e-3  # of a timestep; a period that is this little too long was only rounded
_FREE, _BALL = mujoco.mjtJoint.mjJNT_FREE, mujoco.mjtJoint.mjJNT_BALL


@dataclass
class Robot:
    """A model that is being prepared. `changes` says in words how it differs from the file."""

    name: str
    spec: mujoco.MjSpec
    joints: list[str]  # those that a log holds, in the file's order
    changes: list[str]
    from_urdf: bool
    reduction: Reduction = WHOLE

    def compile(self, whole: bool = False) -> mujoco.MjModel:
        """The model as calib simulates it, or with `whole` as it is exported."""
        try:
            with quiet_mujoco():
                return (self.spec if whole else self.reduction.apply(self.spec)).compile()
        except ValueError as error:
            raise _unloadable(self.name, error) from error

    def leave_idle(self, inputs: list[str]) -> None:
        idle = (*self.reduction.idle_inputs, *inputs)
        self.reduction = replace(self.reduction, idle_inputs=idle)
        self.changes += [
            f"The log has no column for the actuators' {name} input. It is zero in the fit, and no "
            "action of calib's environments. model.xml keeps it."
            for name in inputs
        ]

    def match_period(self, period: float) -> int:
        """Make the timestep divide the log's period. Returns the physics steps in one."""
        timestep = _URDF_TIMESTEP if self.from_urdf else self.spec.option.timestep
        steps = math.ceil(period / timestep - _SPARE_STEP)
        if steps > MAX_FRAME_SKIP:
            raise InputError(
                f"{self.name} takes {steps:,} timesteps for each sample of the log, and the limit "
                f"is {MAX_FRAME_SKIP:,}. Give the model a longer timestep."
            )
        if not math.isclose(period / steps, self.spec.option.timestep):
            self.spec.option.timestep = period / steps
            self.changes.append(
                f"The timestep is {period / steps:.4g} s, to divide the log's period."
            )
        return steps

    def lift_limits(self, names: list[str]) -> None:
        for name in names:
            self.spec.joint(name).limited = mujoco.mjtLimited.mjLIMITED_FALSE
            self.changes.append(
                f"The log goes beyond the limits of {name}, so they were switched off."
            )

    def task(self, frame_skip: int, states: np.ndarray, commands: np.ndarray) -> RobotTask:
        """The finished task, given the logged states and commands."""
        xml, assets = self.bundle()
        options = {
            "frame_skip": frame_skip,
            "action_limit": _action_bounds(self.compile(), commands).to_limit(),
            "changes": self.changes,
            "holds_base": self.reduction.holds_base,
            "idle_inputs": list(self.reduction.idle_inputs),
            "starts": states[np.linspace(0, len(states) - 1, _STARTS).astype(int)].tolist(),
        }
        return RobotTask.of(self.name, xml, assets, options)

    def bundle(self) -> tuple[str, dict[str, bytes]]:
        """One MJCF text, and the files that it names, all in one folder."""
        spec, assets, names = self.spec, dict[str, bytes](), dict[Path, str]()
        self.compile(whole=True)  # names each asset that has no name after its file
        for items, directory in (
            ("meshes", "meshdir"),
            ("hfields", "meshdir"),
            ("skins", "meshdir"),
            ("textures", "texturedir"),
        ):
            for item in getattr(spec, items):
                folder = Path(
                    spec.modelfiledir, getattr(item.compiler, directory, getattr(spec, directory))
                )
                if item.file:
                    item.file = _bundled(folder / item.file, names, assets)
                if items == "textures" and any(item.cubefiles):
                    item.cubefiles = [
                        f and _bundled(folder / f, names, assets) for f in item.cubefiles
                    ]
        spec.meshdir = spec.texturedir = ""
        spec.assets, spec.strippath = assets, False
        self.compile(whole=True)
        return to_xml(spec), assets


def _action_bounds(model: mujoco.MjModel, commands: np.ndarray) -> ActionBounds:
    """A little more than each command's logged range, within its ctrlrange."""
    allowed = np.where(
        model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-np.inf], [np.inf]]
    )
    applied = commands.clip(*allowed)
    low, high = applied.min(axis=0), applied.max(axis=0)
    # A command that never changed has no range to go by, and an agent still needs one.
    margin = _ACTION_MARGIN * np.where(high > low, (high - low) / 2, np.maximum(np.abs(high), 1))
    return ActionBounds.of(np.clip([low - margin, high + margin], *allowed))


def _bundled(path: Path, names: dict[Path, str], assets: dict[str, bytes]) -> str:
    if path not in names:
        taken = f"{ASSETS}/{path.name}".lower() in map(str.lower, assets)
        names[path] = f"{ASSETS}/{f'{len(names)}-' * taken}{path.name}"
        assets[names[path]] = path.read_bytes()
    return names[path]


def load_robot(config: RobotConfig) -> Robot:
    path = Path(str(config.model))
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise InputError(f"--model {path} is not a file of at most 1 GiB. Give an MJCF or a URDF.")
    try:
        # Comments go first: they often hold `--`, which strict XML forbids and MuJoCo allows.
        text = re.sub(rb"<!--.*?(-->|\Z)", b"", path.read_bytes(), flags=re.DOTALL).lstrip()
        with quiet_mujoco():
            is_urdf = re.search(rb"<robot[\s>]", text)
            robot = _from_urdf(ElementTree.fromstring(text), path) if is_urdf else _from_mjcf(path)
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError) as error:
        raise _unloadable(path.name, error) from error
    if not 0 < len(robot.joints) <= MOST_JOINTS:
        raise InputError(
            f"{path.name} has {len(robot.joints)} joints. Give a model with 1 to {MOST_JOINTS}."
        )
    _set_base(robot, config)
    _add_drives(robot, config)
    _check_supported(robot.compile(), path.name)
    return robot


def _check_supported(model: mujoco.MjModel, name: str) -> None:
    if (model.jnt_type == _BALL).any() or (model.jnt_type[1:] == _FREE).any():
        raise InputError(
            f"{name} has a ball joint or a loose body, which no log column can set. Use hinge and "
            "slide joints."
        )
    for unsupported, cause in (
        (
            model.actuator_actnum > 0,
            "has its own state, which no log column can set. Take out its dyntype, timeconst, ki, "
            "slewmax, inductance, thermal or lugre",
        ),
        (model.actuator_outnum > 1, "drives several axes. Use one actuator for each joint"),
    ):
        if unsupported.any():
            actuator = actuator_name(model, int(unsupported.argmax()))
            raise InputError(f"In {name}, the actuator {actuator} {cause}.")
    if not model.nu:
        raise InputError(f"No actuator of {name} takes a command. Give one of them an input.")


def _unloadable(name: str, error: Exception) -> InputError:
    return InputError(f"{name} cannot be loaded as MJCF or URDF: {' '.join(str(error).split())}")


def _from_mjcf(path: Path) -> Robot:
    # MuJoCo chooses its parser by the suffix, and knows neither .XML nor .mjcf.
    name = str(path) if path.suffix == ".xml" else f"{path}.xml"
    spec = mujoco.MjSpec.from_file(name, include={name: path.read_bytes()})
    with quiet_mujoco():
        spec.compile()
    joints = sorted((joint for joint in spec.joints if joint.type != _FREE), key=lambda j: j.id)
    for joint in joints:
        joint.name = joint.name or f"joint{joint.id}"
    return Robot(path.name, spec, [joint.name for joint in joints], [], from_urdf=False)


def _from_urdf(root: ElementTree.Element, path: Path) -> Robot:
    changes = urdf.repair(root, path)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for geom in spec.geoms:
        geom.contype = 0  # a URDF's collision shapes overlap at its joints
    changes.append("The URDF became MJCF, with the implicitfast integrator and no self-collision.")
    return Robot(
        path.name, spec, [str(j.get("name")) for j in urdf.moving_joints(root)], changes, True
    )


def _set_base(robot: Robot, config: RobotConfig) -> None:
    spec, free = robot.spec, [joint for joint in robot.spec.joints if joint.type == _FREE]
    if config.base == "fixed" and free:
        robot.reduction = Reduction(holds_base=True)
        robot.changes.append(
            "The fit and calib's environments hold the base where the model puts it. model.xml "
            "keeps its free joint."
        )
    elif not free and (
        config.base == "floating" or (config.base == "auto" and "base" in config.columns)
    ):
        spec.worldbody.first_body().add_freejoint(name="floating_base")
        robot.changes.append("The base floats.")
        if robot.from_urdf:
            spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
            robot.changes.append("A floor was added at z = 0.")


def _add_drives(robot: Robot, config: RobotConfig) -> None:
    spec, count = robot.spec, len(robot.joints)
    if bool(spec.actuators) == (config.drive != "model"):
        if spec.actuators:
            raise InputError(f"{robot.name} has its own actuators. Leave --drive out.")
        raise InputError(
            f"{robot.name} has no actuators. Say what the logged commands are, with --drive "
            "torque, or --drive position --kp KP --kd KD."
        )
    if spec.actuators:
        return
    if config.kp and not {len(config.kp), len(config.kd)} <= {1, count}:
        raise InputError(f"--kp and --kd each take one number, or one for each of {count} joints.")
    gains = (np.resize(values, count) for values in (config.kp, config.kd))
    for name, kp, kd in zip(robot.joints, *gains, strict=True):
        actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if config.drive == "position":
            actuator.set_to_position(kp=kp, kv=kd)
    robot.changes.append(f"Each joint was given a {config.drive} actuator.")
