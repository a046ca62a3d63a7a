"""`calib inspect`."""

from calib.cli.parsing import ROBOT_FLAGS, Parser
from calib.models.robot.config import RobotConfig
from calib.problems.config import FitConfig


def run(arguments: list[str]) -> int:
    parser = Parser("inspect")
    parser.add_positional(
        "dataset", nargs="*", help="Files, Minari folders, or D4RL or Minari ids."
    )
    parser.add_argument(
        "--env", type=str | None, help="The environment. Found from the data by default."
    )
    parser.add_argument("--max_rows", type=int, default=2_000_000, help="Sample a larger dataset.")
    parser.add_settings(RobotConfig, ROBOT_FLAGS)
    options = parser.parse(arguments)

    from calib.api.inspect import inspect
    from calib.runs.report.terminal import print_facts

    result = inspect(options.pop("dataset"), FitConfig(**options))
    print_facts(result.facts, result.findings)
    return 0
