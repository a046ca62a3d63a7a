"""Commands that are not the torques that the model takes them for, such as motor currents."""

import re
from dataclasses import replace

import numpy as np

from calib.problems.conventions.reading import Reading
from calib.problems.conventions.regression import ALIKE, Torques, is_decisive, solve_together

_SAYS_CURRENT = re.compile(r"current|(?<![a-z])(amp(ere)?s?|ma|iq)(?![a-z])")
_NOT_ALL_LINKS = 2.0  # one link's mass can be this many times off, but hardly every link's
_ROUGH_LINKS = 0.1  # of a torque: what links that are a little off leave, besides the gains
_SHOWS = 0.2  # of some joint's torque; a link that needs less has a poorly determined mass
_ORDINARY = 1.25  # a model's masses are often this many times off, which would mimic such a gain
_OTHER_LENGTHS = 2.0  # links of other lengths mimic gains up to this, though never exactly


def find_gains(reading: Reading) -> Reading:
    """Give each motor a gain, if gains explain the torques and other links cannot."""
    joints, motion, residuals = reading.joints, reading.motion, reading.residuals
    if not motion or not residuals or joints.servos.all():
        return reading
    improvements, explained = residuals.nominal / residuals.scaled, residuals.is_explained
    other_causes = residuals.scaled > np.maximum(_ROUGH_LINKS, ALIKE * residuals.free)
    if other_causes.any() or not is_decisive(np.where(explained, improvements, 1), explained):
        return reading
    by_joint, motors = reading.regression.torques(motion), joints.driven[~joints.servos]
    factors = {joint: e.solve(e.applied, e.rigid)[0][0] for joint, e in by_joint.items()}
    gains = {
        j: 1 / float(factor)
        for j, factor in factors.items()
        if factor and explained[j] and j in motors
    }
    least = _OTHER_LENGTHS if (residuals.scaled > ALIKE * residuals.free).any() else _ORDINARY
    if all(1 / least < gain < least for gain in gains.values()):
        return reading

    judged, equations = list(by_joint), list(by_joint.values())
    # Two joints feel the link that both carry alike, unless their commands are in other units.
    _, by_links = solve_together(equations, [e.links for e in equations])
    links_fail = (by_links > ALIKE * residuals.scaled[judged]).any() or is_decisive(
        by_links / residuals.free[judged], explained[judged]
    )
    says_current = all(_SAYS_CURRENT.search(column) for column in reading.raw.columns["ctrl"])
    usual = float(np.median(list(gains.values())))
    found = {name: gains.get(j or 0, usual) for name, j in joints.layout.driven if j in motors}
    shown = {name: gains[joint] for name, joint in joints.layout.driven if joint in gains}
    listed = ", ".join(f"{name} {gain:.3g}" for name, gain in shown.items())
    masses = _mass_factors(equations)
    if links_fail or says_current or (len(masses) > 1 and _all_beyond(masses, _NOT_ALL_LINKS)):
        starts = {**reading.starts, **{f"gain:{name}": gain for name, gain in found.items()}}
        return reading.corrected(
            replace(reading, starts=starts),
            "gains",
            len(found),
            f"commands are not torques but amperes or the like, with gains of about {listed}",
            "the gains are fitted" + ", though other masses would fit as well" * (not links_fail),
        )
    if not _all_beyond(masses, _ORDINARY):
        return reading
    return reading.undecided(
        len(found),
        f"commands would fit the model's own masses with the gains {listed}; they are taken for "
        "torques, so if they are amperes, give each column's --scale",
    )


def _mass_factors(equations: list[Torques]) -> np.ndarray:
    """What each link's mass would have to be multiplied by, for the links whose mass shows."""
    factors, _ = solve_together(equations, [e.masses for e in equations])
    shares = np.max([e.masses.std(axis=0) / (e.rigid.std() or 1) for e in equations], axis=0)
    return factors[shares > _SHOWS]


def _all_beyond(factors: np.ndarray, limit: float) -> bool:
    return bool((factors > limit).all() or (factors < 1 / limit).all())
