"""`python -m benchmarks`."""

import argparse
import sys

import calib
from benchmarks import ROOT, STUDIES
from benchmarks.page import regenerate
from benchmarks.records import complete
from calib.core.jobs.pool import Pool


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="do the runs that are not recorded yet")
    run.add_argument("study", nargs="?", choices=STUDIES, help="by default, all of them")
    run.add_argument("words", nargs="*", help="only the runs with all of these, as in Hopper 3")
    run.add_argument("--workers", type=int, default=1, help="processes on this machine")
    run.add_argument("--cluster", help="a Ray cluster's address")
    report = commands.add_parser("report", help="redraw the tables and plots of docs/benchmarks.md")
    for command in (run, report):
        command.add_argument("--full", action="store_true", help="the configuration for a cluster")
    options = parser.parse_args()
    if options.command == "report":
        regenerate(options.full)
        return
    pool = Pool(options.workers, options.cluster, isolated=True, code=ROOT)
    failures = []
    for name in [options.study] if options.study else STUDIES:
        try:
            complete(name, options.full, options.words, pool)
        except (calib.JobsFailed, calib.InputError, OSError) as error:
            failures.append(f"{name}: {error}")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
