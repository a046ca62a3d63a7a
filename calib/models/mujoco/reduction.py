"""The parts of a user's model that calib's simulations leave out, and that model.xml keeps."""

from dataclasses import dataclass

import mujoco
import numpy as np

from calib.models.mujoco.actuators import INPUTS


@dataclass(frozen=True)
class Reduction:
    holds_base: bool = False  # it stays where the model puts it, without its free joint
    idle_inputs: tuple[str, ...] = ()  # those of INPUTS that no log holds, and that stay at zero

    def apply(self, spec: mujoco.MjSpec) -> mujoco.MjSpec:
        """The spec itself if nothing is left out, or else a copy."""
        if self == WHOLE:
            return spec
        spec = spec.copy()
        free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
        if self.holds_base and free:
            _exclude_first_links(spec, free[0].parent)
        for item in (*free[: self.holds_base], *spec.keys):  # keyframes have the whole's sizes
            spec.delete(item)
        idle = sum(INPUTS[name] for name in self.idle_inputs)
        for actuator in spec.actuators:
            inputs = actuator.ctrlspec
            if not inputs and actuator.gaintype == mujoco.mjtGain.mjGAIN_PID:
                inputs = INPUTS["pos"] | INPUTS["vel"]  # MuJoCo's default
            first = inputs & -inputs  # the lowest bit, which every actuator keeps
            actuator.ctrlspec = first | (inputs & ~idle)
        return spec


def _exclude_first_links(spec: mujoco.MjSpec, base: mujoco.MjsBody) -> None:
    """MuJoCo keeps a link from colliding with its parent, unless the parent is held still."""
    model = spec.compile()
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT:
        return
    welds, names = model.body_weldid, dict[int, str]()
    for body in spec.bodies:
        body.name = names[body.id] = body.name or f"body{body.id}"
    for held in np.flatnonzero(welds == base.id).tolist():
        for link in np.flatnonzero(welds[model.body_parentid[welds]] == base.id).tolist():
            spec.add_exclude(bodyname1=names[held], bodyname2=names[link])


WHOLE = Reduction()
