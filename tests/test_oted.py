"""Whole OTED fits. The quick ones use the pendulum and small networks."""

import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from conftest import ROOT
from recording import FAR_START, TINY_OTED, TRUTH, balancing_demonstrations, design_error, save_hdf5

import calib
from calib.cli import main
from calib.core.options import from_options
from calib.designers.refinements.base import Refinement
from calib.designers.rollouts import Rollouts
from calib.designers.search import Oted
from calib.designers.space import DesignSpace
from calib.estimation import solver
from calib.learning import trainer
from calib.problems.config import FitConfig
from calib.simulators.interface import Step

PENDULUM = {"gain": 1.3, "gravity": -13.0}
SMALL = {
    "behaviour_updates": 400,
    "seeds": 1,
    "rounds": 10,
    "updates": 40,
    "search": {"round_steps": 2048, "discriminator": {"hidden": [32, 32]}},
    "refinement": {"rounds": 14, "round_steps": 4096, "updates": 80, "hidden": [32, 32]},
}
START = {"backend": "oted", "params": "gain,gravity", "init": "gain=0.7,gravity=-6", "threads": 1}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("oted") / "pendulum.hdf5"
    return save_hdf5(path, balancing_demonstrations(10, **PENDULUM))


def test_a_fit_from_resets_recovers_the_physics_without_the_solver(log, monkeypatch):
    monkeypatch.delattr(solver, "_lineariser")
    # Only the verdict may ask the solver, and no value comes from that.
    monkeypatch.setattr("calib.estimation.evaluators.replay._can_be_exact", lambda *_: False)
    named = {"env": "InvertedPendulum-v5", "engine": "current"}
    fit = calib.fit(log, "run", oted=SMALL | {"starts": "reset"}, **named, **START)
    assert fit.values["gain"] == pytest.approx(1.3, abs=0.02)
    assert fit.values["gravity"] == pytest.approx(-13, abs=0.5)
    for name, truth in PENDULUM.items():
        low, high = fit.parameters[name].low, fit.parameters[name].high
        assert low < truth < high and [low, high] == pytest.approx([truth] * 2, rel=0.05)
    assert fit.details["behaviour_shift"] < 1
    for stage in ("policy", "search-1", "refinement"):
        assert torch.load(f"run/checkpoints/{stage}.ckpt", weights_only=True)["global_step"] > 0
    assert "log_ratio" in Path("run/logs/search-1/version_0/metrics.csv").read_text()


class Drifting:
    """A simulator with no settable state. Its state moves by its parameter at each step."""

    def __init__(self, size):
        self.size, self.values, self.states = size, np.zeros((size, 1)), np.zeros((size, 1))

    def set_parameters(self, values, which):
        self.values[which] = values

    def reset(self, rng, which):
        self.states[which] = 0
        return self.states[which]

    def step(self, actions):
        self.states = self.states + self.values
        return Step(self.states.copy(), np.zeros(self.size), np.zeros(self.size, bool))


def test_each_simulation_keeps_its_own_design_for_an_episode_using_only_reset_and_step():
    space = DesignSpace(["drift"], np.array([-1.0]), np.array([1.0]))
    rollouts = Rollouts(Drifting, space, np.zeros(1), lambda o, _: 0 * o, 1, 1000, None)
    moves, designs = rollouts.run(lambda size: torch.randn(size, 1), 400, episode_length=10)
    torch.testing.assert_close(moves.changes, designs.tanh())
    assert len(designs.unique()) == (moves.observations == 0).sum() == 40


def test_fixed_parameters_stay_out_of_the_search_and_in_the_model(log):
    options = START | {"params": "gain,mass:pole", "init": None, "fix": "gravity=-4"}
    fit = calib.fit(log, oted=TINY_OTED, **options)
    assert list(fit.parameters) == ["gain", "mass:pole"] and fit.verdict != "good"
    assert calib.make_env(fit).unwrapped.model.opt.gravity[2] == -4
    assert len(fit.details["searches"]) == 2


def test_the_behaviour_policy_is_given_stored_or_learned(log):
    def behaviour(source, out=None, oted=TINY_OTED, **options):
        return calib.fit(source, out, oted=oted, **START, **options).details["behaviour"]

    assert behaviour(log) == "logged"
    assert behaviour(log, oted=TINY_OTED | {"starts": "reset"}) == "bc"
    assert behaviour(log, "run", TINY_OTED | {"behaviour": "valuedice"}) == "valuedice"
    assert behaviour(log, policy="run/checkpoints/policy.ckpt") == "given"
    Path("stored.hdf5").write_bytes(log.read_bytes())
    with h5py.File("stored.hdf5", "a") as file:
        shapes = {"fc0": (8, 4), "fc1": (8, 8), "last_fc": (1, 8), "last_fc_log_std": (1, 8)}
        for name, shape in shapes.items():
            file[f"metadata/policy/{name}/weight"] = np.zeros(shape)
            file[f"metadata/policy/{name}/bias"] = np.zeros(shape[0])
    assert behaviour("stored.hdf5", oted=TINY_OTED | {"starts": "reset"}) == "stored"


def test_a_policy_that_strays_from_the_log_is_named_as_the_cause():
    log = calib.collect("HalfCheetah-v5", "log.npz", 2000, policy=ROOT / "policies/halfcheetah.npz")
    oted = TINY_OTED | {"starts": "reset", "seeds": 1}  # whose 20 updates clone nothing
    fit = calib.fit(log, backend="oted", oted=oted, init=FAR_START)
    assert fit.details["behaviour_shift"] > 1 and "does not move as the log does" in fit.reason


def test_a_policy_for_another_body_is_refused_before_the_folder_is_made(log):
    with pytest.raises(calib.InputError, match="Use a policy for InvertedPendulum"):
        calib.fit(log, "run", policy=str(ROOT / "policies" / "hopper.npz"), **START)
    assert not Path("run").exists()


@pytest.mark.parametrize("module", [Oted, Refinement])
def test_a_fit_resumed_after_ctrl_c_equals_an_unbroken_one(log, module, monkeypatch):
    unbroken, step, epochs = calib.fit(log, oted=TINY_OTED, **START), module.training_step, []
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    handler = signal.getsignal(signal.SIGINT)

    def interrupted(self, *arguments):
        epochs.append(self.current_epoch)
        if len(epochs) == 17:  # part-way through the fourth round
            raise KeyboardInterrupt
        return step(self, *arguments[: step.__code__.co_argcount - 1])

    monkeypatch.setattr(module, "training_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        calib.fit(log, "run", oted=TINY_OTED, **START)
    assert not Path("run/result.json").exists()
    assert signal.getsignal(signal.SIGINT) is handler
    assert calib.fit(log, "run", oted=TINY_OTED, **START).values == pytest.approx(unbroken.values)
    assert epochs[17] == 3


def test_checkpoints_of_other_data_are_not_resumed():
    calib.fit(balancing_demonstrations(2), "run", oted=TINY_OTED, **START)
    Path("run/result.json").unlink()
    with pytest.raises(calib.InputError, match="another dataset or policy"):
        calib.fit(balancing_demonstrations(2, gain=1.2), "run", oted=TINY_OTED, **START)


def test_a_damaged_checkpoint_is_named(log):
    calib.fit(log, "run", oted=TINY_OTED, **START)
    Path("run/result.json").unlink()
    for name in ("search-2.json", "search-2.ckpt"):  # the second is read once the first is gone
        Path("run/checkpoints", name).write_bytes(b"half a file")
        with pytest.raises(calib.InputError, match=f"{name} is damaged"):
            calib.fit(log, "run", oted=TINY_OTED, **START)
        Path("run/checkpoints", name).unlink()


@pytest.mark.parametrize(
    "preset", sorted((ROOT / "designers").glob("*.yaml")), ids=lambda p: p.stem
)
def test_presets_are_valid(preset):
    assert (
        from_options(FitConfig, yaml.safe_load(preset.read_text())).backend
        == preset.stem.partition("-")[0]
    )


@pytest.mark.parametrize("model", ["BehaviourCloning", "ValueDice", "Discriminator", "Oted"])
def test_the_trainer_cli_trains_each_module_and_continues_from_a_checkpoint(log, model):
    common = ["train", "fit", f"--data.dataset={log}", "--data.batches=3"]
    assert main([*common, f"--config={ROOT}/policies/bc.yaml", "--trainer.max_epochs=1"]) == 0
    (policy,) = Path("lightning_logs/version_0/checkpoints").iterdir()
    assert torch.load(policy, weights_only=True)["global_step"] == 3

    data = {
        "BehaviourCloning": [],
        "Oted": [f"--data.policy={policy}", "--data.params=gain"],
    }.get(model, [f"--data.simulated={log}"])
    assert main([*common, *data, "--model", model, "--trainer.max_epochs=3"]) == 0
    (saved,) = Path("lightning_logs/version_1/checkpoints").iterdir()
    again = ["train", "fit", "--config=lightning_logs/version_1/config.yaml"]
    assert main([*again, f"--ckpt_path={saved}", "--trainer.max_epochs=4"]) == 0
    (last,) = Path("lightning_logs/version_2/checkpoints").iterdir()
    assert torch.load(last, weights_only=True)["global_step"] == 12


def test_the_trainer_cli_prints_its_config(capsys):
    with pytest.raises(SystemExit):
        main(["train", "fit", f"--config={ROOT}/policies/valuedice.yaml", "--print_config"])
    settings = yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]
    assert (settings["actor_lr"], settings["nu_lr"], settings["replay_weight"]) == (1e-5, 1e-3, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=Oted"], "needs a behaviour policy"),
        (["--model=Discriminator"], "--data.simulated"),
        (["--model=Nothing"], "Nothing"),
        (["--model=ValueDice", "--data.params=gain"], "--data.params would have no effect"),
        (["--model=ValueDice", "--data.dataset=absent.hdf5"], "absent.hdf5"),
        (["--model=ValueDice", "--ckpt_path=absent.ckpt"], "absent.ckpt"),
    ],
)
def test_the_trainer_cli_explains_bad_input(log, arguments, message, capsys):
    assert main(["train", "fit", f"--data.dataset={log}", *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_the_defaults_recover_a_hoppers_physics():
    calib.collect("Hopper-v5", "log.hdf5", 10_000, TRUTH, ROOT / "policies" / "hopper.npz")
    assert design_error(calib.fit("log.hdf5", backend="oted", init=FAR_START)) < 0.098
