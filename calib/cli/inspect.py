"""`calib inspect`."""

from calib.cli.parsing import Parser
from calib.config import FitConfig


def run(arguments: list[str]) -> int:
    parser = Parser("inspect")
    parser.add_positional(
        "dataset", nargs="*", help="Files, Minari folders, or D4RL or Minari ids."
    )
    parser.add_argument(
        "--env", type=str | None, help="The environment. Found from the data by default."
    )
    parser.add_argument("--max_rows", type=int, default=2_000_000, help="Sample a larger dataset.")
    options = parser.parse(arguments)

    from calib.inspecting import inspect
    from calib.report.terminal import print_inspection

    result = inspect(options.pop("dataset"), FitConfig(**options))
    print_inspection(result.episodes, result.environment, result.findings)
    return 0
