"""What writes tests/released/. Run it with the release itself, on a copy of that folder's inputs/:

    PYTHONPATH=RELEASE python -P tests/releasing.py FOLDER

Files that a release wrote are never written again: a later release adds its own beside them.
The logs in inputs/ were recorded by recording.py, and balance.npz is its `balance` controller.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import yaml

import calib
from calib.cli import main

SAMPLES = Path(__file__).resolve().parents[1] / "datasets"
PLACEHOLDER = "/RELEASED"  # stands for the folder, since settings hold absolute paths
PENDULUM, POLICY = "inputs/pendulum.npz", "inputs/balance.npz"
GARAT = {"rounds": 2, "round_steps": 256, "discriminator_updates": 2, "refinement_rounds": 4}
GARAT |= {"hidden": [8], "discriminator_hidden": [8]}
SEARCH = {"round_steps": 256, "discriminator": {"hidden": [8]}, "designer": {"critic_hidden": [8]}}
OTED = {"seeds": 2, "rounds": 5, "updates": 5, "search": SEARCH}
OTED |= {"refinement": {"rounds": 4, "round_steps": 512, "updates": 20, "hidden": [8]}}
ADAPT = {"values": "gain=0.6", "transitions": 300, "steps": 1, "threads": 1, "garat": GARAT}
MODULES = {
    "BehaviourCloning": {"hidden": [8]},
    "ValueDice": {"hidden": [8]},
    "Discriminator": {"hidden": [8]},
    "Oted": {"settings": SEARCH | {"warmup_rounds": 1}},
}
# A stage is saved by the clock, so the clock is hurried to catch one part-way.
KILLED = """
import os, signal, sys
from calib.cli import main
from calib.learning import trainer

def save_and_die(self, *arguments, save=trainer._Saver.on_train_epoch_end):
    save(self, *arguments)
    if self.path.stem == sys.argv[1] and arguments[0].current_epoch == 2:
        os.kill(os.getpid(), signal.SIGKILL)

trainer.CHECKPOINT_SECONDS, trainer._Saver.on_train_epoch_end = 0, save_and_die
main(sys.argv[2:])
"""


def relocate(folder, old, new):
    """Rewrite the paths in a folder's settings and checkpoints."""

    def rewrite(saved):
        for key, value in saved.items():
            if isinstance(value, dict):
                rewrite(value)
            elif isinstance(value, str):
                saved[key] = value.replace(old, new)
        return saved

    for path in folder.rglob("*.yaml"):
        path.write_text(path.read_text().replace(old, new))
    for path in [*folder.rglob("*.pt"), *folder.rglob("*.ckpt")]:
        if old.encode() in path.read_bytes():
            torch.save(rewrite(torch.load(path, weights_only=True)), path)


def last_observations(env):
    """Where three seeded steps lead, in each of two episodes."""
    ends, shape = [], env.action_space.shape
    for seed in (0, 1):
        env.reset(seed=seed)
        for action in np.random.default_rng(seed).uniform(-0.5, 0.5, (3, *shape)):
            observation = env.step(action)[0]
        ends += observation.ravel().tolist()
    return ends


def motion(run):
    return {
        "env": last_observations(calib.make_env(run)),
        "random env": last_observations(calib.make_env(run, randomise=True)),
        "vec_env": last_observations(calib.make_vec_env(run, 2)),
        "random vec_env": last_observations(calib.make_vec_env(run, 2, randomise=True)),
    }


def actions(policy):
    """A pendulum policy's mean actions, and then sampled ones."""
    policy, rng = calib.load_policy(policy), np.random.default_rng(0)
    observations = rng.normal(0, 0.05, (4, 4))
    return np.ravel([policy(observations), policy(observations, rng)]).tolist()


def weight_norms(checkpoint):
    weights = torch.load(checkpoint, weights_only=True)["state_dict"]
    return {name: w.double().norm().item() for name, w in weights.items() if torch.is_tensor(w)}


def train(*arguments):
    """The newest checkpoint of `calib train fit`."""
    assert main(["train", "fit", *arguments]) == 0
    return max(Path("lightning_logs").rglob("*.ckpt"), key=lambda path: path.stat().st_mtime_ns)


def write_runs():
    named = {"env": "InvertedPendulum-v5", "policy": POLICY, "threads": 1}
    calib.fit("inputs/hopper.npz", "body", init="gain=0.6", fix="damping=1.1", threads=1)
    joints = "armature:*,damping:*,frictionloss:*,offset:*,delay"
    calib.fit("datasets/arm-sample.csv", "robot", model="datasets/arm.xml", params=joints)
    calib.fit(PENDULUM, "grounding", backend="garat", params="gravity", garat=GARAT, **named)
    Path("spec.json").write_text(calib.make_env("body", randomise=True).spec.to_json())
    seen = {
        run: {"values": calib.load(run).values, "motion": motion(run)}
        for run in ("body", "robot", "grounding")
    }
    settings = {"backend": "oted", "params": "gain,gravity", "oted": OTED, **named}
    Path("scratch").mkdir()
    Path("scratch/oted.yaml").write_text(yaml.safe_dump({"dataset": PENDULUM, **settings}))
    for run, stage in (("oted-searching", "search-2"), ("oted-refining", "refinement")):
        command = ["fit", "--config", "scratch/oted.yaml", "--out", run]
        subprocess.run([sys.executable, "-P", "-c", KILLED, stage, *command])
        seen[run] = calib.fit(PENDULUM, shutil.copytree(run, f"scratch/{run}"), **settings).values
    return seen


def write_agents():
    calib.learn("grounding", "agent", steps=4096, seed=3, threads=1)
    longer = shutil.copytree("agent", "scratch/agent")
    calib.learn("grounding", longer, steps=8192, seed=3, threads=1)
    (turn,) = calib.adapt(POLICY, "InvertedPendulum-v5", "adapt", turns=1, **ADAPT)
    return {
        "agent": {"actions": actions("agent"), "continued": actions(longer)},
        "adapt": {"returns": [turn.logged_return, turn.trial_return], "actions": actions("adapt")},
    }


def write_modules():
    seen = {}
    data = {"dataset": PENDULUM, "batches": 3, "env": "InvertedPendulum-v5"}
    more = {"Discriminator": {"simulated": PENDULUM}, "Oted": {"policy": POLICY, "params": "gain"}}
    for name, arguments in MODULES.items():
        settings = {"model": {"class_path": name, "init_args": arguments}}
        settings |= {"data": data | more.get(name, {}), "trainer": {"max_epochs": 2}}
        Path("scratch/train.yaml").write_text(yaml.safe_dump(settings))
        saved, folder = train("--config=scratch/train.yaml"), Path("train", name)
        folder.mkdir(parents=True)
        config = shutil.copy(saved.parents[1] / "config.yaml", folder)
        saved = shutil.copy(saved, folder / "last.ckpt")
        longer = train(f"--config={config}", f"--ckpt_path={saved}", "--trainer.max_epochs=3")
        seen[name] = {"continued": weight_norms(longer)}
        if name in ("BehaviourCloning", "ValueDice"):
            seen[name]["actions"] = actions(saved)
    return seen


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    shutil.copytree(SAMPLES, "datasets")
    seen = write_runs() | write_agents() | write_modules()
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in seen.items())
    Path("behaviour.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name in ("datasets", "scratch", "lightning_logs"):
        shutil.rmtree(name)
    relocate(Path(), str(Path.cwd()), PLACEHOLDER)
