"""Each loss against a small case worked by hand, or an independent implementation."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn
from torch.distributions import TanhTransform, TransformedDistribution

from calib.designers.config import DesignerConfig
from calib.designers.designer import Designer
from calib.designers.refinements.matching import Comparison, kesten_step, match
from calib.designers.space import DesignSpace
from calib.learning.batches import Batch, Transitions
from calib.learning.discriminator import Discriminator
from calib.learning.networks import gradient_penalty
from calib.policies.cloning import BehaviourCloning
from calib.policies.valuedice import ValueDice, objective, off_orthogonality


def transitions(states, actions, successors=None, terminals=None):
    states, actions = torch.tensor(states), torch.tensor(actions)
    successors = states if successors is None else torch.tensor(successors)
    return Transitions(states, actions, successors, torch.tensor(terminals or [0.0] * len(states)))


def linear(weights, bias=0.0):
    layer = nn.Linear(len(weights[0]), len(weights))
    layer.weight.data, layer.bias.data = torch.tensor(weights), torch.zeros(len(weights)) + bias
    return nn.Sequential(layer)


def test_discriminator_loss():
    real, simulated = transitions([[1.0]], [[0.0]]), transitions([[0.0]], [[-0.5]])
    judge = Discriminator(transitions([[0.0], [1.0]], [[0.0], [1.0]]), False, penalty=10.0)
    judge.standardise, judge.network = nn.Identity(), linear([[3.0, 4.0]])
    # The logits are 3 and -2, and the gradient's norm is 5 everywhere.
    expected = math.log(1 + math.exp(-3)) + math.log(1 + math.exp(-2)) + 10 * (5 - 1) ** 2
    assert judge.loss(real, simulated).item() == pytest.approx(expected)


def test_gradient_penalty_mixes_uniformly():
    torch.manual_seed(0)
    zeros, ones = torch.zeros(100_000, 1), torch.ones(100_000, 1)
    # The slope of x^2 is 2u, and E (2u - 1)^2 = 1/3.
    assert gradient_penalty(torch.square, zeros, ones).item() == pytest.approx(1 / 3, abs=0.01)


def test_critic_loss():
    designer = Designer([1.0], DesignerConfig())
    designer.critics = nn.ModuleList([linear([[2.0]]), linear([[0.0]], 1.0)])
    designs, rewards = torch.tensor([[2.0], [0.0]]), torch.tensor([1.0, 0.0])
    # The critics say (2, -2) and (1, 1).
    assert designer.critic_loss(designs, rewards).item() == pytest.approx((1 + 0 + 4 + 1) / 2)


def test_actor_loss():
    settings = DesignerConfig(
        entropy_weight=0.05, prior_log_std=0.0, kl_weight=0.4, kl_decay=0.5, kl_decay_steps=10
    )
    designer = Designer([0.0], settings)
    designer.actor = linear([[0.3], [math.log(0.5)]])  # q = Normal(0.3, 0.5)
    designer.critics = nn.ModuleList([linear([[2.0]]), linear([[1.0]])])
    designer.updates += 20
    z = 0.3 + 0.5 * 1.0
    log_q = stats.norm.logpdf(z, 0.3, 0.5) - math.log(1 - math.tanh(z) ** 2)
    kl = math.log(1 / 0.5) + (0.5**2 + 0.3**2) / 2 - 0.5
    loss = designer.actor_loss(torch.ones(1, 1))
    assert loss.item() == pytest.approx(0.05 * log_q - z + 0.4 * 0.25 * kl, rel=1e-5)

    settings.squashed_entropy, settings.critic_gain = False, 10
    expected = 0.05 * stats.norm.logpdf(z, 0.3, 0.5) - 10 * z + 0.4 * 0.25 * kl
    assert designer.actor_loss(torch.ones(1, 1)).item() == pytest.approx(expected, rel=1e-5)

    loss.backward()
    assert all(weight.grad is None for weight in designer.critics.parameters())
    designer.advance()
    assert designer.prior_mean.item() == pytest.approx(0.3)


def test_cloning_loss_is_the_tanh_gaussians_likelihood():
    torch.manual_seed(0)
    data = transitions(torch.randn(50, 3).tolist(), (3.6 * torch.rand(50, 2) - 1.8).tolist())
    clone = BehaviourCloning(data, action_limit=2.0)
    squashed = TransformedDistribution(clone(clone.standardise(data.observations)), TanhTransform())
    expected = -squashed.log_prob(data.actions / 2).sum(dim=1).mean()
    assert clone.loss(data).item() == pytest.approx(expected.item(), rel=1e-4)


def test_an_exported_policy_acts_as_its_module():
    torch.manual_seed(0)
    data = transitions((3 + 2 * torch.randn(50, 3)).tolist(), torch.rand(50, 2).tolist())
    clone = BehaviourCloning(data, action_limit=2.0)
    with torch.no_grad():
        normal = clone(clone.standardise(data.observations))
    noise = np.random.default_rng(0).standard_normal((50, 2))
    actions = clone.export()(data.observations.numpy(), np.random.default_rng(0))
    expected = 2 * np.tanh(normal.mean.numpy() + normal.stddev.numpy() * noise)
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_valuedice_objective():
    d_expert, d_replay = torch.tensor([0.0, math.log(3)]), torch.tensor([math.log(4)])
    starts = torch.tensor([1.0, 3.0])
    offline = objective(d_expert, None, starts, gamma=0.9, alpha=0.0)
    assert offline.item() == pytest.approx(math.log(2) - 0.1 * 2)
    mixed = objective(d_expert, d_replay, starts, gamma=0.9, alpha=0.25)
    expected = math.log(0.75 * 2 + 0.25 * 4) - 0.75 * 0.1 * 2 - 0.25 * math.log(4)
    assert mixed.item() == pytest.approx(expected, abs=1e-6)


def test_orthogonal_regularisation():
    assert off_orthogonality(linear([[1.0, 2.0], [3.0, 0.0]])).item() == 2 * 3**2


def test_only_a_termination_leads_to_the_absorbing_state():
    data = transitions([[0.0], [2.0]], [[1.0], [-1.0]], [[2.0], [4.0]], [0.0, 1.0])
    learner = ValueDice(data)
    learner.standardise = nn.Identity()
    batch = learner.with_absorbing_states(data)
    assert batch.observations.tolist() == [[0, 0], [2, 0], [0, 1]]
    assert batch.actions.tolist() == [[1], [-1], [0]]
    assert batch.next_observations.tolist() == [[2, 0], [0, 1], [0, 1]]


def test_valuedices_policy_climbs_what_nu_descends():
    data = transitions([[0.0], [2.0]], [[0.5], [-0.5]])
    learner = ValueDice(data, hidden=(), penalty=0.0, orthogonality=0.0)
    learner.actor = linear([[0.0], [0.0]], torch.tensor([0.0, -20.0]))
    learner.nu = linear([[0.0, 0.0, 1.0]])  # nu = a, so J = constant - the policy's mean action
    learner.loss(Batch(data)).backward()
    assert learner.actor[0].bias.grad[0].item() == pytest.approx(1, abs=0.01)


@given(st.lists(st.floats(-2, 2), min_size=2, max_size=2))
def test_designs_and_values_invert_each_other(design):
    space, design = DesignSpace(["a", "b"], np.array([0, -30]), np.array([5, 0])), np.array(design)
    np.testing.assert_allclose(space.design(space.values(design)), design, atol=1e-9)
    difference = (space.values(design + 1e-6) - space.values(design - 1e-6)) / 2e-6
    np.testing.assert_allclose(space.derivatives(design), difference, rtol=1e-5)


def rounds_about(truth, sensitivity, centres):
    widths = torch.tensor([0.2, 0.1])
    return [
        Comparison(c, widths, sensitivity @ ((truth - c) / widths), sensitivity, torch.zeros(2, 2))
        for c in torch.tensor(centres)
    ]


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(-0.2, 0.2))
def test_matching_solves_a_linear_statistic(first, second, coupling):
    truth, sensitivity = torch.tensor([first, second]), torch.tensor([[0.5, coupling], [0.1, 0.4]])
    result = match(rounds_about(truth, sensitivity, [[0.3, -0.2], [0.0, 0.1]]))
    torch.testing.assert_close(result.design, truth, atol=1e-3, rtol=0)


def test_a_parameter_that_moves_no_statistic_stays_and_is_unknown():
    sensitivity = torch.tensor([[0.5, 0.0], [0.0, 0.0]])
    rounds = rounds_about(torch.ones(2), sensitivity, [[0.0, 0.2]])
    result = match(rounds)
    assert result.design.tolist() == pytest.approx([1.0, 0.2], abs=1e-3)
    assert result.identifiable.tolist() == [True, False]
    assert kesten_step(rounds).tolist() == pytest.approx([0.1, 0.0])  # half a width
