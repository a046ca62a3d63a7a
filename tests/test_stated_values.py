"""What a user states about parameters is kept: ranges, ties and fixed values."""

from dataclasses import replace

import numpy as np
import pytest
from test_conventions import QUARTER, changed, record, said, save

import calib
from calib.models.mujoco.parameters import read_value
from calib.problems.config import FitConfig
from calib.problems.robots import pose_robot

JOINTS = "armature:*,damping:*,frictionloss:*"


def fit(**options):
    return calib.fit("log.csv", model="model.xml", threads=1, **options)


def pose(**options):
    return pose_robot("log.csv", FitConfig(model="model.xml", **options))[0]


def with_turned_elbow(robot):
    save(changed(record(robot), "q u", lambda values: values + np.array([0, QUARTER])))


def test_a_named_delay_is_off_where_there_is_none(sample):
    result = calib.fit(sample, params="friction,gain,gravity,delay")
    assert (result.verdict, result.values["delay"], result.data.findings) == ("good", 0, [])


def test_a_delay_stays_in_its_range():
    save(record("crank"))
    result = fit(params=f"delay,{JOINTS}", bounds={"delay": [0.01, 0.05]})
    assert result.values["delay"] == pytest.approx(0.01, abs=1e-4)


def test_tied_parameters_keep_the_range_of_each():
    save(record("arm"))
    result = fit(params=JOINTS, tie="damping:*", bounds={"damping:elbow": [0.3, 1]})
    assert result.values["damping:shoulder"] == pytest.approx(0.3, abs=1e-3)
    assert "Widen --bounds for damping:*" in result.reason
    with pytest.raises(calib.InputError, match="do not meet"):
        fit(tie="damping:*", bounds={"damping:elbow": [0.3, 1], "damping:shoulder": [0, 0.2]})
    with pytest.raises(calib.InputError, match="cannot join"):
        fit(tie="damping:*", backend="oted", allowed={"damping:*": [0.1, 0.2]})


def test_a_range_for_what_is_not_fitted_is_refused(sample):
    with pytest.raises(calib.InputError, match="--bounds names mass"):
        calib.fit(sample, params="friction,gain,gravity", bounds={"mass": [2, 3]})


def test_a_zero_is_corrected_only_within_the_users_range():
    with_turned_elbow("arm")
    narrow = pose(bounds={"offset:*": [-0.1, 0.1]})
    assert "check your --bounds" in said(narrow.log)
    wide = pose(bounds={"offset:*": [-2, 2]}).model
    assert wide.values["offset:elbow"] == pytest.approx(QUARTER, abs=0.1)


def test_a_stated_zero_gives_the_model_that_a_found_one_does():
    with_turned_elbow("near_degrees")
    found, stated = (pose(fix=fix).model.compile() for fix in ({}, {"offset:elbow": QUARTER}))
    assert stated.jnt_limited.all()
    np.testing.assert_allclose(stated.jnt_range, found.jnt_range, atol=0.1)
    np.testing.assert_allclose(stated.actuator_ctrlrange, found.actuator_ctrlrange, atol=0.1)


def test_a_variant_keeps_each_prior_and_range():
    with_turned_elbow("arm")
    problem = pose()
    before, after = problem.model, problem.model.moved_to(problem.preferred)
    assert np.array_equal(after.prior_precisions, before.prior_precisions)
    assert np.array_equal(after.bounds, before.bounds)


def test_every_value_is_read_as_it_was_written():
    save(record("turret"))
    model = pose(params=["mass:*", "com:*", "inertia:*", "kp:*", "offset:*"]).model
    values = model.point + np.random.default_rng(0).uniform(0, 0.2, len(model.free)) * model.scales
    compiled = model.at(values).compile()
    np.testing.assert_allclose([read_value(compiled, p) for p in model.free], values, atol=1e-9)


def test_changing_one_value_leaves_an_inertia_alone(sample):
    result = calib.fit(sample, fix={"inertia:thigh": 1.5}, params="gain")
    before, after = (c.model().compile() for c in (result, result.changed({"gravity": -7})))
    np.testing.assert_allclose(after.body_inertia, before.body_inertia)


def test_a_check_allows_for_a_random_search_as_its_fit_did(sample):
    exact = calib.fit(sample)
    rough = exact.changed({"gain": exact.values["gain"] + 0.005})
    searched = replace(rough, parameters=exact.parameters, backend="oted")
    assert calib.check(searched, sample).verdict == "good"
    assert calib.check(rough, sample).verdict != "good"


def test_a_held_base_does_not_collide_with_its_first_link(tmp_path):
    save(record("crank", "motor"))
    path = tmp_path / "model.xml"
    trunk = '<worldbody><body><freejoint/><geom type="box" size=".1 .05 .03"/>'
    xml = path.read_text().replace(' contype="0"', "").replace("<worldbody>", trunk)
    path.write_text(xml.replace("</worldbody>", "</body></worldbody>"))
    result = fit(base="fixed", params=JOINTS)
    assert result.verdict == "good"
    assert result.values["damping:crank"] == pytest.approx(0.15, rel=0.03)
    assert "exclude" not in result.model_xml


def test_a_very_short_log_is_not_blamed_on_its_units():
    save({role: values[100:122] for role, values in record("arm").items()})
    assert "times as far" not in said(pose().log)
