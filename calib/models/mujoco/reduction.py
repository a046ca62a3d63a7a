"""The parts of a user's model that calib's simulations leave out, and that model.xml keeps."""

from dataclasses import dataclass

import mujoco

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


WHOLE = Reduction()
