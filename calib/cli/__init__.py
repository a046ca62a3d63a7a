"""The `calib` command. Each subcommand's module is imported only when it runs."""

import argparse
import os
import sys
from importlib import import_module

from calib.core.errors import InputError, JobsFailed, printable

COMMANDS = {
    "fit": "calibrate a simulator to a dataset",
    "inspect": "show what a dataset holds, and what is wrong with it",
    "check": "score a finished run on other logs, and fit nothing",
    "collect": "record a dataset under any parameters",
    "train": "train one Lightning module, through Lightning's own CLI",
    "learn": "train an agent in a calibrated simulator",
    "evaluate": "measure a policy's return",
    "adapt": "record in a target, ground the simulator and improve a policy, in turns",
}
POOR = 3  # the exit status for that verdict
_CLOSED_PIPE = 141  # what a shell reports for a process that SIGPIPE ended


def main(arguments: list[str] | None = None) -> int:
    try:
        try:
            return _run(sys.argv[1:] if arguments is None else arguments)
        finally:
            sys.stdout.flush()  # so that a failure comes here, and not as Python exits
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again
        if isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            return _CLOSED_PIPE
        print(f"calib: the standard output cannot be written ({error.strerror}).", file=sys.stderr)
        return 2


def _run(arguments: list[str]) -> int:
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
    except BrokenPipeError:
        raise
    except (InputError, JobsFailed, OSError) as error:
        print(f"calib {command}: {printable(str(error))}", file=sys.stderr)
        return 1 if isinstance(error, JobsFailed) else 2
    except KeyboardInterrupt:
        print(f"calib {command}: interrupted", file=sys.stderr)
        return 130
