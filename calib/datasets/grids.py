"""MiniGrid datasets: which task recorded one, and its audit."""

import re
from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.datasets.audit import audit_plain
from calib.datasets.episodes import Episodes
from calib.datasets.log import Finding, Log
from calib.models.grid.levels import GOAL, LAVA
from calib.models.grid.tasks import (
    FORWARD,
    FOUR_ROOMS,
    GREY_OBSTACLES,
    GRID_TASKS,
    OBSTACLES,
    GridTask,
    find_grid_task,
)
from calib.models.grid.views import AHEAD, decode, encode


def grid_task_of(episodes: Episodes) -> GridTask:
    origin = episodes.origin
    if task := find_grid_task(origin.env_id or ""):
        return task
    if not origin.env_id:
        if origin.stale_starts or re.search("(4|four).?rooms", origin.name.lower()):
            return FOUR_ROOMS
        if episodes.observations.ndim == 3:
            return GREY_OBSTACLES
        if (decode(episodes.observations[:5000], origin.name) == LAVA).any():
            return OBSTACLES
    source = f"of {origin.env_id}, which cannot be fitted" if origin.env_id else "of no named task"
    raise InputError(
        f"{origin.name} holds images {source}. Give --env one of {', '.join(GRID_TASKS)}."
    )


def audit_grid(episodes: Episodes, task: GridTask) -> Log:
    """Observations are redrawn as the task gives them, whatever view they were stored as."""
    name, rows_read, actions = episodes.origin.name, len(episodes), episodes.actions
    if not episodes.has_images:
        raise InputError(f"{name} has {episodes.widths}, but {task.id} observes images.")
    if actions.shape[1] != 1 or not np.isin(actions, range(task.action_choices)).all():
        raise InputError(
            f"{name} has actions that {task.id} lacks. Each must be one whole number from 0 to "
            f"{task.action_choices - 1}."
        )
    before, after = (decode(o, name) for o in (episodes.observations, episodes.next_observations))
    episodes = replace(
        episodes,
        observations=encode(before, task.shape),
        next_observations=encode(after, task.shape),
    )
    stale = episodes.firsts & episodes.origin.stale_starts
    # With no episode's last step in the data, only the failures among these moves would be seen.
    ending = np.isin(before[:, *AHEAD], (GOAL, LAVA)) & (actions[:, 0] == FORWARD)
    censored = ending & ~episodes.firsts & (not episodes.terminals.any())
    findings = (
        Finding("stale", int(stale.sum()), "rows repeat the image before a waypoint; left out"),
        Finding("censored", int(censored.sum()), "rows step at the goal or lava; left out"),
    )
    data = audit_plain(episodes.keep(~stale), task)
    usable = ~censored[~stale]  # marked and not cut, which would begin a false episode
    found = (*data.findings, *(finding for finding in findings if finding.rows))
    return replace(data, settable=usable, findings=found, rows_read=rows_read)
