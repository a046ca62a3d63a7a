"""Where GARAT and GAT train: the simulator, the training data, and the agent's policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from calib.datasets.log import Log
from calib.envs.vector import BatchedEnv
from calib.learning.batches import Transitions
from calib.learning.trainer import Stage
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task import MujocoTask
from calib.policies.stored import StoredPolicy
from calib.simulators.corrections import CorrectedStep, CorrectionSimulator
from calib.simulators.factory import make_simulator

_SIMULATIONS = 128  # from logged states; more step no faster
_SIMULATIONS_FROM_RESETS = 16  # few, so that a round holds long episodes
_LEAST_DEVIATION = 0.05  # of half a range, so that exploration goes on if actions hardly vary


@dataclass(frozen=True)
class TrainingEnvironment:
    model: Model
    log: Log
    policy: StoredPolicy
    seed: int
    stage: Stage  # its device, and where its checkpoint goes

    @property
    def can_set_state(self) -> bool:
        return isinstance(self.model, MujocoModel)

    @property
    def real(self) -> Transitions:
        """With the rows whose velocities are clipped, since rollouts have such rows too."""
        return Transitions.of(self.log.episodes, self.model.task.observed_state_size)

    @property
    def action_deviation(self) -> float:
        """Of the logged actions, each scaled to the widest range."""
        bounds = self.model.task.action_bounds
        scaled = (self.log.episodes.actions - bounds.centre) / bounds.proportions
        return float(max(scaled.std(), _LEAST_DEVIATION * bounds.radius.max()))

    def make_env(self, starts: str, reward: Callable[[CorrectedStep], np.ndarray]) -> BatchedEnv:
        """A correction may cross the whole range of actions."""
        model, task = self.model, self.model.task
        states, size = None, _SIMULATIONS_FROM_RESETS
        if starts == "dataset" and isinstance(task, MujocoTask):
            states, size = self.log.starts(np.flatnonzero(self.log.settable), task), _SIMULATIONS
        simulator = CorrectionSimulator(
            make_simulator(model, size, forces=self.policy.reads_past(task.observed_state_size)),
            task,
            self.policy,
            reward,
            2 * task.action_bounds.radius,
            states,
        )
        return BatchedEnv(simulator, simulator.task, autoreset_mode=AutoresetMode.SAME_STEP)


def transitions_of(steps: Sequence[CorrectedStep], applied: bool = False) -> Transitions:
    """With the policy's own actions, or else with those that the simulator was given."""
    rows = [
        (
            m.observations,
            m.applied if applied else m.actions,
            m.next_observations,
            m.step.terminated,
        )
        for m in steps
    ]
    columns = (np.concatenate(parts, dtype=np.float32) for parts in zip(*rows, strict=True))
    return Transitions(*map(torch.from_numpy, columns))
