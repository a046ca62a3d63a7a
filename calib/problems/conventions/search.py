"""A greedy search for the order, signs and zeros under which the model explains the torques."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from calib.datasets.robot.joints import Joints
from calib.datasets.robot.wrapping import TURN
from calib.problems.conventions.motion import Motion
from calib.problems.conventions.orders import Order, rearrangements, usual_orders
from calib.problems.conventions.regression import Regression, Residuals

_MISTAKE_COST = 0.2  # each mistake must lower some joint's residual by a fifth
_TIE = 0.1  # costs this near are equal, as far as the data can tell
_DIGITS = 6  # of a cost; beyond them, symmetric hypotheses differ only by rounding
_MOST_REGRESSIONS = 15_000  # of one joint each; about ten seconds


class Hypothesis(NamedTuple):
    """How the log differs from the model. Each field has an entry for each joint."""

    order: Order
    signs: tuple[int, ...]
    quarters: tuple[int, ...]  # of a turn, which the joint reads at the model's zero
    command_order: Order  # of the commands alone, after `order`
    command_signs: tuple[int, ...]

    @classmethod
    def none(cls, count: int) -> Hypothesis:
        same, ones = tuple(range(count)), (1,) * count
        return cls(same, ones, (0,) * count, same, ones)

    def changed(self, joint: int, **entries: int) -> Hypothesis:
        rows = {name: getattr(self, name) for name in entries}
        new = {n: (*row[:joint], entries[n], *row[joint + 1 :]) for n, row in rows.items()}
        return self._replace(**new)


class Search:
    def __init__(self, regression: Regression, motion: Motion) -> None:
        self.regression, self.motion = regression, motion
        self.joints: Joints = regression.joints
        self.none = Hypothesis.none(len(self.joints.ids))
        self.usual = usual_orders(regression.model, self.joints)
        self.tried = {self.none: regression.residuals(motion)}
        self.beyond = self.joints.beyond_limits(motion.position).sum()
        # Only joints of one kind can stand in for each other.
        self.kinds = np.column_stack([self.joints.hinges, regression.servos, regression.gain != 0])

    def run(self, reorders: bool = True) -> Hypothesis:
        """The likeliest hypothesis. It remains to be seen whether the data decide for it."""

        def allowed(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
            return [each for each in hypotheses if reorders or each.order == self.none.order]

        best = self.none
        while best != self.none or not self.tried[best].needs_no_change.all():
            for hypothesis in allowed(self._neighbours(best)):
                self._try(hypothesis)
            if (found := min(allowed(self.tried), key=self._cost)) == best:
                break
            best = found
        return best

    def residuals(self, hypothesis: Hypothesis) -> Residuals:
        """In the order of the log's columns, so that those of two hypotheses can be compared."""
        return self.tried[hypothesis].reordered(np.argsort(hypothesis.order))

    def rival(self, best: Hypothesis) -> Hypothesis | None:
        """The simplest other hypothesis that the data cannot tell from the best."""
        limit, mistakes = self.tried[best].cost + _TIE, self._mistakes(best)
        rivals = [
            other
            for other, residuals in self.tried.items()
            if other != best and residuals.cost < limit and self._mistakes(other) <= mistakes
        ]
        # Left and right legs that are exchanged move as their mirror images do, with flipped hips.
        if best.order != self.none.order and self.tried[flips := self.run(False)].cost < limit:
            rivals.append(flips)
        return min(rivals, key=self._cost, default=None)

    def offsets(self, hypothesis: Hypothesis) -> np.ndarray:
        """In radians, on the turn that puts each joint nearest to the middle of its range."""
        means = self.motion.position.mean(axis=0)[list(hypothesis.order)] * hypothesis.signs
        offsets = TURN / 4 * np.array(hypothesis.quarters)
        middles = np.where(np.isfinite(self.joints.ranges), self.joints.ranges, 0).mean(axis=1)
        return np.where(offsets, offsets + TURN * np.round((means - offsets - middles) / TURN), 0)

    def _try(self, hypothesis: Hypothesis) -> None:
        count = len(self.kinds)
        if hypothesis in self.tried or len(self.tried) * count > _MOST_REGRESSIONS:
            return
        order, command_order = list(hypothesis.order), list(hypothesis.command_order)
        if any((self.kinds[moved] != self.kinds).any() for moved in (order, command_order)):
            return
        motion = (
            self.motion.reordered(np.array(order))
            .with_commands(np.array(command_order), np.array(hypothesis.command_signs))
            .flipped(np.array(hypothesis.signs))
            .shifted(-self.offsets(hypothesis), self.regression.servos)
        )
        if self.joints.beyond_limits(motion.position).sum() <= self.beyond:
            self.tried[hypothesis] = self.regression.residuals(motion)

    def _neighbours(self, start: Hypothesis) -> Iterator[Hypothesis]:
        """The likeliest first, in case there is no time for all."""
        count, settled = len(self.kinds), self.tried[start].needs_no_change
        motors = (self.regression.gain != 0) & ~self.regression.servos
        for order in self.usual:
            yield start._replace(order=order)
            yield self.none._replace(order=order)
            if motors.any():
                yield start._replace(command_order=order)
        # A limb or a whole robot may move alike in a mirror, where no single flip leads to it.
        carries = self.regression.carries
        for mirrored in (*carries, carries.any(axis=0)):
            signs = np.where((carries <= mirrored).all(axis=1), -1, 1)
            yield start._replace(
                signs=tuple((signs * start.signs).tolist()),
                quarters=tuple((signs * start.quarters % 4).tolist()),
            )
        for joint in reversed(range(count)):
            if motors[joint] or self._opposes_its_target(start, joint):
                yield start.changed(joint, command_signs=-start.command_signs[joint])
            turns = range(4) if self.joints.hinges[joint] else [0]
            for sign, quarter in product((1, -1), turns):
                yield start.changed(joint, signs=sign, quarters=quarter)
                if motors[joint] and sign != start.signs[joint] and not quarter:
                    # The encoder alone is flipped.
                    yield start.changed(joint, signs=sign, command_signs=sign)
        for moves in map(np.array, rearrangements(count)):
            if not settled[moves != np.arange(count)].all():
                yield start._replace(order=tuple(np.array(start.order)[moves].tolist()))
                if motors[moves != np.arange(count)].all():
                    moved = np.array(start.command_order)[moves]
                    yield start._replace(command_order=tuple(moved.tolist()))

    def _opposes_its_target(self, hypothesis: Hypothesis, joint: int) -> bool:
        """Flipping a target that is followed would give a torque so large that it hid all else."""
        position = self.motion.position[:, hypothesis.order[joint]]
        target = self.motion.command[:, hypothesis.order[hypothesis.command_order[joint]]]
        return bool(self.regression.servos[joint] and position @ target < 0)

    def _mistakes(self, hypothesis: Hypothesis) -> int:
        """A usual order is one mistake, however many joints it moves."""
        count = (hypothesis.signs + hypothesis.command_signs).count(-1)
        for order in (hypothesis.order, hypothesis.command_order):
            moved = int(np.count_nonzero(np.subtract(order, self.none.order)))
            count += min(moved, 1) if order in self.usual else moved - 1
        return count + int(np.count_nonzero(hypothesis.quarters))

    def _cost(self, hypothesis: Hypothesis) -> tuple[float, int]:
        """Of equal costs, the one that moves the columns least."""
        cost = self.tried[hypothesis].cost + _MISTAKE_COST * self._mistakes(hypothesis)
        return round(cost, _DIGITS), int(
            np.abs(np.subtract(hypothesis.order, self.none.order)).sum()
        )
