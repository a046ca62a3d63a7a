"""What GARAT and GAT both work with: the simulator, the data, and the agent's policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from calib.datasets.audit import Audit
from calib.learning.batches import Transitions
from calib.policies.stored import StoredPolicy
from calib.simulators.corrections import CorrectionGame, Move
from calib.simulators.tasks import MujocoTask
from calib.simulators.vector import BatchedEnv
from calib.simulators.world import World

_SIMULATIONS = 128


@dataclass(frozen=True)
class Arena:
    world: World
    data: Audit
    policy: StoredPolicy
    seed: int
    device: str

    @property
    def real(self) -> Transitions:
        usable = self.data.episodes.keep(self.data.settable)
        return Transitions.of(usable, self.world.task.observed_state_size)

    @property
    def action_deviation(self) -> float:
        return max(float(self.data.episodes.actions.std()), 0.05 * self.world.task.action_limit)

    def game(self, starts: str, payoff: Callable[[Move], np.ndarray]) -> BatchedEnv:
        """A correction may cross the whole range of actions."""
        world, task = self.world, self.world.task
        states, size = None, 16  # few, so that a round holds long episodes
        if starts == "dataset" and isinstance(task, MujocoTask):
            states, size = self.data.starts(np.flatnonzero(self.data.settable), task), _SIMULATIONS
        game = CorrectionGame(
            world.simulator(size, forces=self.policy.reads_past(task.observed_state_size)),
            task,
            self.policy,
            payoff,
            2 * task.action_limit,
            states,
        )
        return BatchedEnv(game, game.task, autoreset_mode=AutoresetMode.SAME_STEP)


def transitions_of(moves: Sequence[Move], applied: bool = False) -> Transitions:
    """With the policy's own actions, or else with those that the simulator was given."""
    rows = [
        (
            m.observations,
            m.applied if applied else m.actions,
            m.next_observations,
            m.step.terminated,
        )
        for m in moves
    ]
    columns = (np.concatenate(parts, dtype=np.float32) for parts in zip(*rows, strict=True))
    return Transitions(*map(torch.from_numpy, columns))
