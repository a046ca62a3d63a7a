import numpy as np
import pytest
from recording import design_error, record, without

from calib import fit, load_dataset
from calib.datasets.audit import audit
from calib.datasets.log import split
from calib.estimation.windows import start_rows
from calib.models.mujoco.bodies import TASKS

INFOS = ("infos/qpos", "infos/qvel")


def found(columns, env_id="Hopper-v5"):
    return {f.check: f.rows for f in audit(load_dataset(columns), TASKS[env_id]).findings}


@pytest.mark.parametrize("env_id", [name for name in TASKS if name.endswith("v5")])
def test_clean_data_have_no_findings(env_id):
    assert found(record(env_id), env_id) == {}


@pytest.mark.parametrize("env_id", ["Hopper-v5", "HalfCheetah-v5", "Ant-v5", "InvertedPendulum-v5"])
def test_reset_states_posing_as_successors(env_id):
    """As `d4rl.qlearning_dataset` exports them, with and without flags."""
    columns = without(record(env_id), *INFOS)
    resets = (columns["terminals"] | columns["timeouts"])[:-1].sum()
    columns["next_observations"][:-1] = columns["observations"][1:]
    for flags in ((), ("terminals", "timeouts")):
        assert found(without(columns, *flags), env_id)["reset_successors"] == resets


def test_unflagged_boundaries():
    columns = record()
    jumps = columns["terminals"][:-1].sum()
    assert found(without(columns, "terminals")) == {"boundaries": jumps}


def test_nans_and_unclipped_actions():
    columns = without(record(), *INFOS)
    columns["observations"][3, 2], columns["actions"][7, 0] = np.nan, np.inf
    columns["actions"][20:25] = 1.5
    assert found(columns) == {"not_finite": 2, "unclipped_actions": 5}


def test_infos_unclip_velocities_only_when_they_agree():
    columns = record("Walker2d-v5")
    clipped = (np.abs(columns["infos/qvel"]) > 10).any(axis=1).sum()
    assert found(without(columns, *INFOS), "Walker2d-v5") == {"clipped_velocities": clipped}
    states = audit(load_dataset(columns), TASKS["Walker2d-v5"]).states
    np.testing.assert_array_equal(states[:, 9:], columns["infos/qvel"])

    repaired = columns | {"infos/qvel": columns["infos/qvel"].clip(-10, 10)}  # as in D4RL v2
    assert found(repaired, "Walker2d-v5") == {"clipped_velocities": clipped}
    late = columns | {key: np.roll(columns[key], -1, axis=0) for key in INFOS}
    assert found(late, "Walker2d-v5") == {"infos": 600, "clipped_velocities": clipped}


@pytest.mark.parametrize(("shift", "word"), [(1, "late"), (-1, "early")])
def test_shifted_actions_are_found_and_realigned(shift, word):
    columns = record()
    calibration = fit(columns | {"actions": np.roll(columns["actions"], shift, axis=0)})
    assert any(word in finding.message for finding in calibration.data.findings)
    assert calibration.verdict == "good" and design_error(calibration) < 1e-4


def test_test_data_are_whole_episodes_that_the_fit_lacks():
    data = audit(load_dataset(record()), TASKS["Hopper-v5"])
    training, test = split(data, np.random.default_rng(0))
    lengths = [*training.episodes.lengths, *test.episodes.lengths]
    assert sorted(lengths) == sorted(data.episodes.lengths)
    assert not set(training.states[:, 1]) & set(test.states[:, 1])
    assert 0.2 <= len(test.episodes) / 600 < 0.35


def test_windows_stay_within_episodes():
    data = audit(load_dataset(record()), TASKS["Hopper-v5"])
    assert len(start_rows(data, 5)) == np.maximum(data.episodes.lengths - 4, 0).sum()
