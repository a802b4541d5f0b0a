"""Finds the loss terms whose names don't say so, from the series beside them."""

from __future__ import annotations

import numpy as np

from nanpost.model import Attempt, Floats, Role
from nanpost.model.roles import guess_role, sounds_like_term
from nanpost.wording.patterns import lazy_pattern

MOST_PARTS = 16  # with more candidates than this, only the names decide
SPARE_ROWS = 5  # beyond one for each weight, so that no fit is by chance
ROWS_COMPARED = 200
BLOWN_UP = 1e6  # times the first value; such rows would dominate the fit
ROUNDING = 0.01  # what a sum may leave unexplained, of the total's own variation
EXACT = 1e-7  # the precision of float32
NEEDED = 5  # without a real part, the sum's error is this many times larger
_LM = lazy_pattern(r"(?i)(?<![a-z])lm(?![a-z])")


def name_terms(attempt: Attempt) -> None:
    totals = attempt.with_role(Role.TOTAL)
    # Alone, `lm_loss` is a language model's whole loss. Beside another total it is a part.
    named_lm = [series for series in totals if len(totals) > 1 and _LM.search(series.name)]
    for series in named_lm if len(named_lm) < len(totals) else ():
        series.role = Role.TERM
    if any(np.isfinite(total.values).all() for total in totals):
        for series in attempt.with_role(Role.TERM):  # a real term would have made the total NaN
            if (
                sounds_like_term(series.name)
                and not guess_role(series.name).is_loss
                and _is_nan_until_used(series.values)
            ):
                series.role = Role.OTHER
    _name_by_sum(attempt)


def _is_nan_until_used(values: Floats) -> bool:
    is_nan = np.isnan(values)
    return bool(is_nan[0] and not is_nan[is_nan.sum() :].any())


def _name_by_sum(attempt: Attempt) -> None:
    """Gives the role of a term to each unknown series that is part of a weighted sum equal to the total."""
    total = max(attempt.with_role(Role.TOTAL), key=len, default=None)
    if total is None:
        return
    rows = min(len(total), ROWS_COMPARED)
    parts = [
        series
        for series in attempt.with_role(Role.TERM, Role.OTHER)
        # Another file may have added later rows to the total.
        if len(series) == len(total) or np.array_equal(series.steps[:rows], total.steps[:rows])
    ]
    if not 2 <= len(parts) <= MOST_PARTS or all(part.role is Role.TERM for part in parts):
        return
    with np.errstate(all="ignore"):
        table = np.array([series.values[:rows] for series in (total, *parts)])
        table = table[:, (np.abs(table) < BLOWN_UP * (np.abs(table[:, :1]) + 1)).all(axis=0)]
        if table.shape[1] < len(parts) + SPARE_ROWS:
            return
        table /= np.abs(table).max(axis=1, keepdims=True) + 1e-300
        wanted, columns = table[0], dict(zip(parts, table[1:], strict=True))
        if _misfit(wanted, [columns[p] for p in parts if p.role is Role.TERM]) <= NEEDED * EXACT:
            return  # the named terms explain all of it
        if not _misfit(wanted, list(columns.values())) < ROUNDING:
            return
        # The total in other units, such as bits, is not a part of it.
        parts = [p for p in parts if p.role is Role.TERM or _misfit(wanted, [columns[p]]) >= ROUNDING]
        best = max(_misfit(wanted, [columns[part] for part in parts]), EXACT)
        for part in parts if best < ROUNDING else ():
            if _misfit(wanted, [columns[other] for other in parts if other is not part]) > NEEDED * best:
                part.role = Role.TERM


def _misfit(total: Floats, parts: list[Floats]) -> float:
    """How far the best weighted sum of the parts is from the total, as a share of the total's variation."""
    table = np.array(parts).reshape(len(parts), len(total)).T
    fitted = table @ np.linalg.lstsq(table, total, rcond=None)[0]
    return float(np.linalg.norm(fitted - total) / np.linalg.norm(total - total.mean()))
