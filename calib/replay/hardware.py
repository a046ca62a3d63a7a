"""The replay fit of a real robot.

No model of hardware is exact, so the fit aims at what matters then: open-loop replays of a quarter
of a second. Only where noise turns out to explain all that is left does the fit with estimated
states, which is sharper, take over.
"""

from dataclasses import replace

import numpy as np

from calib.config import FitConfig
from calib.datasets.audit import Audit
from calib.datasets.problem import Problem
from calib.datasets.windows import open_loop_steps, split
from calib.estimates import Fit
from calib.replay.attempts import Attempt, LoggedStarts, t_score
from calib.replay.backend import conclude
from calib.replay.diagnosis import reason_for
from calib.replay.shooting import EstimatedStarts
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.parameters import Parameter

# Tried in turn if no parameters were named. Each is kept if it clearly helps on other rows.
_FURTHER = {
    "The links' masses, centres of mass and inertias": ("mass:*", "com:*", "inertia:*"),
    "The servos' kp": ("kp:*",),
    "Friction": ("friction",),
}
_FIRST_STEPS, _FINAL_STEPS, _ESTIMATED_STEPS = 4000, 8000, (1000, 4000)
_USUAL_WORK = 24  # joints times physics steps in a control step; a smaller model gets more steps
_LEAST_GAIN, _CLEAR = 0.03, 2.0
_ROUGHLY = 2e-4  # the solver's tolerance


def fit_hardware(problem: Problem, config: FitConfig) -> tuple[Problem, Fit]:
    world, data, rng = problem.world, problem.training, np.random.default_rng([config.seed, 1])
    assert isinstance(world, MujocoWorld)
    horizon = config.replay.horizon if config.replay.horizon > 1 else open_loop_steps(world, data)

    cheapness = max(_USUAL_WORK / (world.task.nv * world.task.frame_skip), 1)

    def windows_of(part: Audit, steps: int) -> LoggedStarts:
        count = min(max(int(steps * cheapness) // horizon, 20), config.replay.windows)
        return LoggedStarts(part, world, count, horizon, rng, _ROUGHLY)

    can_check = config.chooses_parameters and len(data.episodes) >= 20 * horizon
    fitting, checking = split(data, rng) if can_check else (data, data)
    method, reasons = windows_of(fitting, _FIRST_STEPS), []
    attempt = method.solve(world, np.array(world.start))
    for label, patterns in _FURTHER.items() if can_check else ():
        if attempt.is_exact or not (wider := _with(attempt, patterns)):
            continue
        trial = method.solve(wider, np.array(wider.start))
        check = windows_of(checking, _FIRST_STEPS).check(attempt)
        gains = check.gains(trial.fitted)
        if gains.mean() > _LEAST_GAIN and t_score(gains) > _CLEAR:
            attempt = trial
            reasons.append(f"{label} were added: {reason_for(check, gains)}")
    attempt, method = _settle_delay(method, attempt), windows_of(data, _FINAL_STEPS)
    attempt = method.extend(attempt)

    if not attempt.is_exact:
        first, more = (
            EstimatedStarts(data, attempt.world, steps, rng) for steps in _ESTIMATED_STEPS
        )
        smoothed = first.solve(attempt.world, attempt.solution.values)
        result = conclude(problem, smoothed, reasons, first.rows, config)
        if result[1].assessment.verdict == "good":
            smoothed = more.extend(smoothed)
            return conclude(problem, smoothed, reasons, more.rows, config)
    return conclude(problem, attempt, reasons, method.rows, config)


def _with(attempt: Attempt, patterns: tuple[str, ...]) -> MujocoWorld | None:
    """The fitted world with these parameters free too, if it has any that can matter."""
    world, model = attempt.fitted, attempt.world.model()
    moving = {model.body(body).name or f"body{body}" for body in np.flatnonzero(model.body_jntnum)}

    def can_matter(parameter: Parameter) -> bool:
        if parameter.kind == "friction":
            return model.nq > model.nv
        return parameter.kind == "kp" or parameter.element in moving

    found = world.find(patterns, strict=False)
    new = [p for p in found if p.name not in world.values and can_matter(p)]
    if not new:
        return None
    return replace(world, free=(*world.free, *new), start=(*world.start, *(p.nominal for p in new)))


def _settle_delay(method: LoggedStarts, attempt: Attempt) -> Attempt:
    """MuJoCo has no delay between none and one timestep, so at that bound, try none."""
    world = attempt.fitted
    if "delay" not in world.names:
        return attempt
    index = world.names.index("delay")
    if world.start[index] > 1.01 * world.free[index].low:
        return attempt
    world = replace(world.without("delay"), fixed={**world.fixed, "delay": 0.0})
    if not world.free:
        return attempt
    prompt = method.solve(world, np.array(world.start))
    return attempt if t_score(prompt.gains(attempt.fitted)) > _CLEAR else prompt
