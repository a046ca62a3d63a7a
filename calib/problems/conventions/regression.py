"""How well any plausible version of the model explains a motion, by regression on its torques.

A joint's torque is linear in the links' inertial values, and in its own armature, damping and dry
friction. Non-negative least squares therefore fits them all in milliseconds, where a replay fit
takes seconds, and hundreds of conventions can be tried.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from calib.datasets.robot.joints import Joints
from calib.models.mujoco.actuators import NO_JOINT
from calib.problems.conventions.motion import FEWEST_SAMPLES, Motion

_COM_REACH = 0.5  # of a link's half length: how far its centre of mass may be from the model's
_DIRECTIONS = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
_KEPT = 0.95  # the share of the residuals that count, the smallest: logs have glitches
_FLOOR = 0.01  # of a torque; smoothing errs by this much, so smaller residuals are all alike
_EXPLAINED = 0.4  # of a torque; fast motion of real hardware, read rightly, can leave a third
_MOST_JOINTS = 0.8  # which leaves room for a gripper that grasps
_DECISIVE = 2.0  # times the residual; the noise in a residual is about a tenth of it
_COINCIDENCE = 3.0  # times the nominal residual; wrong links would hardly mimic a convention so
ALIKE = 1.5  # times the residual; freeing the links gains this much from noise alone


class Residuals(NamedTuple):
    """The share of each joint's torque that is left unexplained, or NaN if it slides too seldom."""

    nominal: np.ndarray  # with the links and the gains as the model has them
    scaled: np.ndarray  # with any gain, which also covers links that are all heavier or lighter
    free: np.ndarray  # with any masses too, and each centre of mass anywhere within its link
    bare: np.ndarray  # with no links at all

    @property
    def cost(self) -> float:
        return float(np.nansum(np.log(self.nominal * self.scaled * self.free)) / 3)

    @property
    def needs_no_change(self) -> np.ndarray:
        """(joints,) bool: no other links would explain the torque better than the model's own."""
        return ~(self.nominal > np.minimum(ALIKE * self.free, _EXPLAINED))

    @property
    def is_explained(self) -> np.ndarray:
        """(joints,) bool. A command that only offsets friction says nothing about the links."""
        return (self.scaled < _EXPLAINED) & (ALIKE * self.scaled < self.bare)

    @property
    def is_credible(self) -> bool:
        """Whether the model explains most joints. If not, the robot may touch what it lacks."""
        judged = self.scaled[np.isfinite(self.scaled)]
        return bool((judged < _EXPLAINED).sum() >= _MOST_JOINTS * len(judged))

    def reordered(self, order: np.ndarray) -> Residuals:
        return Residuals(*(shares[order] for shares in self))

    def is_worse_than(self, other: Residuals) -> bool:
        return bool(np.nansum(np.log(self.free / other.free)) > np.log(ALIKE))

    def refutes(self, other: Residuals) -> bool:
        """Whether the other's reading is wrong, whatever its links are like."""
        explained = self.is_explained & (ALIKE * self.scaled < other.scaled)
        return is_decisive(other.free / self.free, explained) and self.cost < other.cost

    def restores(self, other: Residuals) -> bool:
        """Whether this reading needs about the model's own links, and the other far from them."""
        near = (self.nominal < _EXPLAINED) & (self.scaled < ALIKE * self.free)
        gains = np.maximum(other.nominal / self.nominal, other.scaled / self.scaled)
        return is_decisive(gains, near, _COINCIDENCE) and not self.is_worse_than(other)

    def beats(self, other: Residuals) -> bool:
        return self.is_credible and (self.refutes(other) or self.restores(other))


def is_decisive(gains: np.ndarray, explained: np.ndarray, least: float = _DECISIVE) -> bool:
    """Some joints' residuals fall `least` times, those are then explained, and no other rises."""
    clear = gains > least
    return bool(clear.any() and explained[clear].all() and not (gains < 1 / ALIKE).any())


def has_inverse_dynamics(model: mujoco.MjModel, joints: Joints) -> bool:
    """Whether the joints' torques follow from the log alone, with no contact or coupling."""
    driven = joints.driven
    return bool(
        not (joints.layout.floating or model.neq or model.ntendon or model.ngravcomp)
        and NO_JOINT not in driven
        and len(set(driven)) == len(driven) == model.nactuator
        and (model.actuator_gear[joints.servos, 0] == 1).all()
        and (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED).all()
        and (model.actuator_biastype <= int(mujoco.mjtBias.mjBIAS_AFFINE)).all()
    )


class Torques(NamedTuple):
    """One joint's equation, on the samples in which it slides."""

    applied: np.ndarray  # (samples,) by its actuator and its spring
    masses: np.ndarray  # (samples, bodies) that each link needs, as the model has it
    links: np.ndarray  # (samples, bodies, 7): non-negative weights on these give any plausible link
    own: np.ndarray  # (samples, 4) for each unit of armature, damping, dry friction and delay
    size: float  # a typical torque

    @property
    def rigid(self) -> np.ndarray:
        return self.masses.sum(axis=1)

    def solve(self, wanted: np.ndarray, *terms: np.ndarray) -> tuple[np.ndarray, float]:
        """The weights of the terms, and the residual as a share of a typical torque."""
        weights, errors = _nnls(np.column_stack([*terms, self.own]), wanted)
        return weights, self.share(errors)

    def share(self, errors: np.ndarray) -> float:
        squares = np.sort(errors**2)[: int(_KEPT * len(errors))]
        return float(np.hypot(np.sqrt(squares.mean()) / self.size, _FLOOR))


class Regression:
    def __init__(self, model: mujoco.MjModel, joints: Joints) -> None:
        self.model, self.data, self.joints = model, mujoco.MjData(model), joints
        self.dofs = model.jnt_dofadr[joints.ids]
        self.bodies = np.flatnonzero((model.body_mass > 0) & (model.body_weldid > 0)).tolist()
        self.carries = np.array(
            [[_carries(model, joint, body) for body in self.bodies] for joint in joints.ids]
        )
        self.points = np.array(
            [_COM_REACH * _half_length(model, body) * _DIRECTIONS for body in self.bodies]
        )
        # Each joint's torque is gain * command + bias @ (1, position, velocity).
        gear, count = model.actuator_gear[:, 0], len(joints.ids)
        self.gain, self.bias = np.zeros(count), np.zeros((count, 3))
        self.gain[joints.driven] = gear * model.actuator_gainprm[:, 0]
        bias = model.actuator_biasprm[:, :3] * (model.actuator_biastype != 0)[:, None]
        self.bias[joints.driven] = bias * np.column_stack([gear, gear**2, gear**2])
        self.servos = np.isin(np.arange(count), joints.driven[joints.servos])

    def residuals(self, motion: Motion) -> Residuals:
        nominal, scaled, free, bare = np.full((4, len(self.dofs)), np.nan)
        for joint, torques in self.torques(motion).items():
            left = torques.applied - torques.rigid
            nominal[joint] = torques.solve(left)[1]
            links = torques.links.reshape(len(left), -1)
            # A cable acts as a spring, which must not pass for gravity at another zero.
            spring = motion.position[motion.sliding[:, joint], joint]
            # With no actuator, links of no mass would explain everything.
            wanted = torques.applied if self.gain[joint] else left
            scaled[joint] = min(torques.solve(wanted, torques.rigid)[1], nominal[joint])
            bare[joint] = torques.solve(wanted)[1]
            terms = links[:, links.any(axis=0)], spring - spring.mean()
            free[joint] = min(torques.solve(wanted, *terms)[1], scaled[joint])
        return Residuals(nominal, scaled, free, bare)

    def torques(self, motion: Motion) -> dict[int, Torques]:
        """For each joint that slides often enough."""
        model, ids, found = self.model, self.joints.ids, {}
        q, v, a = motion.position, motion.velocity, motion.acceleration
        applied = self.gain * motion.command + self.bias[:, 0] + self.bias[:, 1] * q
        applied -= model.jnt_stiffness[ids] * (q - model.qpos_spring[model.jnt_qposadr[ids]])
        own = np.stack([a, v, np.sign(v), self.gain * motion.command_rate], axis=2)
        terms = self._link_torques(motion)
        for joint in np.flatnonzero(motion.sliding.sum(axis=0) >= FEWEST_SAMPLES).tolist():
            rows = motion.sliding[:, joint]
            inertial = model.dof_M0[self.dofs[joint]] * a[rows, joint]
            typical = applied[rows, joint] if applied[rows, joint].any() else inertial
            links = terms[rows, joint]
            found[joint] = Torques(
                applied[rows, joint],
                links[..., :2].sum(axis=2),
                np.delete(links, 1, axis=2),
                own[rows, joint],
                float(np.sqrt(np.mean(typical**2))) or 1.0,
            )
        return found

    def _link_torques(self, motion: Motion) -> np.ndarray:
        """(samples, joints, bodies, 8): the torque that each link needs from each joint.

        The eight are for its rotational inertia, for its mass at its centre, and for its mass at
        six points around that.
        """
        model, data, bodies = self.model, self.data, self.bodies
        names = ("cdof", "cvel", "cacc", "ximat", "xipos", "subtree_com")
        views = [getattr(data, name) for name in names]
        fields = [np.empty((len(motion.position), *view.shape)) for view in views]
        order = np.argsort(self.dofs)
        states = (
            part[:, order] for part in (motion.position, motion.velocity, motion.acceleration)
        )
        for sample, state in enumerate(zip(*states, strict=True)):
            data.qpos, data.qvel, data.qacc = state
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_rnePostConstraint(model, data)
            for field, view in zip(fields, views, strict=True):
                field[sample] = view
        cdof, cvel, cacc, frames, centres, origins = fields

        # Spatial vectors are (angular, linear), about the centre of mass of the body's tree.
        spin, speed = np.split(cvel[:, bodies, None], 2, axis=-1)
        alpha, linear = np.split(cacc[:, bodies, None], 2, axis=-1)  # with gravity
        frames = frames[:, bodies].reshape(len(cdof), -1, 3, 3)
        to_world, moments = frames.swapaxes(2, 3), model.body_inertia[bodies, None]
        points = (centres[:, bodies] - origins[:, model.body_rootid[bodies]])[:, :, None]
        points = points + self.points @ to_world
        forces = linear + np.cross(alpha, points) + np.cross(spin, speed + np.cross(spin, points))
        forces *= model.body_mass[bodies, None, None]
        euler = (alpha @ frames * moments) @ to_world
        euler += np.cross(spin, (spin @ frames * moments) @ to_world)
        wrenches = np.block([[euler, 0 * euler], [np.cross(points, forces), forces]])
        torques = cdof[:, self.dofs] @ wrenches.reshape(len(cdof), -1, 6).swapaxes(1, 2)
        return torques.reshape(len(cdof), *self.carries.shape, -1) * self.carries[..., None]


def solve_together(
    equations: list[Torques], terms: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The weights that all joints share on their terms, and each joint's residual."""
    shared = np.vstack(
        [t.reshape(len(t), -1) / e.size for e, t in zip(equations, terms, strict=True)]
    )
    own = block_diag(*(e.own / e.size for e in equations))
    wanted = np.concatenate([e.applied / e.size for e in equations])
    weights, errors = _nnls(np.hstack([shared, own]), wanted)
    parts = np.split(errors, np.cumsum([len(e.own) for e in equations])[:-1])
    shares = [e.share(e.size * part) for e, part in zip(equations, parts, strict=True)]
    return weights[: shared.shape[1]], np.array(shares)


def _nnls(terms: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the errors."""
    norms = np.linalg.norm(terms, axis=0)
    # A term that is mere rounding must not be scaled up to look like a signal.
    norms = np.where(norms > np.sqrt(np.finfo(float).eps) * np.median(norms), norms, np.inf)
    weights = nnls(terms / norms, wanted, maxiter=30 * len(norms))[0] / norms
    return weights, wanted - terms @ weights


def _carries(model: mujoco.MjModel, joint: int, body: int) -> bool:
    while body and body != model.jnt_bodyid[joint]:
        body = model.body_parentid[body]
    return bool(body)


def _half_length(model: mujoco.MjModel, body: int) -> float:
    """From its centre of mass, from its inertia as a rod's, or from where the next links begin."""
    rod = np.sqrt(3 * model.body_inertia[body].max() / model.body_mass[body])
    children = np.linalg.norm(model.body_pos[model.body_parentid == body], axis=1) / 2
    return float(max(np.linalg.norm(model.body_ipos[body]), rod, *children))
