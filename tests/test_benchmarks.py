"""The benchmark suite's own arithmetic and bookkeeping."""

import inspect
import itertools

import gymnasium
import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import STUDIES, load_study, page, records
from benchmarks.minitaur_env import ACCURATE, SIMPLE
from benchmarks.selection import expected
from benchmarks.tables import middle, scaled_by_seed, scaled_return
from calib.core.jobs.pool import Pool


def test_the_published_tables_are_those_of_the_records():
    published = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert published in (page.filled_page(full=False), page.filled_page(full=True))
    for study in STUDIES:
        for name in load_study(study).tables(records.recorded(study, full=False)):
            assert f"<!-- table: {name} -->" in published


@pytest.mark.parametrize("name", STUDIES)
def test_every_job_suits_its_study(name):
    study = load_study(name)
    assert len(study.jobs(True)) > len(study.jobs(False))
    for jobs in (study.jobs(True), study.jobs(False)):
        assert len({str(job) for job in jobs}) == len(jobs)
        for job in jobs:
            inspect.signature(study.measure).bind(**job)


def test_a_run_is_recorded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "RESULTS", tmp_path)
    for words in (["Hopper", "npz", "2"], ["Hopper", "npz"]):
        records.complete("replay_accuracy", False, words, Pool())
    assert len((tmp_path / "replay_accuracy.jsonl").read_text().splitlines()) == 2
    for row in records.recorded("replay_accuracy", False):
        assert row["error"] < 1e-4 and "MuJoCo" in row["machine"]


@given(st.lists(st.floats(0, 10), min_size=3, max_size=7), st.integers(1, 3))
def test_the_expected_choice_is_the_mean_over_every_subset(outcomes, count):
    firsts = [subset[0] for subset in itertools.combinations(outcomes, count)]
    assert expected(outcomes, count) == pytest.approx(np.mean(firsts))


def test_pybullets_minitaur_stands_and_its_two_motor_models_differ():
    pytest.importorskip("pybullet")
    ends = []
    for name in (SIMPLE, ACCURATE):
        env = gymnasium.make(name)
        first = env.reset(seed=0)[0]
        for _ in range(50):
            standing, _, fell, _, _ = env.step(np.zeros(8, np.float32))
        assert not fell and standing[-1] > 0.99  # the body is level
        ends.append(env.step(np.full(8, 0.3, np.float32))[0][:8] - standing[:8])
        np.testing.assert_allclose(env.reset(seed=0)[0][:8], first[:8], atol=1e-3)
    assert np.abs(ends[0] - ends[1]).max() > 0.01


def test_cells():
    assert middle([3e-7]) == "3e-7" and middle([]) == "not run"
    assert middle([1234.5, 0.01234, 9.96], " s") == "10 s (0.012 to 1,234)"
    assert scaled_return([70, 90], zero=[0, 40], one=[100]) == "80 ± 14 (0.75)"
    assert scaled_by_seed([50, 30, 90], [0, 20, 10], [100, 70, 90]) == "**0.50** (50 / 30 / 90)"
