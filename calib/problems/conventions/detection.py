"""The checks of a log's conventions, in their order."""

from dataclasses import replace

import numpy as np

from calib.datasets.robot.units import conversions
from calib.problems.conventions.agreement import align
from calib.problems.conventions.clock import clock_from_dynamics
from calib.problems.conventions.gains import find_gains
from calib.problems.conventions.reading import Reading
from calib.problems.conventions.regression import is_decisive
from calib.problems.conventions.search import Hypothesis, Search
from calib.problems.conventions.units import choose_units

_MOSTLY_BEYOND = 0.5  # of the samples; limits that are merely too narrow exclude fewer


def detect_conventions(reading: Reading) -> Reading:
    """The reading that the data decide for, with findings for what was corrected or is open."""
    reading = choose_units(reading, align)
    if not reading.config.find_conventions:
        return reading
    return _check_ranges(find_gains(_arrange_joints(clock_from_dynamics(reading))))


def _arrange_joints(reading: Reading) -> Reading:
    if not reading.motion:
        return reading
    search = Search(reading.regression, reading.motion)
    best = search.run()
    before, after = search.residuals(search.none), search.residuals(best)
    is_suspicious = is_decisive(before.scaled / after.scaled, after.is_explained)
    if not (after.beats(before) or (after.is_credible and is_suspicious)):
        return reading
    count, mistake = _describe(reading, search, best)
    other = _applied(reading, search, best)
    remedy = _as_options(reading, other)
    if not after.beats(before):
        return reading.undecided(
            count,
            f"joints fit the model better if {mistake}, but other links could explain that too; "
            f"if it is so, give {remedy}",
        )
    action = "corrected"
    if rival := search.rival(best):
        action += f", though the data fit as well if {_describe(reading, search, rival)[1]}"
    mistake = f"joints are not logged as the model has them: {mistake}"
    return reading.corrected(other, "joints", count, mistake, action)


def _applied(reading: Reading, search: Search, hypothesis: Hypothesis) -> Reading:
    order, signs, _, command_order, command_signs = map(np.array, hypothesis)
    driven = reading.joints.driven
    actuators = np.zeros(len(order), int)
    actuators[driven] = np.arange(len(driven))
    for role in ("qpos", "qvel"):
        reading = reading.reordered(role, order).rescaled(role, signs)
    reading = reading.reordered("ctrl", actuators[order[command_order][driven]])
    reading = reading.rescaled("ctrl", (signs * command_signs)[driven])
    offsets = zip(reading.joints.names, search.offsets(hypothesis).tolist(), strict=True)
    return replace(reading, starts={f"offset:{name}": value for name, value in offsets if value})


def _describe(reading: Reading, search: Search, hypothesis: Hypothesis) -> tuple[int, str]:
    """How many joints the hypothesis concerns, and what it says."""
    names, clauses = np.array(reading.joints.names), []
    for subject, order in (("joints", hypothesis.order), ("commands", hypothesis.command_order)):
        if order != search.none.order:
            listed = ", ".join(names[np.argsort(order)])
            clauses.append(f"the {subject} are swapped, into the order {listed}")
    for name, sign, command_sign, offset in zip(
        names, hypothesis.signs, hypothesis.command_signs, search.offsets(hypothesis), strict=True
    ):
        if min(sign, command_sign) < 0:
            part = "command of " if sign > 0 else "position of " * (command_sign < 0)
            clauses.append(f"the sign of {'the ' * bool(part)}{part}{name} is flipped")
        if offset:
            clauses.append(f"the zero of {name} is off by about {np.degrees(offset):.0f} degrees")
    return int(np.not_equal(hypothesis, search.none).any(axis=0).sum()), " and ".join(clauses)


def _as_options(reading: Reading, other: Reading) -> str:
    """The flags that turn one reading into the other."""
    zeros = zip(other.joints.names, other.offsets.round(4).tolist(), strict=True)
    options = {
        name: getattr(other.config, name)
        for name in ("columns", "sign")
        if getattr(other.config, name) != getattr(reading.config, name)
    }
    if other.starts:
        scales = conversions(other.raw, other.joints, other.config)["qpos"]
        options["zero"] = other.config.zero | {
            name: round(float(scales.zero[j] + zero / (scales.sign[j] * scales.scale[j])), 4)
            for j, (name, zero) in enumerate(zeros)
            if zero
        }
    pairs = {
        name: ",".join(f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items())
        for name, row in options.items()
    }
    return " ".join(f"--{name} '{text}'" for name, text in pairs.items())


def _check_ranges(reading: Reading) -> Reading:
    """This needs no dynamics, so it is all that can be said of a robot that walks."""
    joints, positions = reading.joints, reading.logs.joined("qpos") - reading.offsets
    outside = (positions < joints.ranges[:, 0]) | (positions > joints.ranges[:, 1])
    wrong = joints.beyond_limits(positions) & (outside.mean(axis=0) > _MOSTLY_BEYOND)
    if not wrong.any():
        return reading
    return reading.undecided(
        int(wrong.sum()),
        f"joints are mostly outside their ranges: {', '.join(np.array(joints.names)[wrong])}; if "
        "the ranges are right, give their --sign or --zero, or their order with --columns",
    )
