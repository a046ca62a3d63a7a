"""GAT (Hanna and Stone, 2017): a forward model of the target, and an inverse of the simulator.

applied action = (1 - alpha) a + alpha inverse(s, forward(s, a))
"""

import numpy as np
import torch

from calib.core.progress import progress_bar
from calib.grounding.checkpoints import GroundingProgress
from calib.grounding.config import GatConfig
from calib.grounding.environment import TrainingEnvironment, transitions_of
from calib.learning.batches import Transitions
from calib.policies.regression import regress
from calib.policies.transformer import ActionTransformer
from calib.simulators.corrections import CorrectedStep


def train_gat(
    setup: TrainingEnvironment, settings: GatConfig
) -> tuple[list[ActionTransformer], Transitions | None]:
    """A transformer for each snapshot of the forward model and each alpha, and any rollouts."""
    progress = GroundingProgress.resume(setup.stage.checkpoint)
    shape, real = (settings.hidden, settings.updates, "tanh"), setup.real
    if not progress.networks:
        simulated = _roll_out(setup, settings)
        outcomes = torch.cat([simulated.observations, simulated.changes], dim=1)
        *_, inverse = regress(outcomes, simulated.actions, *shape)
        progress = GroundingProgress([inverse], None if setup.can_set_state else simulated)
        progress.save(setup.stage.checkpoint)
    # Real transitions are few, so an early snapshot may be the best.
    transformers = [
        ActionTransformer((forward, progress.networks[0]), keep=1 - alpha, share=alpha)
        for forward in regress(real.pairs, real.changes, *shape)
        for alpha in settings.alphas
    ]
    return transformers, progress.rollouts


def _roll_out(setup: TrainingEnvironment, settings: GatConfig) -> Transitions:
    steps: list[CorrectedStep] = []

    def keep(corrected: CorrectedStep) -> np.ndarray:
        steps.append(corrected)
        return corrected.step.rewards

    env, rng = setup.make_env(settings.starts, keep), np.random.default_rng(setup.seed)
    env.reset(seed=setup.seed)
    # Each simulation has its own level, so that the policy's own actions are seen too.
    noise = np.linspace(0, 2 * settings.noise * setup.action_deviation, env.num_envs)[:, None]
    noise = noise * env.task.action_bounds.proportions
    with progress_bar("Simulating", settings.steps, " steps") as bar:
        for _ in range(settings.steps // env.num_envs):
            env.step(noise * rng.standard_normal((env.num_envs, env.task.action_size)))
            bar.update(env.num_envs)
    return transitions_of(steps, applied=True)
