"""`calib adapt`."""

from calib.cli.parsing import Parser


def run(arguments: list[str]) -> int:
    parser = Parser("adapt")
    parser.add_positional("policy", nargs="?", help="The policy to start from.")
    parser.add_argument("--env", type=str | None, help="The simulator, as a Gymnasium id.")
    parser.add_argument("--target", type=str | None, help="The target's id. By default, --env.")
    parser.add_argument("--set", help="The target's parameter values, as in mass:torso=6.")
    parser.add_argument("--out", type=str | None, help="A folder, which gets one for each turn.")
    parser.add_argument("--turns", type=int, default=2, help="Times around the loop.")
    parser.add_argument("--transitions", type=int, default=2500, help="Target steps in a turn.")
    parser.add_argument("--steps", type=int, default=400_000, help="Training steps in a turn.")
    parser.add_argument("--algo", default="ppo", help="ppo, trpo or sac.")
    parser.add_argument("--backend", default="garat", help="As for `calib fit`.")
    parser.add_argument("--params", help="Parameters to fit before each grounding.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds every random choice.")
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core.")
    options = parser.parse(arguments)
    if not (options["policy"] and options["env"] and options["out"]):
        parser.error("A policy, --env and --out are needed")

    from calib.adapting import adapt

    turns = adapt(values=options.pop("set"), **options)
    for turn in turns:
        summary = f"logged a return of {turn.logged_return:,.1f}; the fit was {turn.verdict}"
        print(f"{'Turn ' + turn.folder.name:<16}{summary}")
    print(f"{'Saved to':<16}{turns[-1].folder / 'agent'}")
    return 0
