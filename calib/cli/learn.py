"""`calib learn`."""

from functools import partial
from pathlib import Path

from calib.agents.config import LearnConfig
from calib.cli.parsing import Parser


def run(arguments: list[str]) -> int:
    parser = Parser("learn")
    parser.add_positional("run", nargs="?", help="The folder that `calib fit` wrote.")
    parser.add_argument(
        "--out", type=str | None, help="The agent's folder. By default, under the run's agents/."
    )
    parser.add_argument(
        "--seeds", type=int | None, help="Train so many agents, each in a folder under --out."
    )
    parser.add_pool("the agents of --seeds")
    parser.add_class_arguments(LearnConfig)
    options = parser.parse(arguments)
    run, out = options.pop("run"), options.pop("out")
    many = {name: options.pop(name) for name in ("seeds", "workers", "cluster")}
    config, single = LearnConfig(**options), many["seeds"] is None
    if not run and not (config.env and out):
        parser.error("A run folder is needed, or else --env and --out")
    if single and (many["workers"] != 1 or many["cluster"]):
        parser.error("--workers and --cluster share out several agents, so they need --seeds")
    out = out or Path(run, "agents", config.name if single else "")

    from calib.api.evaluate import evaluate
    from calib.api.learn import learn, learn_seeds
    from calib.cli.returns import print_evaluation, print_seeds

    score = partial(evaluate, env=config.env, run=run, threads=config.threads)
    if single:
        print_evaluation(score(learn(run, out, **options)))
    else:
        policies = learn_seeds(run, out, **many, **options)
        print_seeds({seed: score(policy) for seed, policy in policies.items()})
    print(f"{'Saved to':<16}{out}")
    return 0
