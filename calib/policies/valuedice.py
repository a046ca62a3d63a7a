"""ValueDICE (Kostrikov et al., 2020), learning from a dataset alone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from calib.core.errors import InputError
from calib.learning.batches import Batch, Transitions
from calib.learning.networks import gradient_penalty, initialise_orthogonally, mlp
from calib.models.actions import Limit
from calib.policies.gaussian import GaussianActor


class ValueDice(GaussianActor):
    """nu minimises J, and the policy maximises it. The defaults are the published ones.

    Args:
        data: The demonstrations, which set sizes and scales.
        action_limit: Actions lie within plus or minus this, or between a row of lows and of highs.
        hidden: Sizes of the ReLU layers of both networks.
        actor_lr: Adam's rate for the policy.
        nu_lr: Adam's rate for nu.
        discount: gamma.
        replay_weight: alpha, the weight of replay regularisation. Above 0 it needs simulated data.
        penalty: Weight of the gradient penalty on nu.
        orthogonality: Weight of the orthogonal regularisation of the policy.
    """

    def __init__(
        self,
        data: Transitions,
        action_limit: Limit = 1.0,
        hidden: Sequence[int] = (256, 256),
        actor_lr: float = 1e-5,
        nu_lr: float = 1e-3,
        discount: float = 0.99,
        replay_weight: float = 0.0,
        penalty: float = 10.0,
        orthogonality: float = 1e-4,
    ) -> None:
        super().__init__(data, action_limit, hidden)
        self.actor_lr, self.nu_lr, self.discount = actor_lr, nu_lr, discount
        self.replay_weight, self.penalty, self.orthogonality = replay_weight, penalty, orthogonality
        self.nu = mlp(data.pairs.shape[1] + 1, hidden, 1)  # one more input marks absorbing states
        initialise_orthogonally(self)
        self.nu[-1].register_parameter("bias", None)

    def with_absorbing_states(self, batch: Transitions) -> Transitions:
        """Standardised, with a column that is 1 in the absorbing state, where all others are 0.

        A termination leads there, and adds one step from it to itself with a zero action.
        """
        states, successors = (
            pad(self.standardise(x), (0, 1)) for x in (batch.observations, batch.next_observations)
        )
        ended = batch.terminals > 0
        absorbing = pad(torch.zeros_like(batch.observations[ended]), (0, 1), value=1.0)
        successors[ended] = absorbing
        loops = (0, 0, 0, len(absorbing))
        return Transitions(
            observations=torch.cat([states, absorbing]),
            actions=pad(self.to_unit(batch.actions), loops),
            next_observations=torch.cat([successors, absorbing]),
            terminals=pad(batch.terminals, loops[2:]),
        )

    def _policy_pairs(self, states: Tensor) -> Tensor:
        """(s, a) with a drawn from the policy, or zero in the absorbing state."""
        actions = self(states[:, :-1]).rsample().tanh() * (1 - states[:, -1:])
        # The same value with the opposite gradient: one descent step on J serves both players.
        return torch.cat([states, 2 * actions.detach() - actions], dim=1)

    def loss(self, batch: Batch) -> Tensor:
        expert = self.with_absorbing_states(batch.real)
        starts = self._policy_pairs(expert.observations)  # every expert state counts as a start
        successors = self._policy_pairs(expert.next_observations)
        d_expert = self.nu(expert.pairs) - self.discount * self.nu(successors)
        d_replay = None
        if self.replay_weight:
            if batch.simulated is None:
                raise InputError("Replay regularisation needs rollouts. Give --data.simulated.")
            replay = self.with_absorbing_states(batch.simulated)
            replay_successors = self._policy_pairs(replay.next_observations)
            d_replay = self.nu(replay.pairs) - self.discount * self.nu(replay_successors)
        j = objective(d_expert, d_replay, self.nu(starts), self.discount, self.replay_weight)
        # The published penalty mixes in a replay buffer. Offline, the policy's actions stand in.
        penalty = gradient_penalty(self.nu, expert.pairs, successors.roll(1, dims=0))
        return j + self.penalty * penalty + self.orthogonality * off_orthogonality(self.actor)

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch)
        self.log("valuedice_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = [
            {"params": self.actor.parameters(), "lr": self.actor_lr},
            {"params": self.nu.parameters(), "lr": self.nu_lr},
        ]
        return torch.optim.Adam(groups, fused=True)


def objective(
    d_expert: Tensor, d_replay: Tensor | None, nu_start: Tensor, gamma: float, alpha: float
) -> Tensor:
    """With d = nu(s, a) - gamma nu(s', a'):

    J = log((1 - alpha) E_expert e^d + alpha E_replay e^d)
        - (1 - alpha) (1 - gamma) E nu(s0, a0) - alpha E_replay d
    """
    exponents = d_expert + math.log((1 - alpha) / len(d_expert))
    linear = (1 - alpha) * (1 - gamma) * nu_start.mean()
    if d_replay is not None:
        exponents = torch.cat([exponents, d_replay + math.log(alpha / len(d_replay))])
        linear = linear + alpha * d_replay.mean()
    return exponents.flatten().logsumexp(dim=0) - linear


def off_orthogonality(network: nn.Sequential) -> Tensor:
    """The summed squares off the diagonal of each layer's Gram matrix over output units."""
    grams = [x.weight @ x.weight.T for x in network if isinstance(x, nn.Linear)]
    return torch.stack([g.square().sum() - g.diagonal().square().sum() for g in grams]).sum()
