"""Sharpening GARAT's transformer where the state can be set. This stage is not in the paper.

Each round replays the logged steps under the transformer's actions, measures how each step's error
changes with its action, and trains the transformer on that linear model of the simulator.
"""

from collections.abc import Iterator

import torch

from calib.core.progress import progress_bar
from calib.grounding.steps import LoggedSteps
from calib.policies.regression import network_of, with_network
from calib.policies.transformer import ActionTransformer

_UPDATES, _BATCH, _RATE, _DECAY = 300, 256, 2e-3, 0.05
_RESTRAINT = 0.05  # weight of a correction's size, which keeps it at zero where it has no effect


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
        for _ in range(rounds):
            centres = (actions + network(inputs).detach()).clamp(low, high)
            residuals, jacobians = (
                torch.tensor(x, dtype=torch.float32) for x in steps.linearise(centres.numpy())
            )
            typical = residuals.norm(dim=1).median() + 1e-6
            for rows in torch.randint(len(inputs), (_UPDATES, _BATCH)):
                corrections = network(inputs[rows])
                wanted = actions[rows] + corrections
                applied = wanted.clamp(low, high)
                moved = (applied - centres[rows])[:, None]
                errors = residuals[rows] + (jacobians[rows] * moved).sum(dim=2)
                # Squared up to the typical error and linear beyond, since contacts make outliers.
                misfit = (errors.square().sum(dim=1) / typical**2 + 1).sqrt()
                # Past the limit the misfit has no slope, so the excess is pulled back instead.
                sizes = _RESTRAINT * corrections.square() + (wanted - applied).square()
                optimiser.zero_grad()
                (misfit + (sizes / radius**2).mean(dim=1)).mean().backward()
                optimiser.step()
            schedule.step()
            bar.update()
            yield ActionTransformer((with_network(policy, network),))
