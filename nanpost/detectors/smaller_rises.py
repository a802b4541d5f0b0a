"""Finds rises that are too small to be trouble by their size, but that something else shows to be."""

from __future__ import annotations

from math import log

import numpy as np

from nanpost.detectors.episodes import (
    END_ROWS,
    EXPLOSION,
    LEARNING,
    MANY_ROWS,
    ORDINARY_LOSS,
    RELAPSE,
    SMALL_LOSS,
    SPIKE,
    Episode,
    factor_of,
)
from nanpost.detectors.log_curves import NOISY, LogCurve, log_curve_of, middle, scatter_of
from nanpost.model import Attempt, Role, Series
from nanpost.model.roles import is_validation_loss, validation_losses

# The spike of a large model: its loss is so smooth that doubling is far outside the noise.
JUMP, JUMP_SIGMAS = log(2), 20
GRADIENT_JUMP = log(10)  # new data or a restart moves the gradient norm much less
BACK = log(1.2)  # this near its earlier level, the spike is over
HEALING_ROWS = 3  # a hard batch is over in one
STEADY_RATE = 1.1  # a rate that rose more than this may have been restarted
# A loss that never gets below its start, and is mostly or often this far above it, is not being trained.
ABOVE_START, FLOOR_SLACK = log(3), log(1.1)
RUINED = log(4)  # a trained model that stays this far above its start has lost what it knew
# A language model's loss stays large, so it can't double. Adding this much to it makes the perplexity
# seven times worse.
LOST_NATS = 2
FINAL_RISE = log(2.5)  # over the best level, where something else shows it to be trouble
BATCH_SCATTER = 0.05  # single batches differ by at least this; a smooth loss has no noise to lose
STILL_SHARE = 0.25  # of its earlier noise, in the loss of a model that has collapsed
FROZEN = log(1.01)  # the whole range of a loss that has stopped moving
FEWEST_ROWS = 4 * MANY_ROWS


def smaller_rise(attempt: Attempt, curve: LogCurve) -> Episode | None:
    if len(curve) <= END_ROWS or curve.values.min() <= 0:
        return None
    if len(curve) < 2 * MANY_ROWS:
        rise = _thrown_at_the_start(attempt, curve)
        is_shown = len(curve) > MANY_ROWS and _jumps_from_a_mean(attempt, curve)
        if rise and rise.lasting and (rise.rise >= EXPLOSION or is_shown):
            return rise
        spike = _spike_in_smooth_loss(attempt, curve) if _is_excerpt_with_norm(attempt, curve) else None
        return spike or _worse_on_held_out_data_too(attempt, curve)
    return (
        _spike_in_smooth_loss(attempt, curve)
        or _worse_than_untrained(curve)
        or _thrown_at_the_start(attempt, curve)
        or _lost_progress(attempt, curve)
        or _collapsed(curve)
        or _frozen(curve)
        or _worse_on_held_out_data_too(attempt, curve)
    )


def _final_rise(curve: LogCurve, rows: int) -> Episode | None:
    """The last rows are well above the best level, and above the first rows."""
    is_above_start = middle(curve.height[-rows:]) >= curve.early + FLOOR_SLACK
    return _lasting_rise(curve, rows, FINAL_RISE) if is_above_start else None


def _lasting_rise(curve: LogCurve, rows: int, smallest: float) -> Episode | None:
    final, best = middle(curve.height[-rows:]), float(curve.steady[:-rows].min())
    if final - best < smallest or final < log(SMALL_LOSS):
        return None
    first = int(np.flatnonzero(curve.steady[:-1] < (final + best) / 2)[-1]) + 1
    peak = first + int(curve.height[first:].argmax())
    rise = Episode(curve, first, peak, len(curve) - 1, factor_of(curve.height[peak] - best), True, False)
    return rise if rise.rows >= rows else None


def _collapsed(curve: LogCurve) -> Episode | None:
    """A model that gives one answer for every input has a high loss that hardly changes between batches."""
    rise = _final_rise(curve, MANY_ROWS)
    if rise is None or rise.first < MANY_ROWS:
        return None
    before, after = curve.height[rise.first - MANY_ROWS : rise.first], curve.height[rise.first :]
    noise = scatter_of(before)
    return rise if noise >= BATCH_SCATTER and scatter_of(after) < STILL_SHARE * noise else None


def _frozen(curve: LogCurve) -> Episode | None:
    """A loss that had been falling soon doubles, to where it began, and then no update moves it."""
    height = curve.height
    has_learnt = height[0] - curve.steady.min() >= BACK
    is_frozen = np.ptp(height[-MANY_ROWS:]) <= FROZEN and height[-1] >= height[0]
    is_sudden = (height[END_ROWS:] - height[:-END_ROWS]).max() >= JUMP  # a scheduled weight takes longer
    return _lasting_rise(curve, MANY_ROWS, JUMP) if has_learnt and is_frozen and is_sudden else None


def _worse_on_held_out_data_too(attempt: Attempt, curve: LogCurve) -> Episode | None:
    """A jump that lasts. A scheduled weight rises slowly, and after a harder stage the loss falls again."""
    rise = _final_rise(curve, HEALING_ROWS)
    if rise is None or rise.top - curve.height[-1] > LEARNING:
        return None
    if curve.height[rise.first + 1] - curve.height[max(rise.first - 1, 0)] < FINAL_RISE:
        return None
    for series in attempt.with_role(Role.EVALUATION):
        held_out = log_curve_of(series) if is_validation_loss(series.name) else None
        if held_out and len(held_out) > HEALING_ROWS and held_out.values.min() > 0:
            final = middle(held_out.height[-HEALING_ROWS:])
            if final - max(held_out.height.min() + ABOVE_START, held_out.height[0]) >= 0:
                return rise
    return None


def _is_excerpt_with_norm(attempt: Attempt, curve: LogCurve) -> bool:
    """Its first rows have no start-up effects, and the norm can confirm a spike. So fewer rows will do."""
    is_excerpt = attempt.unit == "row" or not curve.begins_with_training
    return is_excerpt and bool(attempt.with_role(Role.GRAD_NORM))


def _spike_in_smooth_loss(attempt: Attempt, curve: LogCurve) -> Episode | None:
    height, rows_before = curve.height, END_ROWS if _is_excerpt_with_norm(attempt, curve) else MANY_ROWS
    if curve.largest_rise < JUMP:
        return None
    is_high = (height - curve.baseline >= JUMP) & (curve.steady - curve.baseline >= JUMP / 2)
    high = np.flatnonzero(is_high[rows_before:]) + rows_before
    if not len(high):
        return None
    base = float(curve.baseline[high[0]])
    first = int(np.flatnonzero(height[: high[0]] <= base + BACK).max(initial=0)) + 1
    end = int(high[0] + np.append(curve.steady[high[0] :] <= base + BACK, True).argmax())
    peak = first + int(height[first:end].argmax())
    # A few rows may look smooth by chance, so their whole range counts.
    noise = curve.noise(first) if high[0] >= MANY_ROWS else np.ptp(height[: max(first, END_ROWS)]) / 2
    if height[peak] - base < JUMP_SIGMAS * noise:
        return None
    spike = Episode(curve, first, peak, end - 1, factor_of(height[peak] - base), end == len(curve), False)
    # A loss that jumps again and again may do so with each epoch.
    starts = high[np.diff(high, prepend=-MANY_ROWS) > END_ROWS]
    if norm := attempt.first_with_role(Role.GRAD_NORM):
        gaps = np.diff(starts) if len(starts) > 2 else np.diff(starts, prepend=0)
        is_regular = len(gaps) > 1 and np.ptp(gaps) <= END_ROWS
        is_healing = spike.top - height[end - 1] >= JUMP / 2  # a new term of the loss stays
        return spike if _jumps_with(norm, spike) and is_healing and not is_regular else None
    return spike if high[-1] < end and _is_not_a_restart(attempt, spike) else None


def _jumps_with(norm: Series, spike: Episode) -> bool:
    if not (gradient := log_curve_of(norm, thinned=False)):
        return False
    steps = norm.steps[gradient.rows]
    during = (steps >= spike.curve.step(spike.first - 1)) & (steps <= spike.curve.step(spike.peak))
    return bool((gradient.height - gradient.baseline)[during].max(initial=0) >= GRADIENT_JUMP)


def _is_not_a_restart(attempt: Attempt, spike: Episode) -> bool:
    """It came at once and at a steady rate, in a loss of ordinary size, and took several rows to heal."""
    lr, curve = attempt.first_with_role(Role.LR), spike.curve
    is_sudden = spike.peak - spike.first < END_ROWS and spike.top - curve.height[spike.first - 1] >= JUMP
    if not is_sudden or spike.lasting or spike.rows < HEALING_ROWS or curve.values[spike.peak] <= SMALL_LOSS:
        return False
    if lr is None:  # after a restart, the loss takes most of the next cycle to come down
        return attempt.unit == "iteration" and spike.rows < spike.first / 2
    before, at_peak = (lr.values[lr.index_at(curve.step(row))] for row in (spike.first - 1, spike.peak))
    return bool(0 < at_peak <= before * STEADY_RATE)


def _worse_than_untrained(curve: LogCurve) -> Episode | None:
    if len(curve) < FEWEST_ROWS or not curve.begins_with_training or curve.largest_rise < ABOVE_START:
        return None
    height = curve.height
    # In a noisy curve, all but one of the first rows must be low, which chance seldom does.
    start = float(np.sort(height[:END_ROWS])[-2]) if curve.scatter >= NOISY else float(height[0])
    later = np.sort(height[len(height) // 2 :])
    floor, upper = later[len(later) // 30], later[len(later) * 3 // 4]
    if floor < start - FLOOR_SLACK or upper < max(start + ABOVE_START, log(SMALL_LOSS)):
        return None
    if height.max() < log(ORDINARY_LOSS):  # an untrained model may have any loss below that
        return None
    first = max(int((height >= start + ABOVE_START).argmax()), 1)
    if first > END_ROWS:  # a slower rise may be a weight that is scheduled, or harder data
        return None
    peak = first + int(height[first:].argmax())
    return Episode(curve, first, peak, len(curve) - 1, factor_of(height[peak] - start), True, False)


def _thrown_at_the_start(attempt: Attempt, curve: LogCurve) -> Episode | None:
    """The first updates take a smooth loss far above any untrained model's, and it takes long to return."""
    height, start = curve.height, float(curve.height[0])
    if not curve.begins_with_training or not SMALL_LOSS < curve.values[0] < ORDINARY_LOSS:
        return None
    high = max(start + JUMP, log(ORDINARY_LOSS))
    is_high = height >= high
    first = int(is_high.argmax())
    is_high |= curve.steady >= high  # one lower row does not end it
    end = first + int(np.append(~is_high[first:], True).argmax())
    if first > END_ROWS or end - first < END_ROWS:
        return None
    peak = first + int(height[first:end].argmax())
    least = ABOVE_START if _jumps_from_a_mean(attempt, curve) else SPIKE
    never_returns = height[first:].min() - start >= least  # then no noise explains the first row
    # Nor does it if most validations are that high too.
    is_confirmed = any(
        len(one) > 1 and middle(one.values) >= np.exp(high) for one in validation_losses(attempt)
    )
    noise = 0 if is_confirmed else JUMP_SIGMAS * curve.opening_scatter
    if not never_returns and height[peak] - start < max(ABOVE_START, noise):
        return None
    end += int(np.append(height[end:] <= start + BACK, True).argmax())
    return Episode(curve, first, peak, end - 1, factor_of(height[peak] - start), end == len(curve), False)


def _jumps_from_a_mean(attempt: Attempt, curve: LogCurve) -> bool:
    """A mean of the first steps has little noise, so a jump from it is real. A ramp takes several rows."""
    is_mean = attempt.unit == "iteration" and curve.series.smoothing.kind == "mean" and curve.step(0) > 1
    return is_mean and bool(curve.height[1] - curve.height[0] >= ABOVE_START)


def _lost_progress(attempt: Attempt, curve: LogCurve) -> Episode | None:
    """A smooth loss of a language model's size gets much worse, and the validation loss does so with it."""
    level = np.exp(curve.steady)
    best = np.minimum.accumulate(level)
    if (level - best).max() >= LOST_NATS / 2:  # then it is no lone batch, and its own peak counts
        level = np.exp(curve.height)
    peak = int((level - best).argmax())
    low = float(best[peak])
    if level[peak] - low < LOST_NATS or low < LOST_NATS or level[peak] >= min(curve.values[0], ORDINARY_LOSS):
        return None
    first = int(np.flatnonzero(level[:peak] <= low * np.exp(BACK / 2))[-1]) + 1
    if first < MANY_ROWS or log(level[peak] / low) < JUMP_SIGMAS * curve.noise(first):
        return None
    end = peak + int(np.append(level[peak:] <= low * np.exp(BACK / 2), True).argmax())
    rise = Episode(curve, first, peak, end - 1, float(level[peak]) / low, end == len(curve), False)
    held_out = validation_losses(attempt)
    return rise if any(_rose_during(series, rise) for series in held_out) else None


def _rose_during(series: Series, rise: Episode) -> bool:
    first, last = rise.curve.step(rise.first), rise.curve.step(rise.last)
    before = series.values[series.steps < first]
    during = series.values[(series.steps >= first) & (series.steps <= last)]
    return bool(len(before) and len(during) and during.max() - before[-1] >= LOST_NATS / 2)


def knocked_out(attempt: Attempt, curve: LogCurve) -> Episode | None:
    """A smooth loss jumps to a level where it stays, and so does the gradient norm."""
    norm = attempt.first_with_role(Role.GRAD_NORM)
    if not norm or len(curve) < MANY_ROWS or curve.largest_rise < RUINED or curve.values.min() <= 0:
        return None
    rise = _lasting_rise(curve, END_ROWS, RUINED)
    if rise is None or rise.first < HEALING_ROWS or scatter_of(curve.height[: rise.first]) >= NOISY:
        return None
    height = curve.height
    is_jump = height[rise.first + 2] - height[rise.first - 2] >= RELAPSE and rise.top - height[-1] <= BACK
    before = norm.values[norm.steps < curve.step(rise.first - 1)][-MANY_ROWS:]
    stays = len(before) and middle(norm.values[-END_ROWS:]) >= np.exp(GRADIENT_JUMP) * middle(before) > 0
    return rise._replace(exploded=True) if is_jump and stays else None


def ruined(attempt: Attempt, curve: LogCurve) -> Episode | None:
    """A smooth loss climbs away from its start for good, and the gradient norm shows that this is no ramp."""
    height, norm = curve.height, attempt.first_with_role(Role.GRAD_NORM)
    start, later = float(height[:2].max()), height[len(height) // 2 :]
    if len(curve) < 2 * MANY_ROWS or later.min() < max(start + RUINED, log(SMALL_LOSS)):
        return None
    if not (norm and curve.begins_with_training) or curve.scatter >= NOISY or curve.values.min() <= 0:
        return None
    first, peak = int((height >= start + JUMP).argmax()), int(height.argmax())
    rise = Episode(curve, first, peak, len(curve) - 1, factor_of(height[peak] - start), True, True)
    return rise if _jumps_with(norm, rise) else None
