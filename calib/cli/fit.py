"""`calib fit`."""

from calib.cli import POOR
from calib.cli.parsing import ROBOT_FLAGS, Parser, ShortHelp
from calib.core.options import from_options
from calib.problems.config import FitConfig

# These also take text such as `a=1,b=2`, which FitConfig parses.
_TEXT_OR_YAML = {
    "params": "The parameters to fit, as in friction,gain,mass:torso; auto lets the fit choose.",
    "init": "Starting values, as in friction=1.2,gain=0.6. The default is the model's own.",
    "fix": "Values to hold, as in gravity=-4.",
    "bounds": "Search ranges, as in friction=0.1:3.",
    "allowed": "The only values that a parameter may take, as in obstacles=0.1:0.2:0.3.",
    "tie": "Parameters that share one value for each pattern, as in damping:*_hip,damping:*_knee.",
    "engine": "The MuJoCo release to behave as: auto, 2.0, 3.2 or current.",
}
_SHORT_HELP = ShortHelp(
    flags=(
        *("--out", "--env", "--model", "--columns"),
        *("--params", "--init", "--fix", "--bounds"),
        *("--backend", "--policy", "--seed", "--config"),
    ),
    epilog="""examples:
  Find the environment and its physics from a dataset:
    calib fit datasets/hopper-sample.hdf5
  Choose what to fit, and give a value that you know:
    calib fit datasets/hopper-sample.hdf5 --params friction,gain \\
        --fix gravity=-7.5
  Fit your own robot to its logs:
    calib fit datasets/arm-sample.csv --model datasets/arm.xml --out arm
  Repeat a run:
    calib fit --config arm/config.yaml --out again

`calib fit --help-all` lists the rest: units and drives of robots, workers, and
each backend's settings.""",
)


def run(arguments: list[str]) -> int:
    parser = Parser("fit", _SHORT_HELP)
    parser.add_positional(
        "dataset", nargs="*", help="Files, Minari folders, or D4RL or Minari ids."
    )
    parser.add_argument("--out", type=str | None, help="The run folder. By default, under runs/.")
    parser.add_pool("OTED's searches")
    parser.add_settings(FitConfig, _TEXT_OR_YAML | ROBOT_FLAGS)
    options = parser.parse(arguments)
    dataset, out = options.pop("dataset"), options.pop("out")
    pool = {name: options.pop(name) for name in ("workers", "cluster")}
    config = from_options(FitConfig, options)

    from calib.api.fit import fit, run_settings
    from calib.runs.folder import default_folder
    from calib.runs.report.terminal import print_calibration

    folder = out or default_folder(run_settings(dataset, config))
    calibration = fit(dataset, folder, **pool, **options)
    print_calibration(calibration)
    print(f"{'Saved to':<16}{folder}")
    return POOR if calibration.verdict == "poor" else 0
