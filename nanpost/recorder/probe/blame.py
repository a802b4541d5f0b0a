"""Finds the samples that a step fails with and not without, and whether the fault is theirs."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

import torch

from .operations import Operation
from .replay import Change, Goal, Replayer
from .sample_rows import SampleRows

MOST_BLAMED = 8  # if more samples fail, the model is at fault
MOST_LEFT_OUT = 64  # the largest batch in which each sample is left out in turn
MOST_JOINTLY = 4  # samples that fail only together, such as duplicates
STANDS_OUT = 8.0  # times the largest value of the other samples
NEAR_LIMIT = 0.5  # of the exponent of the type's largest number: 256 in float16, 2e19 in float32
# A broken sample fails with smaller weights too; the first row of a saturated model doesn't. Several are
# tried, because rounding alone can move a value off a pole.
SMALLER_WEIGHTS = (0.5, 0.7, 0.6, 0.4, 0.3)


class Suspects:
    def __init__(self, replayer: Replayer, goal: Goal, rows: SampleRows, donors: SampleRows | None) -> None:
        """`donors` is a batch that is known to be fine. Without one, the batch's other samples fill in."""
        self._replayer, self._goal, self._rows = replayer, goal, rows
        self._donors = donors if donors and rows.fits(donors) else None

    def without(self, left_out: Sequence[int]) -> Change | None:
        """Other samples take their places, because code may rely on the size of the batch."""
        rows = self._rows
        kept = [row for row in range(rows.size) if row not in left_out]
        spare = (
            [(self._donors, row) for row in range(self._donors.size)]
            if self._donors
            else [(rows, row) for row in kept]
        )
        if not spare:
            return None

        def stand_in(row: int) -> tuple[SampleRows, int]:
            in_turn = spare[row % len(spare) :] + spare[: row % len(spare)]
            return next((one for one in in_turn if one[0].shapes(one[1]) == rows.shapes(row)), in_turn[0])

        return Change(
            rows.filled_from([(rows, row) if row in kept else stand_in(row) for row in range(rows.size)])
        )

    def finite_without(self, left_out: Sequence[int]) -> bool | None:
        change = self.without(left_out)
        return self._replayer.run(self._goal, change).finite if change else None

    def find(self) -> list[int]:
        everyone = list(range(self._rows.size))
        if self._donors and not self.finite_without(everyone):
            self._donors = None
        found: list[int] = []
        self._bisect(everyone, found)
        if 0 < len(found) <= MOST_BLAMED and self.finite_without(found):
            return found
        if len(found) > MOST_BLAMED or len(everyone) > MOST_LEFT_OUT:
            return []
        needed = [row for row in everyone if self.finite_without([row])]
        return needed if len(needed) <= MOST_JOINTLY else []

    def _bisect(self, failing: list[int], found: list[int]) -> None:
        if len(failing) == 1:
            found += failing
            return
        for half in (failing[: len(failing) // 2], failing[len(failing) // 2 :]):
            others = [row for row in range(self._rows.size) if row not in half]
            if len(found) <= MOST_BLAMED and self.finite_without(others) is False:
                self._bisect(half, found)

    def times_larger(self, suspects: Sequence[int]) -> float:
        """How many times larger their values are than is usual for a sample."""
        rows = self._rows
        usual = [rows.largest_by_path(row) for row in range(rows.size) if row not in suspects]
        if self._donors:
            usual += [self._donors.largest_by_path(row) for row in range(self._donors.size)]
        ratios = [1.0]
        for row in suspects:
            for path, size in rows.largest_by_path(row).items():
                sizes = [other[path] for other in usual if path in other]
                if sizes and statistics.median(sizes) > 0:
                    ratios.append(size / max(sizes))
        return max(ratios)


def is_at_fault(
    replayer: Replayer, goal: Goal, origin: Operation | None, control: tuple[Goal, Change | None]
) -> bool:
    """When the model has grown to its type's limit, some sample is the first to pass it, and is innocent."""
    if origin and origin.reason in ("empty", "masked"):
        return True
    if origin is None or origin.reason != "overflow":
        return not all(replayer.run(goal, Change(weight_factor=factor)).finite for factor in SMALLER_WEIGHTS)
    tracer = replayer.tracer(origin.site)
    if not replayer.run(*control, tracer).finite:
        return False
    limit = math.log(torch.finfo(origin.dtype).max) * NEAR_LIMIT
    others_are_far = math.log(max(tracer.largest_result, 1.0)) < limit
    return others_are_far and origin.largest_operand > STANDS_OUT * tracer.largest_operand


def passes_with_smaller_weights(replayer: Replayer, goal: Goal) -> bool:
    return bool(replayer.run(goal, Change(weight_factor=min(SMALLER_WEIGHTS))).finite)
