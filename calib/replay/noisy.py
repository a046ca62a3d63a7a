"""The verdict on a fit whose states were estimated."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calib.config import FitConfig
from calib.datasets.audit import Audit
from calib.datasets.windows import typical_change
from calib.replay.attempts import Attempt
from calib.replay.diagnosis import missing_structure
from calib.replay.shooting import EstimatedStarts
from calib.validation import LARGE_ERROR, SMALL_ERROR, Assessment, assess, remedy

_HELD_OUT_STEPS = 600
_MOST_PARTED = 0.4
_LARGEST_MISFIT = 1.5  # the held-out median square, over that of the fitted rows


class NoisyAssessment(NamedTuple):
    assessment: Assessment
    steps: Audit  # the held-out ones that were used, with their estimated states
    biased: bool  # whether the intervals must allow for that


def assess_noisy(attempt: Attempt, held_out: Audit, config: FitConfig) -> NoisyAssessment:
    world, at, rng = attempt.world, attempt.smoothing, np.random.default_rng([config.seed, 2])
    method = EstimatedStarts(held_out, world, _HELD_OUT_STEPS, rng)
    check, track = method.check(attempt), method.track
    states = track.full_states(check.smoothing.states)
    steps = replace(track.data, states=states, settable=np.ones(len(states), bool))
    validation = assess(world, attempt.solution.values, steps, config.seed).validation

    typical = typical_change(steps, world.task)[track.velocities]
    unexplained = at.slack * np.median(at.spread[track.velocities] / typical)
    misfit = (np.median(check.solution.errors) / np.median(attempt.solution.errors)) ** 2
    advice = remedy(config.chooses_parameters)
    if unexplained > LARGE_ERROR / 2 or check.smoothing.parted > 1.5 * _MOST_PARTED:
        reason = f"The simulator does not explain the data, even allowing for their noise. {advice}"
        return NoisyAssessment(Assessment(validation, "poor", reason), steps, biased=True)
    suspect = (
        unexplained > SMALL_ERROR
        or misfit > _LARGEST_MISFIT
        or check.smoothing.parted > _MOST_PARTED
    )
    structure = "clear" if suspect else missing_structure(attempt)
    assessment = Assessment(validation, "good", "What remains is consistent with sensor noise.")
    if structure == "clear":
        reason = f"The calibrated model follows the data, but more than noise remains. {advice}"
        assessment = Assessment(validation, "approximate", reason)
    return NoisyAssessment(assessment, steps, biased=structure != "none")


def noise_details(attempt: Attempt) -> dict[str, Any]:
    if not (at := attempt.smoothing):
        return {}
    share = float(np.median(at.noise / (at.states.std(axis=0) + 1e-12)))
    return {"noise": at.noise.tolist(), "noise_share": share, "slack": at.slack}
