import numpy as np
import pytest
from recording import save_hdf5

import calib
from calib.models.mujoco.bodies import TASKS


def d4rl_policy(inputs, outputs):
    rng, arrays = np.random.default_rng(0), {}
    shapes = {
        "fc0": (8, inputs),
        "fc1": (8, 8),
        "last_fc": (outputs, 8),
        "last_fc_log_std": (outputs, 8),
    }
    for name, shape in shapes.items():
        arrays[f"metadata/policy/{name}/weight"] = rng.normal(0, 0.3, shape)
        arrays[f"metadata/policy/{name}/bias"] = rng.normal(0, 0.3, shape[0])
    return arrays


def test_d4rl_policy_is_a_tanh_gaussian():
    arrays = d4rl_policy(11, 3)
    policy, observation = calib.load_policy(save_hdf5("p.hdf5", arrays)), np.linspace(-1, 1, 11)

    def layer(name, x):
        return arrays[f"metadata/policy/{name}/weight"] @ x + arrays[f"metadata/policy/{name}/bias"]

    hidden = np.maximum(layer("fc1", np.maximum(layer("fc0", observation), 0)), 0)
    mean, std = layer("last_fc", hidden), np.exp(layer("last_fc_log_std", hidden))
    np.testing.assert_allclose(policy(observation), np.tanh(mean), atol=1e-6)
    sampled = np.tanh(mean + std * np.random.default_rng(1).standard_normal(3))
    np.testing.assert_allclose(policy(observation, np.random.default_rng(1)), sampled, atol=1e-6)

    np.savez("p.npz", **policy.to_arrays())
    np.testing.assert_array_equal(calib.load_policy("p.npz")(observation), policy(observation))


@pytest.mark.parametrize("env_id", ["Ant-v4", "Ant-v5"])
def test_an_old_ant_policy_sees_zero_forces(env_id):
    policy, task = calib.load_policy(save_hdf5("p.hdf5", d4rl_policy(111, 8))), TASKS[env_id]
    observation = np.linspace(-1, 1, task.observation_size)
    expected = policy(np.pad(observation[:27], (0, 84)))
    np.testing.assert_allclose(policy.for_task(task)(observation), expected, atol=1e-6)


def test_a_policy_of_the_wrong_shape():
    with pytest.raises(calib.InputError, match="maps 17 observations to 6 actions"):
        calib.collect("Hopper-v5", "log.npz", policy=save_hdf5("p.hdf5", d4rl_policy(17, 6)))


@pytest.mark.parametrize("name", ["cs285/Ant", "rl-zoo/HalfCheetah"])
def test_public_policies_run_well(shared, name):
    policy = shared / "policies" / f"{name}.npz"
    path = calib.collect(name.split("/")[1], "log.npz", 300, policy=policy)
    assert calib.load_dataset(path).rewards.mean() > 3
