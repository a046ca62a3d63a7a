"""Refusing the options that a fit would otherwise ignore."""

from dataclasses import fields
from functools import partial
from operator import attrgetter

from calib.core.errors import InputError
from calib.core.jobs.pool import Pool
from calib.core.options import changed_flags, refuse_flags
from calib.estimation.problem import Problem
from calib.models.robot.config import RobotConfig
from calib.models.task import Task
from calib.problems.backends import GROUNDINGS, fits_parameters
from calib.problems.config import FitConfig

_BACKENDS = ("replay", "oted", *GROUNDINGS)  # each is also the name of its group of settings
# A stored config.yaml names every setting, so those that had other defaults in format 1 would
# look as if they had been given.
_FORMAT_1_DEFAULTS = {
    "--garat.rounds": 50,
    "--garat.refinement_rounds": 30,
    "--oted.behaviour": "bc",
    "--oted.rounds": 24,
    "--oted.updates": 60,
    "--oted.search.round_steps": 4096,
    "--oted.search.buffer_size": 8192,
    "--oted.search.reward": "logit",
    "--oted.search.discriminator.penalty": 0.1,
    "--oted.search.discriminator.lr": 0.001,
    "--oted.search.designer.entropy_weight": 0.05,
    "--oted.search.designer.prior_log_std": -1.0,
    "--oted.search.designer.kl_decay": 0.5,
}


def refuse_idle_options(
    config: FitConfig, backend: str, task: Task | None, pool: Pool | None = None
) -> None:
    """`task` is None for a MuJoCo body or a robot."""
    refuse_idle_reading(config)
    shared = [flag for flag in changed_flags(pool or Pool()) if flag in ("--workers", "--cluster")]
    stored = {f for f, value in _FORMAT_1_DEFAULTS.items() if attrgetter(f[2:])(config) == value}
    changed = [flag for flag in changed_flags(config) if flag not in stored] + shared
    if backend in GROUNDINGS:  # they clone a policy too
        changed = [flag for flag in changed if flag != "--oted.behaviour_updates"]
    refuse = partial(refuse_flags, changed)
    running = {backend}
    if backend in GROUNDINGS and fits_parameters(backend, config):
        running.add("oted" if task else "replay")
    elif backend in GROUNDINGS:
        reason = f"--backend {backend} fits no parameters by itself. Name some with --params"
        refuse(("bounds", "tie", "oted" if task else "replay"), reason)

    used = f"this fit uses --backend {backend}"
    for name in _BACKENDS:
        if name not in running:
            refuse([name], f"{used}. Choose --backend {name}")
    if "oted" not in running:
        refuse(("workers", "cluster"), f"{used}, which is a single job. Choose --backend oted")
    if backend != "replay" and config.conditions:
        raise InputError(f"--conditions needs --backend replay, and {used}.")
    if backend == "replay":
        refuse(("policy", "device"), f"{used}, which runs no network. Choose another backend")
    if config.policy:
        refuse(["oted.behaviour"], "no policy is learned where one is given. Drop --policy")


def refuse_idle_bounds(config: FitConfig, problem: Problem) -> None:
    searched = {name for parameter in problem.model.free for name in parameter.members}
    searched.update(name for stage in problem.candidates for each in stage for name in each.names)
    for pattern in config.bounds:
        if searched.isdisjoint(parameter.name for parameter in problem.model.find([pattern])):
            raise InputError(
                f"--bounds names {pattern}, which is not being fitted. Add it to --params."
            )


def refuse_idle_reading(config: FitConfig, are_logs: bool = False) -> None:
    """The options that say how to read a robot. `calib inspect` can read logs with no model."""
    refuse = partial(refuse_flags, changed_flags(config))
    if config.rate and (config.model or are_logs):
        refuse(["time_unit"], "--rate takes the place of a time column. Drop --rate")
    if config.model:
        refuse(["env"], "--model is the whole simulator. Drop --model")
        return
    robots = {item.name for item in fields(RobotConfig)}
    if are_logs:
        refuse(["env"], "a robot's logs belong to no Gymnasium environment. Give --model")
        robots -= {"columns", "rate", "time_unit", "sign", "scale", "zero", "topics"}
    refuse(robots, "no robot was named. Give its MJCF or URDF with --model")
