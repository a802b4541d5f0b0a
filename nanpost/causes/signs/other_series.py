"""Signs in logged values that are not losses."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from nanpost.causes.case import Case
from nanpost.causes.signs.sign import Seen, Sign
from nanpost.model import Floats, Role, Series
from nanpost.wording.patterns import lazy_pattern

SATURATED = 5e-5  # this near to 0 or 1, a probability is printed as 0.0000 or 1.0000
SHRUNK, NEARLY_LOWEST = 20, 1.5  # the smallest of many values is noisy
EVEN = 0.05  # falls that differ by this share differ only by rounding
LARGEST_HALF, NEAR_LIMIT = 65504, 3  # the logged steps seldom include the very last one before the overflow
MOST_ROWS_AHEAD = 20  # a NaN that the losses were unaffected by for more rows is no part of them
_FROM_THE_DATA = lazy_pattern(r"(?i)reward|(?<![a-z])(?:rew|returns?|inputs?|targets?|labels?|obs)(?![a-z])")
# Such as `target_q`, `label_acc` and the `rewards/chosen` of preference training.
_FROM_THE_MODEL = lazy_pattern(
    r"(?i)(?<![a-z])(?:q\d?|values?|pred\w*|acc\w*|logits?|grad\w*|chosen|rejected|margins?)(?![a-z])"
)
_SCHEDULED = lazy_pattern(r"(?i)drop|mask|forc|sampl|aug|mix|keep|explor|random")  # set, not predicted
_PROBABILITY = lazy_pattern(r"(?i)^d\(.*\)$|(?<![a-z])(?:d_?(?:x|g_?z\d?|real|fake)|probs?|sigmoid)(?![a-z])")
_SCALE = lazy_pattern(r"(?i)(?<![a-z])(?:[wqa]?scales?|step_?size|alpha|delta)(?![a-z])")
_SPREAD = lazy_pattern(
    r"(?i)^(?!.*(?:loss|grad|rew|ret|log|expl|time|noise|blur)).*(?<![a-z])(?:sigma|std|var|variance)(?![a-z])"
)
_LARGEST = lazy_pattern(
    r"(?i)^(?!.*(?:mem|len|step|iter|token|grad))(?=.*(?:(?<![a-z])act|logit|att[ne]|hidden|abs|out|feat)).*max"
)
_COUNTS_TARGETS = lazy_pattern(
    r"(?i)(?:\w+/)?(?:(?:num|n|count)_?)?(?:pos(?:itives?)?|fg|foreground|targets|gts?|boxes|instances|labels"
    r"|(?:valid|label|target|supervised)_(?:tokens|pixels|points)|tokens|supervised)(?:_(?:samples|anchors|num|count))?"
)


def _bad_before_the_losses(case: Case) -> Iterator[tuple[Series, int]]:
    """Series that were finite, and then were not at a step where the losses still were."""
    loss = case.attempt.main_loss
    if loss is None or case.failure is None or case.growth:
        return
    bad_steps = [s.steps[~np.isfinite(s.values)] for s in case.attempt.losses]
    end = min((int(steps[0]) for steps in bad_steps if len(steps)), default=int(loss.steps[-1]) + 1)
    for series in case.attempt.with_role(Role.OTHER):
        row = int((~np.isfinite(series.values)).argmax())
        # A NaN that was gone again before the failure had nothing to do with it.
        lasts = not np.isfinite(series.values[row : series.index_at(end) + 1]).any()
        is_later_loss_real = loss.values[loss.index_at(int(series.steps[row]))] != 0
        rows_ahead = np.count_nonzero((loss.steps >= series.steps[row]) & (loss.steps < end))
        if row and series.steps[row] < end and lasts and is_later_loss_real and rows_ahead <= MOST_ROWS_AHEAD:
            yield series, row


def _seen(series: Series, row: int) -> Seen:
    return Seen(series.place(row), name=series.name, step=int(series.steps[row]), value=series.values[row])


def data_failed_first(case: Case) -> Seen | None:
    """A value that comes from the data or the environment, not from the model."""
    for series, row in _bad_before_the_losses(case):
        if _FROM_THE_DATA.search(series.name) and not _FROM_THE_MODEL.search(series.name):
            return _seen(series, row)
    return None


def another_failed_first(case: Case) -> Seen | None:
    """Gradients often overflow shortly before a failure of any cause."""
    found = (pair for pair in _bad_before_the_losses(case) if "grad" not in pair[0].name.lower())
    return next((_seen(*pair) for pair in found), None)


def _until_the_failure(case: Case, name: re.Pattern[str]) -> Iterator[tuple[Series, Floats]]:
    """The series of that name, each with its finite values up to the failure."""
    failure = case.failure
    if failure is None or failure.earliest is None:
        return
    for series in case.attempt.with_role(Role.OTHER):
        if name.search(series.name) and not _SCHEDULED.search(series.name):
            row = series.index_at(failure.earliest)
            row = row if np.isfinite(series.values[row]) else series.index_at(failure.earliest - 1)
            yield series, series.values[: row + 1]


def probability_saturated(case: Case) -> Seen | None:
    for series, values in _until_the_failure(case, _PROBABILITY):
        distance = np.minimum(values, 1 - values)
        if distance.min() >= 0 and distance[-1] < SATURATED < distance[0]:
            return _seen(series, len(values) - 1)
    return None


def _falls_evenly(values: Floats) -> bool:
    """As a value does that follows a schedule, and is not learned."""
    falls = -np.diff(values)
    return len(falls) > 2 and bool(np.ptp(falls[:-1]) <= EVEN * falls[0])


def _shrank(name: re.Pattern[str]) -> Sign:
    """A positive value fell far, and was at its lowest in the last row before the failure."""

    def sign(case: Case) -> Seen | None:
        for series, values in _until_the_failure(case, name):
            is_lowest = values[0] > SHRUNK * values[-1] >= 0 and values[-1] <= NEARLY_LOWEST * values.min()
            if is_lowest and not _falls_evenly(values):
                return Seen(series.place(len(values) - 1), name=series.name, first=values[0], last=values[-1])
        return None

    return sign


scale_shrank, spread_shrank = _shrank(_SCALE), _shrank(_SPREAD)


def near_half_limit(case: Case) -> Seen | None:
    for series, values in _until_the_failure(case, _LARGEST):
        if values[0] < LARGEST_HALF / NEAR_LIMIT <= values[-1] <= LARGEST_HALF:
            return _seen(series, len(values) - 1)
    return None


def no_targets_counted(case: Case) -> Seen | None:
    """A logged count of targets is 0 where the loss fails, and was not in the row before."""
    failure = case.failure
    if failure is None or failure.latest is None:
        return None
    for series in case.attempt.with_role(Role.OTHER):
        row = series.index_at(failure.latest)
        is_zero = series.steps[row] == failure.latest and series.values[row] == 0
        if is_zero and (not row or series.values[row - 1] > 0) and _COUNTS_TARGETS.fullmatch(series.name):
            return _seen(series, row)
    return None
