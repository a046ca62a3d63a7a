"""Whether the fitted values are known only relative to the actuators' assumed strength.

Scaling every force and every inertia alike changes no motion. Only a known force, such as a known
mass's weight, then fixes the scale.
"""

from dataclasses import replace

import numpy as np

from calib.estimation.estimates import Estimate
from calib.estimation.estimators import CandidateFit
from calib.estimation.score_test import NUDGE
from calib.models.mujoco.actuators import position_driven

_FORCE_KINDS = ("mass", "armature", "damping", "frictionloss", "stiffness")
_BY_FORCE = "It scales with the logged forces, which were taken as true."
_BY_KP = (
    "It scales with the servos' kp, which was assumed, and which these data cannot show. "
    "Fit under a known load, or if kp was measured, give --fix gain=1."
)
_INVOLVED = 0.1  # of that effect; a centre of mass can take the place of a mass
_ABSORBED = 1e-3  # of a change's squared effect: if less is left, the data cannot see the change


def with_assumed_scale(
    fit: CandidateFit, estimates: dict[str, Estimate], measures: bool
) -> dict[str, Estimate]:
    """The estimates, with those that scale with the actuators' strength marked.

    `measures` says that only noise remains, so that the values would pass for measurements.
    """
    model, solution = fit.model, fit.solution
    if any(name.partition(":")[0] in ("gain", "kp") for name in model.fixed):
        return estimates  # the user has measured it
    if any(p.kind == "gain" for p in model.free):
        return estimates  # it is not assumed, and shows as confounded if it is undetermined
    stronger = model.freeing("gain").at([*model.point, 1 + NUDGE])
    change = np.nan_to_num(fit.change_under(stronger) - fit.change_under(model)).ravel()
    known = solution.jacobian.reshape(len(change), -1)
    moves = np.linalg.lstsq(known.T @ known, known.T @ change)[0]
    left = change - known @ moves
    if left @ left >= _ABSORBED * (change @ change):
        return estimates
    parts = np.abs(moves) * np.linalg.norm(known, axis=0) / np.linalg.norm(change)
    has_servos = position_driven(model.stock).any()

    def marked(estimate: Estimate) -> Estimate:
        if has_servos and measures:
            return Estimate(estimate.value, None, None, "confounded", _BY_KP)
        note = _BY_KP if has_servos else _BY_FORCE
        return replace(estimate, note=estimate.note or note)

    scaled = {
        p.name
        for p, part in zip(model.free, parts, strict=True)
        if (p.kind in _FORCE_KINDS or part > _INVOLVED)
        and estimates[p.name].status in ("identified", "weak")
    }
    return {name: marked(e) if name in scaled else e for name, e in estimates.items()}
