"""`calib adapt`."""

from calib.cli.parsing import Parser
from calib.grounding.config import AdaptConfig


def run(arguments: list[str]) -> int:
    parser = Parser("adapt")
    parser.add_positional("policy", nargs="?", help="The policy to start from.")
    parser.add_argument("--env", type=str | None, help="The simulator, as a Gymnasium id.")
    parser.add_argument("--target", type=str | None, help="The target's id. By default, --env.")
    parser.add_argument("--set", help="The target's parameter values, as in mass:torso=6.")
    parser.add_argument("--out", type=str | None, help="A folder, which gets one for each turn.")
    parser.add_argument("--backend", default="garat", help="As for `calib fit`.")
    parser.add_argument("--params", help="Parameters to fit before each grounding.")
    parser.add_class_arguments(AdaptConfig)
    options = parser.parse(arguments)
    if not (options["policy"] and options["env"] and options["out"]):
        parser.error("A policy, --env and --out are needed")

    from calib.api.adapt import adapt

    turns = adapt(values=options.pop("set"), **options)
    print(f"{'Start':<16}a return of {turns[0].logged_return:,.1f} in the target")
    for turn in turns:
        summary = f"a return of {turn.trial_return:,.1f}; the fit was {turn.verdict}"
        print(f"{'Turn ' + turn.folder.name:<16}{summary}")
    print(f"{'Best saved to':<16}{options['out']}")
    return 0
