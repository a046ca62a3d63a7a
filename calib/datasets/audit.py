"""Finding what is wrong with a dataset, and keeping what can be trusted."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.datasets.episodes import Episodes
from calib.datasets.log import Finding, Log
from calib.models.actions import ActionBounds
from calib.models.mujoco.specs import stock_model
from calib.models.mujoco.task import MujocoTask
from calib.models.task import Task

# Far beyond any real reading; MuJoCo itself gives up at 1e10.
_HUGE = 1e9
_SHIFTS = {
    shift: f"rows have actions logged a step {word}; realigned"
    for shift, word in ((1, "late"), (-1, "early"))
}
_ROOT_VELOCITIES = 3  # of a body that moves in a plane; a smaller model has no root
_RELATIVE_ROUNDING, _ROUNDING = 1e-5, 1e-6  # the infos may be float64, and the rest float32


def audit_rows(episodes: Episodes) -> tuple[np.ndarray, list[Finding]]:
    """The checks that need no task: which rows are finite, and findings."""
    finite = np.ones(len(episodes), bool)
    for name in ("observations", "actions", "next_observations"):
        values = getattr(episodes, name).reshape(len(episodes), -1)
        # A comparison with NaN is false.
        finite &= (values.max(axis=1) < _HUGE) & (values.min(axis=1) > -_HUGE)
    findings = [
        Finding(
            "boundaries",
            episodes.unmarked_ends,
            "rows jump to another state with no flag; an episode ends at each",
        ),
        Finding("not_finite", int((~finite).sum()), "rows hold NaN or infinite values; left out"),
    ]
    return finite, [finding for finding in findings if finding.rows]


def audit_plain(episodes: Episodes, task: Task) -> Log:
    """For a task of which only the shapes are known. No state is, and every kept row is usable."""
    shapes = episodes.observations.shape[1:], episodes.actions.shape[1]
    if shapes != (task.observation_shape, task.action_size):
        raise InputError(
            f"{episodes.origin.name} has {episodes.widths}, but {task.id} has "
            f"{task.observation_size} and {task.action_size}. Name the right one with --env."
        )
    finite, findings = audit_rows(episodes)
    if not finite.any():
        raise _nothing_finite(episodes)
    kept = _clip_actions(episodes.keep(finite), task, findings)
    usable = np.ones(len(kept), bool)
    return Log(kept, np.zeros((len(kept), 0)), usable, tuple(findings), len(episodes))


def _clip_actions(episodes: Episodes, task: Task, findings: list[Finding]) -> Episodes:
    bounds = ActionBounds.of(task.action_choices) if task.action_choices else task.action_bounds
    clipped = bounds.clip(episodes.actions).astype(episodes.actions.dtype)
    if beyond := int((clipped != episodes.actions).any(axis=1).sum()):
        message = f"rows have an action beyond {bounds}; clipped"
        findings.append(Finding("unclipped_actions", beyond, message))
    return replace(episodes, actions=clipped)


def audit(episodes: Episodes, task: MujocoTask, shift: int = 0) -> Log:
    """`shift` is 1 or -1 where a trial replay has shown that actions were logged late or early."""
    rows_read, width = len(episodes), task.observation_size
    padding = episodes.observations.shape[1] - width
    episodes = replace(
        episodes,
        observations=episodes.observations[:, :width],
        next_observations=episodes.next_observations[:, :width],
    )
    finite, findings = audit_rows(episodes)
    if not finite.any():
        raise _nothing_finite(episodes)
    episodes = episodes.keep(finite)

    def note(check: str, rows: int | np.ndarray, message: str) -> None:
        if count := int(np.sum(rows)):
            findings.append(Finding(check, count, message))

    if padding:
        note("zero_columns", rows_read, f"rows end in {padding} empty columns, which are dropped")

    resets = _false_successors(episodes, task)
    note("reset_successors", resets, "rows have a reset state as their successor; left out")
    episodes = episodes.keep(~resets)

    episodes = _clip_actions(episodes, task, findings)

    if shift:
        note("shifted_actions", len(episodes), _SHIFTS[shift])
        # Where the right action lies in another episode, the row is lost.
        lost = episodes.ends if shift > 0 else np.roll(episodes.ends, 1)
        episodes = replace(episodes, actions=np.roll(episodes.actions, -shift, axis=0)).keep(~lost)

    states = task.state(episodes.observations)
    clipped = is_clipped(states, task).any(axis=1)
    if episodes.logged_states is not None:
        agree = _infos_agree(episodes.logged_states, states, task)
        note("infos", ~agree, "rows have infos that disagree with the observations; infos ignored")
        if agree.all():  # some files' infos hold the velocities that observations clip
            states[clipped, task.nq :] = episodes.logged_states[clipped, task.nq :]
            clipped = is_clipped(states, task).any(axis=1)
    settable = np.asarray(~clipped)
    message = f"rows have a velocity clipped at +-{task.velocity_limit:g}; no replay starts there"
    note("clipped_velocities", ~settable, message)
    return Log(episodes, states, settable, tuple(findings), rows_read)


def shift_in(findings: Iterable[Finding]) -> int:
    """The `shift` of the audit that made these findings, which is all that a run keeps of it."""
    messages = {finding.message for finding in findings}
    return sum(shift for shift, message in _SHIFTS.items() if message in messages)


def with_resets(episodes: Episodes, task: MujocoTask) -> Episodes:
    """With an episode ending at each reset that the audit finds, and no row left out."""
    finite, resets = audit_rows(episodes)[0], np.zeros(len(episodes), bool)
    resets[finite] = _false_successors(episodes.keep(finite), task)
    return replace(episodes, ends=episodes.ends | resets)


def is_clipped(states: np.ndarray, task: MujocoTask) -> np.ndarray:
    """Which entries of the states sit exactly on the velocity limit."""
    clipped = np.abs(states) == task.velocity_limit
    clipped[..., : task.nq] = False
    return clipped


def _nothing_finite(episodes: Episodes) -> InputError:
    where = "every row"
    for name in ("next_observations", "actions", "observations"):
        columns = np.flatnonzero(~np.isfinite(getattr(episodes, name)).any(axis=0))
        if len(columns):
            where = f"all of column {columns[0]} of its {name}"
    return InputError(
        f"{episodes.origin.name} has NaN or infinite values in {where}, so no row can be used. "
        "Export it again with those values filled in."
    )


def _false_successors(episodes: Episodes, task: MujocoTask) -> np.ndarray:
    """Rows whose successor looks like a reset state that their own motion cannot reach."""
    model = stock_model(task)
    after = task.state(episodes.next_observations)
    suspects = np.flatnonzero(task.could_be_reset(model.qpos0, after))
    before, after = task.state(episodes.observations[suspects]), after[suspects]
    period = model.opt.timestep * task.frame_skip
    # Joints only: the root's orientation may be a quaternion, which has no matching velocity.
    joints = min(task.nq - task.root_size, task.nv - _ROOT_VELOCITIES)
    joints = joints if joints > 0 else task.nv
    qpos, qvel = slice(task.nq - joints, task.nq), slice(-joints, None)
    speeds = before[:, qvel], after[:, qvel]
    unexplained = np.abs(after[:, qpos] - before[:, qpos] - period * np.mean(speeds, axis=0))
    # The mean speed accounts for a step's motion exactly if the acceleration is constant.
    tolerance = period * np.ptp(speeds, axis=0) / 4 + task.reset_noise_scale / 2
    resets = np.zeros(len(episodes), bool)
    resets[suspects] = (unexplained > tolerance).any(axis=1)
    # A logger that reads the successor after the reset repeats the next episode's first row.
    last = np.flatnonzero(episodes.ends[:-1])
    repeats = (episodes.next_observations[last] == episodes.observations[last + 1]).all(axis=1)
    resets[np.intersect1d(last[repeats], suspects)] = True
    return resets


def _infos_agree(logged: np.ndarray, states: np.ndarray, task: MujocoTask) -> np.ndarray:
    if logged.shape != states.shape:
        return np.zeros(len(states), bool)
    known = np.s_[:, task.root_size :]
    equal = np.isclose(logged[known], states[known], _RELATIVE_ROUNDING, _ROUNDING)
    past_limit = logged[known] * np.sign(states[known]) >= task.velocity_limit
    return (equal | (is_clipped(states, task)[known] & past_limit)).all(axis=1)
