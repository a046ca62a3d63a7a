"""`calib learn`."""

from pathlib import Path

from calib.agents.config import LearnConfig
from calib.cli.parsing import Parser


def run(arguments: list[str]) -> int:
    parser = Parser("learn")
    parser.add_positional("run", nargs="?", help="The folder that `calib fit` wrote.")
    parser.add_argument(
        "--out", type=str | None, help="The agent's folder. By default, under the run's agents/."
    )
    parser.add_class_arguments(LearnConfig)
    options = parser.parse(arguments)
    run, out = options.pop("run"), options.pop("out")
    if not run and not (options["env"] and out):
        parser.error("A run folder is needed, or else --env and --out")
    out = out or Path(run) / "agents" / "{algo}-{seed}".format(**options)

    from calib.evaluating import evaluate
    from calib.report.terminal import print_evaluation
    from calib.teaching import learn

    policy = learn(run, out, **options)
    print_evaluation(evaluate(policy, options["env"], run, threads=options["threads"]))
    print(f"{'Saved to':<16}{out}")
    return 0
