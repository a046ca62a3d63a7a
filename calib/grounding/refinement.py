"""Refining GARAT's transformer where the state can be set. This stage is not in the paper.

It replays the logged steps under the transformer's actions, measures how each step's error changes
with its action, and trains the transformer on that linear model of the simulator for a few rounds.
For a residual r and a Jacobian J at the replayed action u0, the loss of a correction c is

    sqrt(1 + |r + J (u - u0)|^2 / median|r|^2) + mean(penalty c^2 + (a + c - u)^2)

where u = clip(a + c), and the second term counts each action in half ranges.
"""

from collections.abc import Iterator

import torch

from calib.core.progress import progress_bar
from calib.grounding.steps import LoggedSteps
from calib.policies.regression import network_of, with_network
from calib.policies.transformer import ActionTransformer

_UPDATES, _BATCH, _RATE, _DECAY = 300, 256, 2e-3, 0.05  # of AdamW in a round; heuristics
ROUNDS_PER_REPLAY = 4  # but for contacts, a step is linear in its action, so the model lasts
_PENALTY = 0.05  # a heuristic; it keeps a correction at zero where that has no effect
_EPSILON = 1e-6  # the median residual can be zero


def refine(
    start: ActionTransformer, steps: LoggedSteps, rounds: int
) -> Iterator[ActionTransformer]:
    """The transformer after each round."""
    (policy,), bounds = start.networks, steps.bounds
    network, actions = network_of(policy), torch.tensor(steps.actions, dtype=torch.float32)
    low, high, radius = map(actions.new_tensor, (bounds.low, bounds.high, bounds.radius))
    pairs = torch.cat([torch.tensor(steps.observations), actions], dim=1).numpy()
    inputs = torch.from_numpy(policy.scaled(pairs))
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(rounds, 1))
    with progress_bar("Refining", rounds, " rounds") as bar:
        for number in range(rounds):
            if not number % ROUNDS_PER_REPLAY:
                centres = (actions + network(inputs).detach()).clamp(low, high)
                residuals, jacobians = map(actions.new_tensor, steps.linearise(centres.numpy()))
                scale = residuals.norm(dim=1).median() + _EPSILON
            for rows in torch.randint(len(inputs), (_UPDATES, _BATCH)):
                corrections = network(inputs[rows])
                wanted = actions[rows] + corrections
                applied = wanted.clamp(low, high)
                moved = (applied - centres[rows])[:, None]
                errors = residuals[rows] + (jacobians[rows] * moved).sum(dim=2)
                # The pseudo-Huber loss, since contacts make outliers.
                loss = (errors.square().sum(dim=1) / scale**2 + 1).sqrt()
                # Past the limit that has no gradient, so the excess is penalised instead.
                penalties = _PENALTY * corrections.square() + (wanted - applied).square()
                optimiser.zero_grad()
                (loss + (penalties / radius**2).mean(dim=1)).mean().backward()
                optimiser.step()
            schedule.step()
            bar.update()
            yield ActionTransformer((with_network(policy, network),))
