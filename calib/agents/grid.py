"""An on-policy agent for MiniGrid, whose actor is the same network as a clone's."""

from typing import Any

from gymnasium.spaces import Box
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from calib.learning.views import view_features
from calib.policies.categorical import HIDDEN, CategoricalPolicy, actor_network

_UNLIKELY_LOGIT = -10  # odds of about 1 in 20,000 against a logit of 0


class ViewExtractor(BaseFeaturesExtractor):
    """A clone's network without its last layer, which Stable-Baselines3 adds."""

    def __init__(self, observation_space: Box) -> None:
        super().__init__(observation_space, HIDDEN[-1])
        self.network = actor_network(observation_space.shape, 1)
        self.network.head[-1] = nn.Identity()

    def forward(self, observations: Tensor) -> Tensor:
        return self.network(view_features(observations))


def _actor_state(policy: Any) -> dict[str, Tensor]:
    last = {f"head.2.{name}": tensor for name, tensor in policy.action_net.state_dict().items()}
    return policy.features_extractor.network.state_dict() | last


def export_actor(policy: Any) -> CategoricalPolicy:
    return CategoricalPolicy.of(policy.observation_space.shape, _actor_state(policy))


def load_actor(policy: Any, initial_policy: CategoricalPolicy) -> None:
    """The policy may know fewer actions; the rest start out unlikely."""
    policy.action_net.bias.data.fill_(_UNLIKELY_LOGIT)
    for name, tensor in _actor_state(policy).items():
        tensor[: len(initial_policy.weights[name])] = tensor.new_tensor(
            initial_policy.weights[name]
        )
