import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recording import record, save_hdf5, save_minari, without

from calib import InputError, fit, load_dataset


def counting(lengths, flag="timeouts"):
    """Episodes whose observation is (episode, step), so that any wrong pairing shows."""
    rows = np.array([(e, t) for e, length in enumerate(lengths) for t in range(length)], float)
    last = np.isin(np.arange(len(rows)), np.cumsum(lengths) - 1)
    successors = rows + np.array([0, 1])
    return {
        "observations": rows,
        "actions": rows[:, 1:],
        "next_observations": successors,
        flag: last,
    }


@given(
    lengths=st.lists(st.integers(2, 30), min_size=1, max_size=8),
    flag=st.sampled_from(["terminals", "timeouts", "dones"]),
    drop=st.sampled_from(["nothing", "flag", "next_observations"]),
    max_rows=st.none() | st.integers(40, 100),
)
def test_every_transition_read_is_real(lengths, flag, drop, max_rows):
    columns = without(counting(lengths, flag), flag if drop == "flag" else drop)
    episodes = load_dataset(columns, max_rows)
    np.testing.assert_array_equal(
        episodes.next_observations - episodes.observations, [[0, 1]] * len(episodes)
    )
    np.testing.assert_array_equal(episodes.actions, episodes.observations[:, 1:])
    inner = np.flatnonzero(~episodes.ends)
    np.testing.assert_array_equal(
        episodes.next_observations[inner], episodes.observations[inner + 1]
    )
    if max_rows is None:
        assert list(episodes.lengths + (drop == "next_observations")) == lengths


def test_a_sample_spans_the_file():
    episodes = load_dataset(save_hdf5("long.hdf5", counting([100] * 100)), max_rows=1000)
    assert len(episodes) == 1000 and episodes.origin.stored_rows == 10_000
    assert set(episodes.observations[:, 0] // 10) == set(range(10))


def test_v0_without_timeouts_counts_a_thousand_steps():
    columns = without(counting([1000, 40, 1000, 7], "terminals"), "next_observations")
    columns["terminals"] = (np.arange(2047) == 1039).astype(np.float32)[:, None]
    assert list(load_dataset(save_hdf5("v0.hdf5", columns)).lengths) == [999, 39, 999, 6]


def test_v2_with_scalar_metadata_and_column_vectors():
    columns = record()
    stored = columns | {"rewards": columns["rewards"][:, None], "metadata/algorithm": b"SAC"}
    episodes = load_dataset(save_hdf5("v2.hdf5", stored | {"metadata/iteration": 3}))
    np.testing.assert_array_equal(episodes.rewards, columns["rewards"])
    np.testing.assert_array_equal(episodes.terminals, columns["terminals"])


def test_valuedice_dones_are_timeouts_at_a_thousand_steps():
    columns = counting([1000, 30], "dones")
    columns["states"], columns["next_states"] = (
        columns["observations"],
        columns["next_observations"],
    )
    np.savez("Hopper-v2.npz", **without(columns, "observations", "next_observations"))
    episodes = load_dataset("Hopper-v2.npz")
    assert list(episodes.lengths) == [1000, 30]
    assert list(np.flatnonzero(episodes.terminals)) == [1029]


def test_several_sources_join():
    episodes = load_dataset([counting([3, 4]), save_hdf5("b.hdf5", counting([5]))])
    assert list(episodes.lengths) == [3, 4, 5]
    with pytest.raises(InputError, match="one system"):
        load_dataset([counting([3]), record()])


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_minari_by_id_folder_and_file(storage):
    columns = record()
    folder = save_minari("lab/walk-v0", columns, storage=storage, requirements=["mujoco==3.2.3"])
    file = folder / "data" / ("main_data.hdf5" if storage == "hdf5" else f"0/part-0.{storage}")
    for source in ("lab/walk-v0", folder, folder / "data", folder / "data/metadata.json", file):
        episodes = load_dataset(source)
        rows = len(episodes)
        assert len(episodes.lengths) > 11  # so that episode_10 must sort after episode_9
        assert rows == np.flatnonzero(columns["terminals"])[-1] + 1
        for key in ("observations", "next_observations", "actions", "rewards", "terminals"):
            np.testing.assert_allclose(getattr(episodes, key), columns[key][:rows], rtol=1e-6)
        assert (episodes.origin.env_id, episodes.origin.mujoco_release) == ("Hopper-v5", "3.2.3")


def test_minari_0_4_layout_with_a_missing_final_observation():
    folder = save_minari("old-v0", record())
    whole = load_dataset(folder)
    sidecar = folder / "data/metadata.json"
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        file.attrs["env_spec"] = json.loads(sidecar.read_text())["env_spec"]
        file["episode_0/observations"] = file["episode_0"].pop("observations")[:-1]
    sidecar.unlink()
    episodes = load_dataset("old-v0")
    assert episodes.origin.env_id == "Hopper-v5"
    assert list(episodes.lengths) == [whole.lengths[0] - 1, *whole.lengths[1:]]


def test_minari_metadata_never_run():
    sidecar = save_minari("trap-v0", record()) / "data/metadata.json"
    metadata = without(json.loads(sidecar.read_text()), "observation_space", "action_space")
    spec = json.loads(metadata["env_spec"]) | {"entry_point": "os:mkdir", "kwargs": {"path": "ran"}}
    sidecar.write_text(json.dumps(metadata | {"env_spec": json.dumps(spec)}))
    assert fit("trap-v0").verdict == "good"
    assert not Path("ran").exists()


class Trap:
    def __reduce__(self):
        return Path("ran").mkdir, ()


def test_pickles_never_run():
    trap = np.array([Trap()])
    np.savez("extra.npz", **counting([5]), infos=trap)
    assert len(load_dataset("extra.npz")) == 5
    np.savez("needed.npz", **counting([5]) | {"actions": trap})
    with pytest.raises(InputError, match="plain numeric"):
        load_dataset("needed.npz")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": np.array(["a"] * 5)}, "'actions' is not an array of numbers"),
        ({"observations": np.zeros((5, 7, 7))}, r"shape \(5, 7, 7\)"),
        ({"next_observations": np.zeros((5, 3))}, "same columns"),
        ({"actions": [[1], [1, 2]]}, "ragged"),
    ],
)
def test_ill_formed_arrays(change, message):
    with pytest.raises(InputError, match=message):
        load_dataset(counting([5]) | change)


def test_huge_files_are_refused_before_reading():
    with h5py.File("huge.hdf5", "w") as file:
        for key in ("observations", "actions"):
            file.create_dataset(key, (50_000_000, 1000), "f4", chunks=True)
    with pytest.raises(InputError, match="limit is 8 GiB"):
        load_dataset("huge.hdf5")


@pytest.mark.parametrize("name", ["data.hdf5", "data.npz"])
def test_a_file_cut_anywhere_is_refused(name):
    np.savez_compressed("data.npz", **counting([50]))
    save_hdf5("data.hdf5", counting([50]))
    content = Path(name).read_bytes()
    for size in np.linspace(0, len(content) - 1, 15).astype(int):
        Path(name).write_bytes(content[:size])
        with pytest.raises(InputError, match="export it again"):
            load_dataset(name)
