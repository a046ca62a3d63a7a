"""OTED on the log's own actions: its rollouts, its search alone, and its refinements."""

import numpy as np
import pytest
import torch
from conftest import ROOT
from recording import FAR_START, balancing_demonstrations, design_error

import calib
from calib.designers.behaviour import logged_rollouts
from calib.designers.config import RefinementConfig
from calib.designers.logged import LoggedRollouts
from calib.designers.refinements.noisy import NoisyRefinement
from calib.designers.space import DesignSpace
from calib.learning.batches import Transitions
from calib.learning.trainer import Stage
from calib.problems.config import FitConfig
from calib.problems.posing import pose
from calib.simulators.interface import Step

TRUTH = {"gain": 1.3, "gravity": -13.0}
START = {"backend": "oted", "params": "gain,gravity", "init": "gain=0.7,gravity=-6", "threads": 1}
START |= {"env": "InvertedPendulum-v5", "engine": "current"}
SEARCH = {"seeds": 1, "search": {"discriminator": {"hidden": [32, 32]}}}
REFINEMENT = {"rounds": 14, "round_steps": 4096, "updates": 60, "hidden": [32, 32]}


class Integrator:
    """x' = x + gain * action"""

    def __init__(self, size):
        self.size = size

    def set_parameters(self, values):
        self.gains = values

    def set_state(self, states):
        self.states = states
        return states

    def step(self, actions):
        self.states = self.states + self.gains * actions
        return Step(self.states, np.zeros(self.size), np.zeros(self.size, bool))


@pytest.mark.parametrize("seed", range(8))
def test_under_the_true_design_rollouts_repeat_the_log_and_stay_within_its_episodes(seed):
    rng = np.random.default_rng(seed)
    settling, span, count = rng.integers(0, 3), rng.integers(1, 4), rng.integers(1, 3)
    actions = rng.normal(size=(200, 12, 1))  # episodes, steps
    after = rng.normal(size=(200, 1, 1)) + 0.5 * actions.cumsum(axis=1)
    columns = [x.reshape(-1, 1) for x in (after - 0.5 * actions, actions, after)]
    steps = Transitions(*(torch.tensor(x).float() for x in columns), torch.zeros(2400))
    space, reach = DesignSpace(["gain"], np.zeros(1), np.ones(1)), np.tile(range(12, 0, -1), 200)
    shape = int(settling), int(span), int(count)
    rollouts = LoggedRollouts(Integrator, space, np.zeros(1), steps, columns[0], reach, *shape)

    rows = rollouts.choose(3000 * rollouts.length)
    assert np.ptp(rows.bincount()[reach[: rows.max() + 1] >= rollouts.length].numpy()) <= 1
    pairs = rollouts.run(lambda size: torch.zeros(size, 1), rows, torch.zeros(1))
    assert pairs.simulated.actions.shape == (3000 * count, span)
    torch.testing.assert_close(pairs.simulated, pairs.logged)

    pairs = rollouts.run(lambda size: torch.randn(size, 1), rows, torch.zeros(1))
    pushed = (pairs.designs.tanh() + 1) / 2 * pairs.logged.actions.sum(dim=1, keepdim=True)
    torch.testing.assert_close(pairs.simulated.changes, pushed)


def test_the_search_converges_alone():
    truth = {"friction": 0.3, "gain": 1.2, "gravity": -12.0}
    log = calib.collect("HalfCheetah-v5", "log.npz", 5000, truth, ROOT / "policies/halfcheetah.npz")
    oted = {"seeds": 1, "refinement": {"rounds": 0}}
    fit = calib.fit(log, backend="oted", oted=oted, init=FAR_START, threads=1)
    assert fit.details["behaviour"] == "logged"
    # It starts at 2.5. One search of this log ends at up to 0.12, by seed and by processor.
    assert design_error(fit, truth) < 0.2
    assert fit.values["gain"] == pytest.approx(truth["gain"], rel=0.01)


def test_the_refinement_of_exact_steps_has_no_sampling_error():
    oted = SEARCH | {"rounds": 30, "refinement": REFINEMENT}
    fit = calib.fit(balancing_demonstrations(4, **TRUTH), oted=oted, **START)
    assert fit.values == pytest.approx(TRUTH, rel=1e-3) and fit.verdict == "good"


def noisy_demonstrations(share):
    log = balancing_demonstrations(30, **TRUTH)
    noise = share * log["observations"].std(axis=0)
    observations = np.random.default_rng(0).normal(log["observations"], noise)
    del log["next_observations"]
    return log | {"observations": observations}, noise


def test_the_refinement_finds_the_sensor_noise_and_the_physics_behind_it():
    log, noise = noisy_demonstrations(0.1)
    rollouts = logged_rollouts(pose(log, FitConfig(**START))[1])
    stage, start = Stage("test", (0,)), rollouts.space.design(np.array([1.0, -9.0]))
    stage.seed_torch()
    settings = RefinementConfig(**REFINEMENT)
    refinement = NoisyRefinement(rollouts, torch.tensor(start).float(), settings, period=0.04)
    stage.train(refinement, refinement.batches, settings.rounds)
    assert refinement.noise.numpy() == pytest.approx(noise, rel=0.25)
    values = rollouts.space.named(refinement.result().design.numpy())
    assert values == pytest.approx(TRUTH, rel=0.03)
