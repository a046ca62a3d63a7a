"""The `calib` command. Each subcommand's module is imported only when it runs."""

import argparse
import sys
from importlib import import_module

from calib.core.errors import InputError, JobsFailed, printable

COMMANDS = {
    "fit": "calibrate a simulator to a dataset",
    "inspect": "show what a dataset holds, and what is wrong with it",
    "collect": "record a dataset under any parameters",
    "train": "train one Lightning module, through Lightning's own CLI",
    "learn": "train an agent in a calibrated simulator",
    "evaluate": "measure a policy's return",
    "adapt": "record in a target, ground the simulator and improve a policy, in turns",
}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="calib",
        description="Calibrate a simulator to offline logs.",
        epilog="`calib COMMAND --help` lists a command's options.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    try:
        return int(import_module(f"calib.cli.{command}").run(arguments[1:]))
    except (InputError, JobsFailed, OSError) as error:
        print(f"calib {command}: {printable(str(error))}", file=sys.stderr)
        return 1 if isinstance(error, JobsFailed) else 2
    except KeyboardInterrupt:
        print(f"calib {command}: interrupted", file=sys.stderr)
        return 130
