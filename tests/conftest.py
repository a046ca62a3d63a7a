import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))  # for benchmarks/; last, so that an installed calib is the one tested


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Run each test in an empty folder, with empty dataset caches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path / "d4rl-cache"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari-cache"))


@pytest.fixture
def shared():
    """Public data recorded by others, which is never committed."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return folder


@pytest.fixture
def sample():
    return ROOT / "datasets" / "hopper-sample.hdf5"
