"""The timing of a body's dataset, by trial: the actions' alignment, and the control period."""

import math
from dataclasses import replace

import numpy as np

from calib.datasets.episodes import Episodes
from calib.datasets.kinematics import Kinematics
from calib.datasets.log import Finding
from calib.models.mujoco.specs import control_period
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import MAX_FRAME_SKIP, find_task
from calib.problems.config import FitConfig
from calib.problems.trials import VariantFit, best_variant, clearly_better, far_better
from calib.problems.variants import Variant

_FEWEST_TO_SHIFT = 3  # steps in an episode; a shift costs each episode a row


def best_aligned(episodes: Episodes, variants: list[Variant], config: FitConfig) -> VariantFit:
    """The best variant, with the actions moved by a step if that replays far better."""
    logged = best_variant(episodes, variants, config, shift=0)
    if logged.is_exact:
        return logged
    # MuJoCo's least delay is a timestep, so a trial cannot find by itself that there is none.
    free = logged.model.free
    if len(free) > 1 and any(p.name == "delay" and p.may_switch_off for p in free):
        undelayed = replace(config, fix={**config.fix, "delay": 0.0})
        if clearly_better(best_variant(episodes, variants, undelayed, shift=0), logged):
            return best_aligned(episodes, variants, undelayed)
    if np.median(episodes.lengths) < _FEWEST_TO_SHIFT:
        return logged
    closest = [(logged.model.task, logged.model.engine)]
    shifted = {shift: best_variant(episodes, closest, config, shift) for shift in (-1, 1)}
    shift = min(shifted, key=lambda shift: shifted[shift].log_errors.mean())
    if far_better(shifted[shift], logged):
        moved = best_variant(episodes, variants, config, shift)
        # Actions that seem early by about a step, and not by exactly one, are delayed.
        may_lag = shift < 0 and (config.chooses_parameters or "delay" in logged.model.values)
        return logged if may_lag and not moved.is_exact else moved
    return logged


def best_period(
    episodes: Episodes, variants: list[Variant], config: FitConfig, logged: VariantFit
) -> VariantFit:
    """`logged`, or a trial at another frame skip that the motion suggests and a replay confirms."""
    task, engine = logged.model.task, logged.model.engine
    motion, trials = Kinematics.of(logged.log, task), dict[int, VariantFit]()

    def trial(skip: int) -> VariantFit:
        if skip not in trials:
            trials[skip] = best_variant(
                episodes, [(with_frame_skip(task, skip), engine)], config, 0
            )
        return trials[skip]

    low, high = motion.frame_skips[0], motion.frame_skips[-1]
    suggested = sorted({low, round(math.sqrt(low * high)), high} - {task.frame_skip})
    if not suggested:
        return logged
    skip = min(suggested, key=lambda skip: trial(skip).log_errors.mean())
    # A shorter step amplifies noise less, so a small gain counts only if the motion agrees.
    confirmed = not motion.suits_period and clearly_better(trial(skip), trial(task.frame_skip), 0)
    if not (confirmed or far_better(trial(skip), logged)):
        return logged
    for step in (1, -1):  # fast motion in a long step makes the suggestion too short
        while (
            not trial(skip).is_exact
            and 1 <= skip + step <= MAX_FRAME_SKIP
            and clearly_better(trial(skip + step), trial(skip))
        ):
            skip += step
    if skip == task.frame_skip:
        return logged
    retimed = [(with_frame_skip(variant, skip), engine) for variant, engine in variants]
    found = best_aligned(episodes, retimed, config)
    return found.noting(period_finding(found.log.rows_read, found.model.task, task))


def with_frame_skip(task: MujocoTask, skip: int) -> MujocoTask:
    return find_task(task.id, {**task.options, "frame_skip": skip})


def period_finding(rows: int, used: MujocoTask, expected: MujocoTask) -> Finding:
    message = (
        f"rows have a control period of {control_period(used):.4g} s, and not "
        f"{control_period(expected):.4g} s; frame_skip={used.frame_skip} is used"
    )
    return Finding("frame_skip", rows, message)
