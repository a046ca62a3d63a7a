"""A transformer's error on data that it was not trained on."""

from dataclasses import replace

import numpy as np

from calib.datasets.audit import Audit
from calib.datasets.episodes import Episodes
from calib.grounding.steps import LoggedSteps
from calib.policies.stand_in import StandIn
from calib.simulators.interface import Task, Transform
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.transformed import applied_actions
from calib.validation import Assessment, assess

_CHOOSING_STEPS = 1000


class ReplayJudge:
    """`error` is for choosing, and `assess` gives the verdict, on other data."""

    def __init__(
        self, world: MujocoWorld, values: np.ndarray, choosing: Audit, held_out: Audit, seed: int
    ) -> None:
        self.world, self.values, self.held_out, self.seed = world, values, held_out, seed
        self.steps = LoggedSteps(world.at(values), choosing, _CHOOSING_STEPS)

    def error(self, transformer: Transform) -> float:
        steps, task = self.steps, self.world.task
        return steps.error(applied_actions(task, transformer, steps.observations, steps.actions))

    def assess(self, transformer: Transform) -> Assessment:
        grounded = replace(self.world, transformer=transformer)
        return assess(grounded, self.values, self.held_out, self.seed)


class StandInJudge:
    """The same, for a black box. `nominal` is the error before any physical fit."""

    def __init__(
        self, task: Task, model: StandIn, choosing: Audit, held_out: Audit, nominal: float | None
    ) -> None:
        self.task, self.model = task, model
        self.choosing, self.held_out = choosing.episodes, held_out.episodes
        self.nominal = nominal or model.error(self.held_out, self.held_out.actions)

    def error(self, transformer: Transform) -> float:
        return self._error(transformer, self.choosing)

    def assess(self, transformer: Transform) -> Assessment:
        error = self._error(transformer, self.held_out)
        return self.model.assess(self.nominal, error, len(self.held_out))

    def _error(self, transformer: Transform, data: Episodes) -> float:
        applied = applied_actions(self.task, transformer, data.observations, data.actions)
        return self.model.error(data, applied)
