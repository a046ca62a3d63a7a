"""Finding the columns of actuators that take several commands, such as MuJoCo's `pid`."""

from contextlib import suppress
from dataclasses import replace

from calib.core.errors import InputError
from calib.datasets.robot.columns import Layout, find_columns, find_further_input
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import name_joints
from calib.datasets.tables import Table
from calib.models.mujoco.actuators import INPUTS, command_actuators, command_inputs
from calib.models.robot.loading import Robot
from calib.problems.config import FitConfig


def match_inputs(robot: Robot, table: Table, config: FitConfig) -> FitConfig:
    """The config with every command's column named. Inputs that the log lacks are left idle."""
    model = robot.compile()
    if model.actuator_ctrlnum.max() == 1:
        return config
    table, _ = name_joints(table, robot.joints, config)

    def layout_of(robot: Robot) -> Layout:
        return Joints.of(robot.compile(), robot.joints).layout

    def commands(layout: Layout) -> list[str]:
        return find_columns(table.columns, layout, config.columns, table.name)["ctrl"]

    def naming(columns: list[str]) -> FitConfig:
        return replace(config, columns=config.columns | {"ctrl": "+".join(columns)})

    with suppress(InputError):  # one list or numbered family may hold the whole of `ctrl`
        numbered = [(str(command), None) for command in range(model.nu)]
        return naming(commands(layout_of(robot)._replace(driven=numbered)))

    only_firsts = replace(robot, reduction=replace(robot.reduction, idle_inputs=tuple(INPUTS)))
    firsts, found = iter(commands(layout_of(only_firsts))), list[tuple[str | None, str | None]]()
    for command, kind in enumerate(command_inputs(model)):
        if command == model.actuator_ctrladr[command_actuators(model)[command]]:
            found.append((None, first := next(firsts)))
        else:
            found.append((kind, find_further_input(table.columns, first, str(kind))))
    idle = [kind for kind in INPUTS if (kind, None) in found]
    robot.leave_idle(idle)
    return naming([str(column) for kind, column in found if kind not in idle])
