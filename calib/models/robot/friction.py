"""Dry friction that sticks.

MuJoCo's dry friction is a soft constraint, so a joint creeps under any load, at

    speed = (1 - d) / d * (time constant / 2) * load / inertia,

for an impedance d. Hardware sticks, but a log from another simulation may creep. A fit is therefore
given both versions of a model, and exports the one that it was fitted with.
"""

from dataclasses import replace

import mujoco
import numpy as np

from calib.models.mujoco.specs import to_xml
from calib.models.robot.task import RobotTask

# Timesteps. MuJoCo allows no shorter time constant, and it stops a slow joint within one step.
_TIME_CONSTANT = 2
_CHANGE = "Dry friction sticks: solimpfriction and solreffriction are as stiff as MuJoCo allows."


def with_sticking_friction(task: RobotTask) -> RobotTask:
    """The task with stiff dry friction, wherever the user has left MuJoCo's soft default."""
    spec = mujoco.MjSpec.from_string(task.xml, assets=dict(task.assets))
    soft = mujoco.MjSpec().default.joint
    joints = [joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_FREE]
    unset = [
        item
        for item in (*joints, *spec.tendons)
        if np.array_equal(item.solimp_friction, soft.solimp_friction)
        and np.array_equal(item.solref_friction, soft.solref_friction)
    ]
    if not unset:
        return task
    for item in unset:
        item.solimp_friction[:2] = mujoco.mjMAXIMP
        item.solref_friction[0] = _TIME_CONSTANT * spec.option.timestep
    spec.compile()
    options = {**task.options, "changes": [*task.options["changes"], _CHANGE]}
    return replace(task, xml=to_xml(spec), options=options)
