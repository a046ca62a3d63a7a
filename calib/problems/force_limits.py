"""Limits on commands and forces that a log exceeds, and whether the robot really has them.

A URDF's `effort` is often a placeholder, yet a real drive does saturate. For each joint, the force
with and without each limit is therefore regressed on the terms of the joint's equation of motion.
A limit is switched off only if the unclamped force explains the motion much better.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import mujoco
import numpy as np

from calib.datasets.episodes import Episodes
from calib.datasets.log import Finding
from calib.estimation.windows import spread
from calib.models.mujoco.actuators import moment_arms
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.mujoco.parameters import LONGEST_DELAY, set_values
from calib.models.robot.loading import Robot
from calib.problems.conventions.reading import Reading

_SPACING = 0.01  # s between the samples that are used; a joint's motion has nothing faster
_SMOOTHING = (
    0.2  # s; a Hann window this long passes 3 Hz, and tames noise that is differenced twice
)
_DELAYS_PER_SAMPLE = 4  # so that a wrong delay costs about 1% of a force at 1.5 Hz
_WINDOWS = 150  # beyond the limit, and as many anywhere: several for each term of a regression
_FEWEST_WINDOWS = 50  # with fewer, a regression fits anything
_ROUNDING = 0.01  # of a typical force; a command that was logged at its limit may be just past it
_DECISIVE = 2.0  # times the squared residual, for each limit; chance changes it by about a third
_EXPLAINED = 0.25  # of the force's variance; more is left only by forces that the terms lack
_OUTCOMES = {
    "wrong": "but the robot moves as if it had no such limit; a fit switches it off",
    "right": "and the robot moves as if it were clamped there; the limit stays",
    "undecided": "and the motion does not show whether the robot clamps them; the limit stays. "
    "If it is wrong, take it out of the model",
}


class Limit(NamedTuple):
    """One kind of limit on the force at one joint."""

    name: str  # as the user's file has it
    field: str  # of MjModel, whose entries switch it on
    entries: np.ndarray
    attribute: str  # of the elements of the spec, which does the same
    elements: Sequence[mujoco.MjsActuator | mujoco.MjsJoint]


def review_limits(robot: Robot, reading: Reading, conditions: Mapping[str, float]) -> list[Finding]:
    """Switch off the limits that the motion refutes, and report each that is exceeded.

    `conditions` are the values under which the reading's own rows were recorded.
    """
    model = robot.compile()
    set_values(model, {**reading.starts, **conditions})
    model.actuator_delay[:] = 0
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    limits = {dof: found for dof in range(model.nv) if (found := _limits_at(robot, model, dof))}
    if not limits:
        return []
    unlimited = _without(model, list(chain(*limits.values())))
    whole = Forces(model, unlimited, reading.log.episodes, reading.period)
    if not whole.exceeded.any():
        return []
    seen = Forces(model, unlimited, reading.seen, reading.period)
    outcomes = defaultdict(list)  # the dofs, for each outcome and kind of limit
    for dof in np.flatnonzero(whole.exceeded.any(axis=0)).tolist():
        for limit, outcome in _judge(whole, seen, dof, limits[dof]):
            outcomes[outcome, limit.name].append(dof)
            if outcome == "wrong":
                for element in limit.elements:
                    setattr(element, limit.attribute, mujoco.mjtLimited.mjLIMITED_FALSE)

    findings = []
    for (outcome, name), dofs in outcomes.items():
        what = f"the {name} of {', '.join(model.joint(model.dof_jntid[d]).name for d in dofs)}"
        count = whole.stride * int(whole.exceeded[:, dofs].any(axis=1).sum())
        message = f"rows have commands beyond {what}, {_OUTCOMES[outcome]}"
        findings.append(Finding(f"{outcome}_limit", count, message))
        if outcome == "wrong":
            robot.changes.append(f"The log refutes {what}, so it was switched off.")
    return findings


def _limits_at(robot: Robot, model: mujoco.MjModel, dof: int) -> list[Limit]:
    """An actuator that moves several joints is judged at the one where it has most leverage."""
    actuators = np.flatnonzero(np.abs(moment_arms(model)).argmax(axis=1) == dof)
    actuators = actuators[model.actuator_ctrlnum[actuators] > 0]
    if not len(actuators):
        return []
    specs, joint = [robot.spec.actuators[a] for a in actuators], model.dof_jntid[[dof]]
    commands, own = model.actuator_ctrladr[actuators], robot.spec.joint(model.joint(joint[0]).name)
    total = "effort" if robot.from_urdf else "actuatorfrcrange"
    limits = (
        Limit("ctrlrange", "actuator_ctrllimited", commands, "ctrllimited", specs),
        Limit("forcerange", "actuator_forcelimited", actuators, "forcelimited", specs),
        Limit(total, "jnt_actfrclimited", joint, "actfrclimited", [own]),
    )
    return [limit for limit in limits if getattr(model, limit.field)[limit.entries].any()]


def _without(model: mujoco.MjModel, limits: Sequence[Limit]) -> mujoco.MjModel:
    model = copy.copy(model)
    for limit in limits:
        getattr(model, limit.field)[limit.entries] = False
    return model


def _judge(whole: Forces, seen: Forces, dof: int, limits: list[Limit]) -> list[tuple[Limit, str]]:
    """The outcome for each limit that clamps the force anywhere in the whole log."""
    choices = [c for size in range(len(limits) + 1) for c in combinations(range(len(limits)), size)]
    models = [_without(whole.model, [limits[index] for index in choice]) for choice in choices]
    shares = dict(zip(choices, seen.unexplained(models, dof), strict=True))
    lifted = min(choices, key=lambda choice: shares[choice] * _DECISIVE ** len(choice))
    lifted = lifted if shares[lifted] < _EXPLAINED else ()
    outcomes = [(limits[index], "wrong") for index in lifted]

    # Of the limits that stay, only those that still act are worth a word.
    forces = whole.under(models, np.flatnonzero(whole.exceeded[:, dof]), [0])[:, 0, :, dof]
    force = dict(zip(choices, forces, strict=True))
    confirmed = shares[lifted] < min(_EXPLAINED, shares[choices[-1]] / _DECISIVE)
    for index in sorted(set(range(len(limits))) - set(lifted)):
        after = {*lifted, *range(index + 1, len(limits))}  # MuJoCo applies them in this order
        if (force[tuple(sorted(after))] != force[tuple(sorted({*after, index}))]).any():
            outcomes.append((limits[index], "right" if confirmed else "undecided"))
    return outcomes


class Forces:
    """The actuators' forces along a log, about _SPACING apart and halfway through each command."""

    def __init__(
        self, model: mujoco.MjModel, unlimited: mujoco.MjModel, episodes: Episodes, period: float
    ) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.stride = max(round(_SPACING / period), 1)
        self.spacing = self.stride * period
        first = np.arange(0, len(episodes) - self.stride + 1, self.stride)
        last = first + self.stride - 1
        before, after = episodes.observations[first], episodes.next_observations[last]
        self.qpos, self.qvel = np.hsplit((before + after) / 2, [model.nq])
        self.qacc = (after - before)[:, model.nq :] / self.spacing
        self.commands = episodes.actions[(first + last) // 2]
        self.ids = episodes.episode_ids[first], episodes.episode_ids[last]
        clamped, free = self.under([model, unlimited], np.arange(len(first)), [0])[:, 0]
        typical = np.linalg.norm(free, axis=0) / np.sqrt(max(len(first), 1))
        self.exceeded = np.abs(free - clamped) > _ROUNDING * typical  # (samples, nv)

    def under(
        self, models: Sequence[mujoco.MjModel], rows: np.ndarray, lags: Sequence[int]
    ) -> np.ndarray:
        """(models, lags, rows, nv): the actuators' forces, with commands `lags` samples old."""
        data, forces = self.data, np.empty((len(models), len(lags), len(rows), self.model.nv))
        with quiet_mujoco():
            for place, row in enumerate(rows.tolist()):
                self._set(row)
                for column, lag in enumerate(lags):
                    data.ctrl = self.commands[row - lag]
                    for number, model in enumerate(models):
                        mujoco.mj_fwdActuation(model, data)
                        forces[number, column, place] = data.qfrc_actuator
        return forces

    def unexplained(self, models: Sequence[mujoco.MjModel], dof: int) -> np.ndarray:
        """(models,) the residual where a limit is exceeded, as a share of the force's variance."""
        kernel = np.hanning(round(_SMOOTHING / self.spacing) + 3)[1:-1]
        lags = range(int(np.ceil(LONGEST_DELAY / self.spacing)) + 1)
        firsts = np.arange(lags[-1], len(self.commands) - len(kernel) + 1)
        firsts = firsts[self.ids[0][firsts - lags[-1]] == self.ids[1][firsts + len(kernel) - 1]]
        beyond = firsts[self.exceeded[firsts + len(kernel) // 2, dof]]
        if len(firsts) < _FEWEST_WINDOWS or not len(beyond):
            return np.ones(len(models))
        rng = np.random.default_rng(0)
        firsts = np.union1d(spread(firsts, _WINDOWS, rng), spread(beyond, _WINDOWS, rng))
        rows, windows = np.unique(firsts[:, None] + np.arange(len(kernel)), return_inverse=True)

        terms = kernel @ self._terms(dof, rows)[windows]  # (windows, terms)
        forces = self.under(models, rows, lags)[..., dof][..., windows] @ kernel
        # MuJoCo interpolates between commands, which gives the delays between two samples.
        parts = np.linspace(0, 1, _DELAYS_PER_SAMPLE, endpoint=False)
        forces = np.hstack([(1 - p) * forces[:, :-1] + p * forces[:, 1:] for p in parts])
        residuals = forces - forces @ np.linalg.pinv(terms).T @ terms.T
        squares = np.square(residuals[..., np.isin(firsts, beyond)]).mean(axis=2)
        # A force that is always at its limit has no variance, and explains nothing.
        floor = np.finfo(np.float32).eps * np.square(forces).mean() + np.finfo(float).tiny
        return ((squares + floor) / (forces.var(axis=2) + floor)).min(axis=1)

    def _terms(self, dof: int, rows: np.ndarray) -> np.ndarray:
        """(rows, terms), of which the force is a sum even where the model's values are off."""
        model, data, terms = self.model, self.data, []
        tree, inertial = model.dof_treeid == model.dof_treeid[dof], np.zeros(model.nv)
        for row in rows.tolist():
            self._set(row)
            mujoco.mj_mulM(model, data, inertial, self.qacc[row])
            q, v = data.qpos[model.jnt_qposadr[model.dof_jntid[dof]]], data.qvel[dof]
            own = inertial[dof], data.qfrc_passive[dof], v, np.sign(v), np.sin(q), np.cos(q), 1
            terms.append([*own, *self.qacc[row, tree], *data.qfrc_bias[tree]])
        return np.array(terms)

    def _set(self, row: int) -> None:
        self.data.qpos, self.data.qvel = self.qpos[row], self.qvel[row]
        mujoco.mj_fwdPosition(self.model, self.data)
        mujoco.mj_fwdVelocity(self.model, self.data)
