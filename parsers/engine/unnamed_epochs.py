"""Tells a count that starts again with each epoch from one that starts again with each launch."""

from __future__ import annotations

import numpy as np

from nanpost.model import Floats

from .row_formats import COUNT, EPOCH, ParsedRows, column_in_order, in_order

FEWEST_PASSES = 3
FEWEST_ROWS = 4  # in one pass
# A new launch begins with an untrained model. If the loss jumps back this much, that is what happened.
JUMP_BACK = 1.3
SAME_START = 0.02  # untrained classifiers all begin this near the log of the number of classes
FAR_BACK, MOSTLY = 3, 0.6  # noise seldom triples a loss, so not at this share of the starts
EDGE_ROWS = 3
ROWS_OF_A_LAUNCH, LEARNT = 10, 2  # with only two passes, each must show that the loss halved


def falls_only_at_launches(group: list[ParsedRows], commands: list[float]) -> bool:
    """For rows that show no epoch: a command line stands wherever the count starts again."""
    if not commands or EPOCH in group[0].counters:
        return False
    positions, counts = in_order(group, COUNT)
    follows_a_command = np.diff(np.searchsorted(commands, positions)) > 0
    falls = np.diff(counts) < 0
    return bool(falls.any() and follows_a_command[falls].all())


def passes_are_epochs(group: list[ParsedRows]) -> bool:
    """For rows that show no epoch: all passes end at one count, and the loss goes on from where it was."""
    name = next(iter(group[0].losses), None)
    counts = in_order(group, COUNT)[1]
    starts = np.flatnonzero(np.diff(counts) < 0) + 1
    if len(starts) + 1 < FEWEST_PASSES or not all(name in one.columns for one in group) or name is None:
        return False
    if np.ptp(counts[starts - 1]) or np.diff(starts).min() < FEWEST_ROWS:
        return False
    losses = np.nan_to_num(column_in_order(group, name), nan=np.inf, posinf=np.inf)
    if (np.isinf(losses[starts - 1]) != np.isinf(losses[starts])).any() or losses[0] == losses[starts[0]]:
        return False
    before = np.array([np.median(losses[max(start - EDGE_ROWS, 0) : start]) for start in starts])
    return bool(np.mean(losses[starts] > JUMP_BACK * before) < 0.5)


def each_pass_begins_anew(group: list[ParsedRows]) -> bool:
    """A search over settings trains one model in each pass. They begin at one loss, or far above the last."""
    starts = np.flatnonzero(np.diff(in_order(group, COUNT)[1]) < 0) + 1
    if not len(starts) or not all(one.losses for one in group):
        return False
    losses = column_in_order(group)
    if len(starts) + 1 < FEWEST_PASSES:
        return _is_untrained_again(losses, int(starts[0]))
    ends = losses[starts - 1]
    jumps = (losses[starts] > FAR_BACK * ends) & (ends > 0)
    if jumps.sum() > max(FEWEST_PASSES, MOSTLY * np.isfinite(ends).sum()):
        return True
    is_like_first = np.abs(losses - losses[0]) <= SAME_START * abs(losses[0])
    has_moved = ~(np.abs(losses - losses[0]) <= (JUMP_BACK - 1) * abs(losses[0]))
    return bool(is_like_first[starts].all() and has_moved[starts - 1].any())


def _is_untrained_again(losses: Floats, start: int) -> bool:
    """A model that had learnt is back at its first loss, and learns again. A collapsed one would not."""
    passes = losses[:start], losses[start:]
    if min(map(len, passes)) < ROWS_OF_A_LAUNCH:
        return False
    begins = [float(np.median(one[:EDGE_ROWS])) for one in passes]
    has_learnt = 0 < LEARNT * np.median(passes[0][-ROWS_OF_A_LAUNCH // 2 :]) <= min(begins)
    learns_again = 0 < LEARNT * np.median(passes[1][-ROWS_OF_A_LAUNCH // 2 :]) <= begins[1]
    return bool(has_learnt and learns_again and max(begins) <= JUMP_BACK * min(begins))
