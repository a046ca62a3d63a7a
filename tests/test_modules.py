"""The Lightning modules learn problems whose answers are known."""

import numpy as np
import pytest
import torch
from conftest import ROOT

import calib
from calib.designers.config import DesignerConfig
from calib.designers.designer import Designer
from calib.designers.selection import SearchResult, choose
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.discriminator import Discriminator
from calib.learning.trainer import Stage
from calib.policies.cloning import BehaviourCloning
from calib.policies.valuedice import ValueDice

STAGE = Stage("test", (0,))


@pytest.fixture(autouse=True)
def seeded():
    STAGE.seed_torch()


def pairs(states, actions):
    return Transitions(states, actions, states, torch.zeros(len(states)))


@pytest.mark.parametrize("sees_successor", [False, True])
def test_the_discriminator_recovers_the_log_ratio_of_two_gaussians(sees_successor):
    def draw(values):
        states, actions = torch.randn(2, len(values), 1)
        if sees_successor:  # only s' differs
            return pairs(states, actions)._replace(next_observations=states + values)
        return pairs(values, actions)

    real, simulated = draw(torch.randn(50_000, 1) + 1), draw(torch.randn(50_000, 1))
    judge = Discriminator(real, sees_successor, hidden=(16,), penalty=0.0, lr=4e-3)
    STAGE.train(judge, RandomBatches(real, 2048, 500, simulated), 1)
    x = torch.linspace(-1, 2, 200)[:, None]
    assert (judge(draw(x)) - (x[:, 0] - 0.5)).abs().mean() < 0.06


def test_the_designer_finds_the_optimum_and_the_ridge_of_a_known_reward():
    best = torch.tensor([0.6, -0.4])
    free = {"prior_log_std": -1.0, "kl_decay": 0.5, "entropy_weight": 0.05}  # to take any shape
    designer = Designer([-0.5, 0.5], DesignerConfig(actor_lr=3e-3, **free))

    class Rewarded:
        def __iter__(self):
            for _ in range(1200):
                designs = designer().sample((256,))
                first, second = (designs - best).T
                yield designs, -8 * (first - second) ** 2 - (first + second) ** 2

    STAGE.train(designer, Rewarded(), 1)
    q = designer()
    torch.testing.assert_close(q.mean, best, atol=0.06, rtol=0)
    assert q.covariance_matrix[0, 1] / q.stddev.prod() > 0.5  # 7/9 at the optimum


def test_cloning_recovers_a_known_policy():
    states = torch.randn(20_000, 2)
    data = pairs(states, (0.5 * states[:, :1] - 0.2 + 0.3 * torch.randn(20_000, 1)).tanh())
    clone = BehaviourCloning(data, hidden=(32,), lr=1e-2)
    STAGE.train(clone, RandomBatches(data, 512, 400), 1)
    normal = clone(clone.standardise(states))
    assert (normal.mean - (0.5 * states[:, :1] - 0.2)).abs().mean() < 0.02
    assert normal.stddev.mean().item() == pytest.approx(0.3, abs=0.02)


def test_a_clone_with_a_margin_draws_clipped_actions_as_their_policy_did():
    states = torch.randn(20_000, 1)
    data = pairs(states, (1 + 2 * (0.8 * states + 0.3 * torch.randn(20_000, 1))).clamp(-1, 3))
    clone = BehaviourCloning(data, [[-1], [3]], hidden=(32,), lr=1e-2, margin=0.05)
    STAGE.train(clone, RandomBatches(data, 512, 600), 1)
    drawn = clone.export()(states.numpy(), np.random.default_rng(0))
    for actions in (drawn, data.actions.numpy()):  # 0.8 s + 0.3 e is beyond 1 in 12% of the rows
        assert [(actions == end).mean() for end in (-1, 3)] == pytest.approx([0.12] * 2, abs=0.02)
    assert (drawn - data.actions.numpy()).std() == pytest.approx(0.6 * 2**0.5 * 0.85, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "batch_size", "updates", "largest_error"),
    [
        ({"hidden": (64, 64), "actor_lr": 2e-4}, 128, 2000, 0.3),
        pytest.param({}, 256, 6000, 0.12, marks=pytest.mark.slow),
    ],
    ids=["small", "published"],
)
def test_valuedice_learns_from_five_demonstrations(settings, batch_size, updates, largest_error):
    teacher = ROOT / "policies" / "halfcheetah.npz"
    episodes = calib.load_dataset(calib.collect("HalfCheetah-v5", "log.npz", 6000, policy=teacher))
    data, unseen = Transitions.of(episodes).take(slice(5000)), episodes.observations[5000:]
    learner = ValueDice(data, **settings)

    def error():
        return np.abs(learner.export()(unseen) - calib.load_policy(teacher)(unseen)).mean()

    assert error() > 0.5
    STAGE.train(learner, RandomBatches(data, batch_size, updates), 1)
    assert error() < largest_error


def test_the_two_selection_rules():
    candidates = [
        SearchResult(np.zeros(1), np.eye(1) * variance, log_ratio)
        for variance, log_ratio in [(0.5, -0.4), (1.0, -0.1), (0.1, -2.0)]
    ]
    assert (choose(candidates, "log_ratio"), choose(candidates, "deviation")) == (1, 2)
