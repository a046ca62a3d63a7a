"""`calib check`."""

import json
from dataclasses import asdict

from calib.cli import POOR
from calib.cli.parsing import Parser

_COLUMNS = ("data", "nominal error", "calibrated error", "verdict")


def run(arguments: list[str]) -> int:
    parser = Parser("check")
    parser.add_positional("run", nargs="?", help="The folder that `calib fit` wrote.")
    parser.add_positional("logs", nargs="*", help="Logs or datasets of the same system.")
    parser.add_argument(
        "--conditions", type=str | None, help="As for `calib fit`. By default, the fit's."
    )
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    options = parser.parse(arguments)
    if not (options["run"] and options["logs"]):
        parser.error("A run folder and a log are needed")

    from calib.api.check import check
    from calib.runs.report.terminal import print_facts, print_table, print_verdict

    as_json = options.pop("json")
    result = check(**options)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        several = len(result.logs) > 1
        scores = [(log.name, log.validation, log.verdict) for log in result.logs]
        scores += [("all of these", result.validation, result.verdict)] * several
        scores.append(("the run's test data", result.run_validation, result.run_verdict))
        print_verdict(result.verdict, result.reason)
        print_table(
            _COLUMNS,
            [
                (name, f"{errors.nominal_error:.2g}", f"{errors.calibrated_error:.2g}", verdict)
                for name, errors, verdict in scores
            ],
        )
        audit = [f"{log.name}: " * several + str(f) for log in result.logs for f in log.findings]
        print_facts([("Errors", result.validation.unit)], audit)
    return POOR if result.verdict == "poor" else 0
