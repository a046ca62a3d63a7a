"""Fits under noise, diagnosis, and what the result says about each parameter."""

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from recording import (
    FAR_START,
    TRUTH,
    balancing_demonstrations,
    design_error,
    make,
    record,
    without,
)

import calib
from calib.estimation.chain import Chain

FEW = {"windows": 600}
KNOWN = {"engine": "current", "replay": FEW}
PENDULUM = {"gain": 1.3, "gravity": -13.0}


def noisy(columns, share, successors=False):
    rng, deviation = np.random.default_rng(0), share * columns["observations"].std(axis=0)
    columns = without(
        columns, "infos/qpos", "infos/qvel", *["next_observations"] * (not successors)
    )
    return {k: rng.normal(c, deviation) if "observations" in k else c for k, c in columns.items()}


def holds(fit, truth, within):
    """Each interval holds the truth, and is no wider than ± that share of it."""
    ends = {name: (e.low, e.high) for name, e in fit.parameters.items()}
    return all(
        ends[name][0] < value < ends[name][1] < ends[name][0] + 2 * within * abs(value)
        for name, value in truth.items()
    )


@given(seed=st.integers(0, 2**16), n=st.integers(1, 4), steps=st.integers(1, 8))
def test_the_chain_solves_what_dense_least_squares_does(seed, n, steps):
    rng = np.random.default_rng(seed)
    starts = np.arange(steps) + np.cumsum(rng.random(steps) < 0.3)
    nodes = starts[-1] + 2
    slopes, links = rng.normal(size=(steps, n, n)), rng.uniform(0.5, 3, (steps, n))
    known, misfits = rng.random((nodes, n)) < 0.8, rng.normal(size=(nodes, n, 1))
    defects, dynamics = rng.normal(size=(steps, n, 1)), np.zeros((steps, n, nodes, n))
    for step, node in enumerate(starts):
        dynamics[step, :, node], dynamics[step, :, node + 1] = slopes[step], -np.diag(links[step])
    matrix = np.vstack(
        [np.diag(known.ravel()), dynamics.reshape(steps * n, -1), 1e-3**0.5 * np.eye(nodes * n)]
    )
    wanted = np.concatenate([known.ravel() * misfits.ravel(), defects.ravel(), np.zeros(nodes * n)])
    moves, _ = Chain(starts, slopes, links, known).solve(misfits, defects)
    np.testing.assert_allclose(moves.ravel(), np.linalg.lstsq(matrix, -wanted)[0], atol=1e-7)


def test_sensor_noise_leaves_no_bias_and_is_measured():
    fit = calib.fit(noisy(record(steps=1000), 0.1), "run", init=FAR_START, **KNOWN)
    assert design_error(fit) < 0.05 and list(fit.parameters) == list(TRUTH)
    assert holds(fit, TRUTH, within=0.04)
    assert fit.verdict == "good" and fit.details["noise_share"] == pytest.approx(0.1, rel=0.15)


def test_heavy_noise_alone_is_not_taken_for_a_gap():
    policy = ROOT / "policies" / "halfcheetah.npz"
    with np.load(calib.collect("HalfCheetah-v5", "log.npz", 2000, TRUTH, policy)) as columns:
        log = noisy(dict(columns), 0.15)
    options = {"env": "HalfCheetah-v5", "engine": "current", "replay": {"windows": 1400}}
    fit = calib.fit(log, params=list(TRUTH), init=FAR_START, **options)
    assert fit.verdict == "good" and holds(fit, TRUTH, within=0.1)


def test_separately_noisy_successors_still_make_episodes():
    columns = balancing_demonstrations(4, **PENDULUM)
    assert list(calib.load_dataset(noisy(columns, 0.2, successors=True)).lengths) == [300] * 4
    shuffled = {key: np.random.default_rng(0).permutation(c) for key, c in columns.items()}
    assert calib.load_dataset(shuffled).lengths.max() < 3


def test_under_noise_a_wrong_fixed_value_is_not_good():
    log = noisy(balancing_demonstrations(6, **PENDULUM), 0.05)
    assert holds(calib.fit(log, params="gain,gravity"), PENDULUM, within=0.025)
    assert calib.fit(log, params="gain", fix="gravity=-6").verdict != "good"


def test_positions_alone_are_enough():
    columns = balancing_demonstrations(4, **PENDULUM)
    columns |= {key: columns[key][:, :2] for key in ("observations", "next_observations")}
    fit = calib.fit(columns, env="InvertedPendulum-v5", params="gain,gravity")
    assert fit.values == pytest.approx(PENDULUM, rel=0.01)


def test_intervals_hold_under_action_noise_without_being_wide():
    errors = []
    for seed in range(6):
        columns = record("InvertedPendulum-v5", 3000, action_noise=0.1)
        part = {key: column[500 * seed : 500 * (seed + 1)] for key, column in columns.items()}
        gain = calib.fit(part, params="gain,gravity", engine="current").parameters["gain"]
        errors.append(2 * abs(gain.value - TRUTH["gain"]) / (gain.high - gain.low))
    assert max(errors) < 1 and np.mean(errors) > 0.15


@pytest.mark.parametrize(
    "cause",
    [
        {"mass:thigh": 6.0},
        {"damping": 2.0},
        {"frictionloss": 3.0},
        {"delay": 0.011},
        {"mass": 1.4, "armature": 0.5},
    ],
)
def test_the_cause_of_a_gap_is_named(cause):
    fit = calib.fit(calib.collect("Hopper-v5", "log.npz", 2000, TRUTH | cause))
    assert fit.verdict == "good" and len(fit.details["added"]) == len(cause)
    if len(cause) == 1:
        assert fit.values == pytest.approx(TRUTH | cause, rel=1e-3)
        assert fit.details["added"][0].startswith(f"{next(iter(cause))} was added")


def test_a_gap_that_nothing_explains_points_to_garat():
    columns = record(steps=2000)
    actions = columns["actions"]
    fit = calib.fit(columns | {"actions": actions + 0.1 * np.sign(actions)})
    assert fit.verdict != "good" and "--backend garat" in fit.reason


@pytest.mark.parametrize(
    ("name", "mass", "gravity"), [("150m", 1.5, -9.81), ("150g050m", 0.5, -14.72)]
)
def test_public_data_with_another_mass(shared, name, mass, gravity):
    fit = calib.fit(shared / f"rime/Hopper{name}-v2.hdf5")
    expected = {"friction": 2, "gain": 1, "gravity": gravity, "mass": mass}
    assert fit.values == pytest.approx(expected, abs=1e-3) and fit.verdict == "good"


def from_pose(height, steps, push, noise=0.0):
    """Short episodes of a HalfCheetah that starts at rest, so far above its usual pose."""
    env, rng, rows = make("HalfCheetah-v5", 1.5, 1.2, -12.0), np.random.default_rng(0), []
    body = env.unwrapped
    for _ in range(600 // steps):
        env.reset(seed=0)
        body.set_state(body.init_qpos + height * np.eye(9)[1], body.init_qvel)
        for _ in range(0 if height else 40):
            env.step(np.zeros(6))
        for step in range(steps):
            before, action = body._get_obs(), rng.uniform(-push, push, 6)
            rows.append((before, action, env.step(rng.normal(action, noise))[0], step == steps - 1))
    keys = ("observations", "actions", "next_observations", "timeouts")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def test_in_free_fall_friction_has_no_effect():
    fit = calib.fit(from_pose(20, 20, 0.5), env="HalfCheetah-v5", init=FAR_START)
    friction = fit.parameters["friction"]
    assert (friction.status, friction.value, friction.low) == ("no_effect", 0.4, None)
    assert "contacts slip" in friction.note and fit.values["gravity"] == pytest.approx(-12)


def test_gentle_motion_under_heavy_action_noise_gives_friction_a_wide_interval():
    log = from_pose(0, 100, 0.02, noise=0.06)
    friction = calib.fit(
        log, env="HalfCheetah-v5", init=FAR_START, params="friction,gain,gravity"
    ).parameters["friction"]
    assert friction.status != "identified" and 0.5 < friction.low < 1.5 < friction.high < 2.5


def test_confounded_parameters_name_each_other():
    fit = calib.fit(
        calib.collect("InvertedPendulum", "log.npz", 500, "damping=0"),
        params="gain,mass",
        fix="damping=0",
    )
    assert fit.parameters["mass"].status == "confounded"
    assert fit.parameters["gain"].note.startswith("Only gain/mass is determined")
