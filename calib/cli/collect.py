"""`calib collect`."""

from calib.cli.parsing import Parser


def run(arguments: list[str]) -> int:
    parser = Parser("collect")
    parser.add_positional("env", nargs="?", help="A Gymnasium id, such as Hopper-v5.")
    parser.add_argument("--out", type=str | None, help="An .hdf5 or .npz file, or a Minari folder.")
    parser.add_argument("--steps", type=int, default=10_000, help="Transitions to record.")
    parser.add_argument("--set", help="Parameter values, as in gravity=-7,mass:torso=5.")
    parser.add_argument(
        "--policy", type=str | None, help="A stored policy. Without one, actions are random."
    )
    parser.add_argument(
        "--engine", default="current", help="The MuJoCo release to behave as: 2.0, 3.2 or current."
    )
    parser.add_argument(
        "--format",
        default="auto",
        help="d4rl, npz, minari, minari-arrow or minari-parquet; auto goes by the suffix of --out.",
    )
    parser.add_argument("--seed", type=int, default=0, help="Seeds resets and actions.")
    options = parser.parse(arguments)
    if not options["env"] or not options["out"]:
        parser.error("An environment and --out are needed, as in Hopper-v5 --out data.hdf5")

    from calib.api.collect import collect

    path = collect(values=options.pop("set"), engine=str(options.pop("engine")), **options)
    print(f"Recorded {options['steps']:,} steps of {options['env']} in {path}")
    return 0
