"""Fitted values that no real body has, which point to a mistake in the log's conventions."""

import numpy as np

from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel

_RADII = 2.0  # of gyration; a rod's ends are 1.7 of them from its centre


def implausible_centres(start: Model, fitted: Model) -> str:
    """An objection if the fit, by its own choice, moved a centre of mass out of its link."""
    if not isinstance(fitted, MujocoModel):
        return ""
    if not any(p.kind == "com" and p.name not in start.values for p in fitted.free):
        return ""
    before, after = fitted.stock, fitted.compile()
    gyration = np.sqrt(before.body_inertia.max(axis=1) / np.maximum(before.body_mass, 1e-12))
    # A link that is modelled as a point mass reaches as far as its joint.
    reach = np.maximum(_RADII * gyration, np.linalg.norm(before.body_ipos, axis=1))
    outside = np.flatnonzero(np.linalg.norm(after.body_ipos - before.body_ipos, axis=1) > reach)
    if not len(outside):
        return ""
    names = ", ".join(before.body(body).name or f"body{body}" for body in outside.tolist())
    return (
        f"The centre of mass of {names} came out beyond its link. Check that joint's sign and "
        "zero, or if a load really lies there, add it to the model."
    )
