"""What each word promises, on logs that the model cannot fit, or can fit in several ways."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recording import TRUTH, balancing_demonstrations, record, without

import calib
from benchmarks import systems, wrong_model
from calib.estimation.assessment import Evidence, Validation, judge
from calib.estimation.differences import Colouring, jacobian, null_space
from calib.estimation.estimates import Estimate
from calib.estimation.evaluators.replay import ReplayEvaluator
from calib.estimation.patterns import dependence
from calib.models.parameters import Parameter
from calib.problems.config import FitConfig
from calib.problems.posing import pose

JOINT = {"armature:j0": 0.03, "damping:j0": 0.2, "frictionloss:j0": 0.25}


def robot_log(xml, name="log.csv", noise=0.0, rows=800, gap="none", strength=1.0, edit=None):
    """One joint at JOINT's values, whose servo has `strength` times the gains in the XML."""
    model, rng = mujoco.MjModel.from_xml_string(xml), np.random.default_rng(0)
    model.dof_armature[0], model.dof_damping[0], model.dof_frictionloss[0] = JOINT.values()
    model.actuator_gainprm[:] *= strength
    model.actuator_biasprm[:] *= strength
    if edit:
        edit(model)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    system = systems.System(model, {}, systems.ROBOT_SUBSTEPS)
    systems.open_gap(system, gap, np.random.default_rng(4))
    log = systems.record_robot("servo", system, rng)
    states = rng.normal(log["states"], noise * np.repeat([1, 20], model.nv))
    Path("robot.xml").write_text(xml)
    return systems.save_robot_log(Path(name), states[:rows], log["actions"][:rows])


def statuses(fit):
    return {estimate.status for estimate in fit.parameters.values()}


PENDULUM = systems.robot_xml("pendulum")


@pytest.mark.parametrize(
    ("before", "after", "remainder", "floor", "verdict", "reason"),
    [
        (0.4, 1e-6, "rounding", 0, "good", "rounding"),
        (0.4, 0.1, "structure", 0, "approximate", "clearly better"),
        (0.036, 0.036, "structure", 0, "poor", "hardly better"),
        (0.0007, 0.021, "structure", 0, "poor", "worse than the nominal"),
        (3.0, 0.9, "structure", 0, "poor", "does not explain"),
        (0.33, 0.31, "structure", 0.3, "approximate", "clearly better"),  # above the noise, it is
        (20, 18, "unknown", 19, "poor", "cannot be judged"),
    ],
)
def test_the_verdict_follows_from_the_evidence(before, after, remainder, floor, verdict, reason):
    evidence = Evidence(Validation(before, after, 100), remainder, after - floor, floor)
    found, text = judge(evidence, "Advice.")
    assert found == verdict and reason in text


def test_identified_means_within_a_tenth_of_the_value():
    parameter = Parameter("damping:j", 0.0, 0.0, 20.0, size=2.0)
    assert Estimate.within(parameter, 0.04, -0.06, 0.14).status == "weak"
    assert Estimate.within(parameter, 0.04, 0.037, 0.043).status == "identified"
    assert Estimate.within(parameter, 20.0, 0.0, 40.0).low is None


@pytest.mark.parametrize("gap", ["Stribeck", "cogging", "one-way friction"])
@pytest.mark.parametrize("noise", [0, 3e-4])
def test_a_robot_that_the_model_cannot_fit_is_not_good_and_measures_nothing(gap, noise):
    fit = calib.fit(
        robot_log(PENDULUM, gap=gap, noise=noise), model="robot.xml", params=list(JOINT)
    )
    assert fit.verdict == "approximate" and statuses(fit) == {"effective"}
    assert "not a measurement" in fit.parameters["damping:j0"].note


def test_a_robot_that_it_can_fit_is_good_and_its_intervals_hold():
    fit = calib.fit(robot_log(PENDULUM, noise=5e-4), model="robot.xml")
    assert fit.verdict == "good" and fit.details["horizon"] == 1
    for name, value in JOINT.items():
        estimate = fit.parameters[name]
        assert estimate.status == "identified" and estimate.low < value < estimate.high


@pytest.mark.parametrize(
    ("system", "noise", "gap"),
    [("HalfCheetah", False, "joint range"), ("InvertedPendulum", True, "dead band")],
)
def test_a_body_that_the_model_cannot_fit_is_not_good(system, noise, gap):
    result = wrong_model.measure(1, system, noise, gap)
    assert result["verdict"] != "good" and result["close_draws"] >= 0.95 * wrong_model.DRAWS
    assert "identified" not in {estimate[-1] for estimate in result["estimates"].values()}


@pytest.mark.parametrize("env_id", ["InvertedPendulum-v5", "HalfCheetah-v5"])
def test_a_right_model_is_good_on_a_log_in_half_precision(env_id):
    log = without(record(env_id, 1500), "infos/qpos", "infos/qvel")
    log = {k: c.astype(np.float16) if c.dtype.kind == "f" else c for k, c in log.items()}
    fit = calib.fit(log, replay={"windows": 600})
    assert fit.verdict == "good" and fit.values["gain"] == pytest.approx(TRUTH["gain"], rel=1e-3)


def test_a_fit_that_is_worse_than_the_nominal_model_is_poor():
    xml = PENDULUM.replace("<joint ", '<joint armature=".03" damping=".2" frictionloss=".25" ')
    cold = robot_log(xml, "cold.csv", edit=lambda model: model.dof_damping.fill(0.5))
    warm = robot_log(xml, "warm.csv", rows=200)
    fit = calib.fit([cold, warm], model="robot.xml", params="damping:j0")
    assert fit.verdict == "poor" and "the logs disagree" in fit.reason
    assert fit.values["damping:j0"] == pytest.approx(0.5, rel=1e-3)


def test_the_test_data_change_no_value():
    first = calib.fit(robot_log(PENDULUM, noise=5e-4), model="robot.xml", params=list(JOINT))
    rows = np.loadtxt("log.csv", delimiter=",", skiprows=1)
    rows[660:, 1] += 0.05 * np.sin(rows[660:, 0])
    second = calib.fit(
        systems.save_robot_log(Path("other.csv"), rows[:, 1:3], rows[:, 3:]),
        model="robot.xml",
        params=list(JOINT),
    )
    assert second.values == first.values and (first.verdict, second.verdict) == (
        "good",
        "poor",
    )


def test_values_that_scale_with_an_assumed_kp_say_so():
    log = robot_log(PENDULUM.replace('axis="0 1 0"', 'axis="0 0 1"'), strength=0.6)
    fit = calib.fit(log, model="robot.xml")
    damping = fit.parameters["damping:j0"]
    assert (damping.status, damping.low) == ("confounded", None) and "kp" in damping.note
    assert damping.value == pytest.approx(0.2 / 0.6, rel=1e-3) and fit.details["horizon"] == 25
    damping = calib.fit(log, model="robot.xml", fix="gain=0.6").parameters["damping:j0"]
    assert (damping.status, damping.value) == ("identified", pytest.approx(0.2, rel=1e-3))


def heavier(factor):
    def edit(model):
        model.body_mass[-1] *= factor
        model.body_inertia[-1] *= factor

    return edit


def test_a_short_log_still_finds_a_mass_that_is_six_times_off():
    xml = systems.robot_xml("servos")
    fit = calib.fit(robot_log(xml, rows=550, edit=heavier(6)), model="robot.xml")
    assert fit.verdict == "good" and fit.values["mass:link1"] == pytest.approx(3.6, rel=1e-3)
    fit = calib.fit(robot_log(xml, rows=150, edit=heavier(6)), model="robot.xml")
    assert fit.verdict != "good" and "too short" in fit.reason


def test_confounded_inertias_have_no_interval_and_draws_replay_the_log():
    log = robot_log(PENDULUM, noise=5e-4, edit=heavier(1.5))
    fit = calib.fit(log, model="robot.xml", params=[*JOINT, "mass:*", "com:*", "inertia:*"])
    for name in ("mass:link0", "com:link0:z", "armature:j0"):
        assert (fit.parameters[name].status, fit.parameters[name].low) == ("confounded", None)
    rows, envs = np.loadtxt(log, delimiter=",", skiprows=1), calib.make_vec_env(fit, 100, True)
    envs.reset(seed=0)
    errors = []
    for first in range(650, 770, 25):
        starts, commands = (
            np.tile(part, (100, 1, 1)) for part in (rows[first, 1:3], rows[first : first + 25, 3:])
        )
        errors.append(
            envs.simulator.rollout(starts[:, 0], commands)[..., 0] - rows[first + 1 : first + 26, 1]
        )
    errors = np.sqrt(np.square(errors).mean(axis=(0, 2)))
    assert errors.std() > 0 and np.quantile(errors, 0.95) < 2 * fit.validation.calibrated_error


def test_a_centre_of_mass_outside_its_link_is_objected_to():
    log = robot_log(PENDULUM, edit=lambda model: model.body_ipos.put(5, 0.15))
    fit = calib.fit(log, model="robot.xml", find_conventions=False)
    assert fit.verdict == "approximate" and "link0 came out beyond its link" in fit.reason
    assert fit.values["com:link0:z"] == pytest.approx(0.15, rel=1e-3)


def test_a_heavy_axis_outgrows_the_default_ranges():
    xml = """<mujoco><option timestep=".005"/><worldbody>
    <body><joint name="x" type="slide" axis="1 0 0" {}/><geom size=".1" mass="50"/></body>
    </worldbody><actuator><motor joint="x" gear="100"/></actuator></mujoco>"""
    model = mujoco.MjModel.from_xml_string(
        xml.format('armature="45" damping="200" frictionloss="8"')
    )
    log = systems.record_robot("axis", systems.System(model, {}, 2), np.random.default_rng(0))
    Path("robot.xml").write_text(xml.format(""))
    fit = calib.fit(
        systems.save_robot_log(Path("log.csv"), log["states"], log["actions"]), model="robot.xml"
    )
    assert fit.verdict == "good" and fit.values["damping:x"] == pytest.approx(200, rel=1e-3)


def test_a_default_range_widens_and_the_users_does_not():
    fit = calib.fit(record(gravity=-49.05))
    assert fit.verdict == "good" and fit.values == pytest.approx(
        TRUTH | {"gravity": -49.05}, rel=1e-4
    )
    log = calib.collect("Hopper-v5", "log.npz", 1000, "mass:torso=6")
    fit = calib.fit(log, bounds="mass:torso=3:4")
    assert (fit.values["mass:torso"], fit.bounds["mass:torso"]) == (4, [3, 4])
    assert (
        fit.parameters["mass:torso"].status == "at_bound"
        and "--bounds for mass:torso" in fit.reason
    )


@pytest.mark.parametrize(("gain", "remainder"), [(1.305, "uncertainty"), (1.6, "structure")])
def test_a_slight_error_in_the_values_is_no_gap(gain, remainder):
    config = FitConfig(backend="oted", params="gain,gravity")
    _, problem, test = pose(balancing_demonstrations(3, gain=1.3, gravity=-13.0), config)
    measure = ReplayEvaluator(problem.loss, 0).measure
    assert measure(problem.model, problem.model.at([gain, -13.02]), test).remainder == remainder
    with_drag = replace(problem.model.at([gain, -13.02]), fixed={"damping": 1.2})
    assert measure(problem.model, with_drag, test).remainder == "structure"


@given(st.integers(0, 2**32 - 1))
def test_coloured_differences_give_the_jacobian(seed):
    rng = np.random.default_rng(seed)
    colouring = Colouring.of(rng.integers(-1, 3, 6), rng.integers(0, 3, 5))
    matrix = rng.normal(size=(4, 5, 6)) * colouring.sparsity
    found = jacobian(
        lambda shifts: [matrix @ shift for shift in shifts], rng.uniform(0.1, 1, 6), colouring
    )
    np.testing.assert_allclose(found, matrix, atol=1e-12)


@given(st.integers(0, 2**32 - 1))
def test_the_null_space_is_what_changes_nothing_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 5)) * 10 ** rng.uniform(-2, 2, 5)
    null = null_space(matrix.T @ matrix)
    assert null.shape == (5, 2) and np.abs(matrix @ null).max() < 1e-6


def test_dependence_tells_a_kink_from_noise_that_grows():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 50))
    noise = rng.normal(size=(400, 10)) * (0.2 + np.abs(inputs[:, :1]))
    assert dependence(noise, inputs).mean() == pytest.approx(8, abs=0.5)
    noise[:, 3] += 2 * np.abs(inputs[:, 7]) - 1.6
    statistics = dependence(noise, inputs)
    assert statistics[3, 7] == statistics.max() > 100
