"""`calib evaluate`."""

import json
from dataclasses import asdict

from calib.cli.parsing import Parser


def run(arguments: list[str]) -> int:
    parser = Parser("evaluate")
    parser.add_positional("policy", nargs="?", help="An agent's folder, or a stored policy.")
    parser.add_argument("--env", type=str | None, help="A Gymnasium id, such as Hopper-v5.")
    parser.add_argument("--run", type=str | None, help="Instead, the simulator in a run folder.")
    parser.add_argument("--set", help="Parameter values, as in gravity=-7,mass:torso=5.")
    parser.add_argument("--engine", help="The MuJoCo release to behave as: 2.0, 3.2 or current.")
    parser.add_argument("--episodes", type=int, default=32, help="Episodes to run.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the resets.")
    parser.add_argument("--video", type=str | None, help="A .gif or .mp4 of the first episode.")
    parser.add_argument("--json", action="store_true", help="Print JSON, with every episode.")
    options = parser.parse(arguments)
    if not options["policy"]:
        parser.error("A policy is needed")

    from calib.api.evaluate import evaluate
    from calib.cli.returns import print_evaluation

    as_json, engine = options.pop("json"), options.pop("engine")
    result = evaluate(values=options.pop("set"), engine=engine and str(engine), **options)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print_evaluation(result)
    return 0
