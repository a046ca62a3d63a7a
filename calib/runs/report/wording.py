"""The text that the page and the terminal share."""

from calib.runs.calibration import Calibration

COLUMNS = ("parameter", "start", "value", "95% interval", "status")
_LEAST_WEIGHT = 0.005  # a smaller one would print as 0%


def labels(calibration: Calibration) -> dict[str, str]:
    """What each listed parameter is called. The first of a tied group stands for all of it."""
    listed = {name: name for name in calibration.parameters}
    for pattern, (first, *others) in calibration.tied.items():
        if first in listed and others:
            listed = {name: label for name, label in listed.items() if name not in others}
            listed[first] = f"{pattern} ({len(others) + 1} tied)"
    return listed


def parameter_rows(calibration: Calibration) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name, label in labels(calibration).items():
        estimate = calibration.parameters[name]
        interval = "" if estimate.low is None else f"above {estimate.low:.3g}"
        if estimate.high is not None:
            interval = f"{estimate.low:.5g} to {estimate.high:.5g}"
        start = f"{calibration.start[name]:.5g}"
        rows.append((label, start, f"{estimate.value:.5g}", interval, estimate.status))
    return rows + [
        (name, "", f"{value:.5g}", "", "fixed") for name, value in calibration.fixed.items()
    ]


def notes(calibration: Calibration) -> list[str]:
    """What was added and why, and what is not identified. Equal notes are joined."""
    names: dict[str, list[str]] = {}
    for name, label in labels(calibration).items():
        if note := calibration.parameters[name].note:
            names.setdefault(note, []).append(label)
    details = calibration.details.get("physical") or calibration.details
    return details.get("added", []) + [
        f"{', '.join(group)}: {note}" for note, group in names.items()
    ]


def facts(calibration: Calibration) -> list[tuple[str, str]]:
    data, validation = calibration.data, calibration.validation
    engine = calibration.engine
    if engine != "current":
        engine += " (an older MuJoCo; model.xml reproduces it)"
    reason = _BACKEND_REASONS.get((calibration.backend, calibration.simulator), "as asked")
    lines = [
        ("Data", f"{data.name} ({data.format})"),
        (
            "Rows",
            f"{data.rows_read:,} transitions read from {data.rows_stored:,} rows, "
            f"{data.rows_left_out:,} left out",
        ),
        ("Environment", calibration.env),
        *([("Engine", engine)] if calibration.model_xml and not calibration.files else []),
        ("Backend", f"{calibration.backend}, {reason}"),
        (
            "Test error",
            f"{validation.nominal_error:.2g} before, {validation.calibrated_error:.2g} after "
            f"({validation.unit})",
        ),
    ]
    if share := calibration.details.get("noise_share"):
        lines.append(
            (
                "Sensor noise",
                f"about {100 * share:.2g}% of a channel's deviation; states were estimated",
            )
        )
    if (difference := calibration.details.get("export_difference")) is not None:
        text = f"reloaded in plain MuJoCo, model.xml moves as fitted to within {difference:.1g}"
        text += ", with its base held" * bool(calibration.env_options.get("holds_base"))
        lines.append(("Export", f"{text}; changes.txt lists what differs from your model"))
    for name, pairs in calibration.weights.items():
        shown = [f"{value:g} ({weight:.0%})" for value, weight in pairs if weight >= _LEAST_WEIGHT]
        lines.append(("Weights", f"{name}: {', '.join(shown)}"))
    if calibration.transformer:
        where = (
            "model.xml alone does not carry it"
            if calibration.model_xml
            else "there is no model.xml"
        )
        ungrounded = calibration.details["ungrounded_error"]
        text = f"The correction is in transformer.npz, and {where}. Use calib.make_env."
        lines.append(("Grounding", f"{text} Without it the error is {ungrounded:.2g}."))
    return lines


_BACKEND_REASONS = {
    ("replay", "mujoco"): "since the observations hold the simulator's state",
    ("oted", "gymnasium"): "since parameters can be set, and the state cannot",
    ("oted", "minigrid"): "since levels are random, and only partly seen",
    ("garat", "gymnasium"): "which needs only reset and step",
}
