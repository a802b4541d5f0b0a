"""Bounds the step of a failure. The bounds must hold the true step, and each assumption is named."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nanpost.assembly.stand_ins import progress_series
from nanpost.detectors.loss_scale import has_no_scaler
from nanpost.detectors.outbreak import Outbreak
from nanpost.events import Error, Mention, NonFinite, Site, Stop
from nanpost.model import Attempt, Role, Series
from nanpost.model.recording import Recording
from nanpost.model.roles import is_validation_loss
from nanpost.settings import Key
from nanpost.wording.phrasing import code

ROUND_PERIOD = 10  # loggers print at multiples of this, or one before
COMMON_PERIODS = (100, 50, 20, 10, 5, 1)  # where one row is all there is, the first that fits it is assumed
EARLY_ROW = 1000  # a first row this early bounds the failure usefully, whatever the logging period
FIRST_BATCHES = 10  # an excerpt that begins with these, in an unnamed epoch, is most often of the first
GAPS_COMPARED = 20
REGULAR_SHARE = 0.7  # of the gaps between rows; if fewer are equal, rows are printed by the clock


class When(NamedTuple):
    earliest: int | None
    latest: int | None
    reasoning: str
    likeliest: int | None = None  # if it is not the midpoint

    @property
    def iteration(self) -> int | None:
        if self.likeliest is not None or self.earliest is None or self.latest is None:
            return self.likeliest
        return (self.earliest + self.latest) // 2


def when_of_message(attempt: Attempt, first: NonFinite, copies: list[NonFinite]) -> When:
    if first.step is not None:
        return _as_stated(attempt, first, first.step)
    if stop := min(attempt.events_of(Stop), key=lambda stop: stop.assumed, default=None):
        return When(stop.step, stop.step, f"No message states it, but {stop.reasoning}.")
    if first.fatal and (last := _last_recorded(attempt)) is not None:
        return When(last + 1, last + 1, f"No message states it. The last step in the record is {last}.")
    loss = attempt.main_loss
    when = _between_rows(attempt, loss, first, copies) if loss else _without_losses(attempt, first)
    if attempt.unit == "epoch":
        return _at_stated_epoch(when, first.epoch)
    return _at_stated_batch(attempt, when, first)


def _last_recorded(attempt: Attempt) -> int | None:
    """A record has every step, where the console around the message has only some."""
    recordings = attempt.observations_of(Recording)
    files = {one.place.file for one in recordings if one.has_ended or "device" in one.limits}
    recorded = (series for series in attempt.losses if files.intersection(series.files))
    return max((int(series.steps[-1]) for series in recorded), default=None)


def _at_stated_epoch(when: When, epoch: int | None) -> When:
    """A message may count from 0 where the rows count from 1, so it must agree with them."""
    if epoch is None or epoch < (when.earliest or 0) or (when.latest is not None and epoch > when.latest):
        return when
    return When(epoch, epoch, "The message states it.")


def _without_losses(attempt: Attempt, first: NonFinite) -> When:
    series = progress_series(attempt.series.values())
    if series is None or attempt.unit == "row" or series.files != (first.place.file,):
        return _without_rows(attempt, first)
    above = int((series.positions < first.place.position).sum())
    if not above:
        return _without_rows(attempt, first)
    last = int(series.steps[above - 1])
    is_even = np.mean(np.diff(series.steps[-GAPS_COMPARED:]) == series.period) >= REGULAR_SHARE
    expected = last + series.period if series.period and is_even else None
    latest = int(series.steps[above]) if above < len(series) else expected
    # A line without a loss may be printed before its step.
    return When(last, latest, f"No message states it. It came after the progress line for {last}.")


def _at_stated_batch(attempt: Attempt, when: When, event: NonFinite) -> When:
    """The one step within the bounds that has this number in its epoch."""
    batch = event.batch
    if when.latest is None and event.epoch in (0, 1) and batch == when.earliest:
        when = when._replace(latest=batch)  # the step after the only row
    if batch is None or attempt.unit != "iteration" or when.earliest is None or when.latest is None:
        return when
    length = attempt.epoch_length if attempt.step_note else None
    step = when.earliest + (batch - when.earliest) % length if length and batch <= length else batch
    if not when.earliest <= step <= when.latest:
        return when
    return When(step, step, f"The message states the count {batch}. By the rows around it, that is {step}.")


def _between_rows(attempt: Attempt, loss: Series, first: NonFinite, copies: list[NonFinite]) -> When:
    is_redrawn = len(loss) == 1 and any(one.fatal for one in copies)  # a bar is, as an exception closes it
    is_before_rows = first.step_before is None and first.rows_after and not (first.fatal or is_redrawn)
    if is_before_rows and np.isfinite(loss.values).all():
        step = int(loss.steps[0])
        earliest = None if attempt.start is None else min(attempt.start, step)
        return When(earliest, step, f"No message states it. It came before the progress line for {step}.")
    last = next((e.step_before for e in copies if e.step_before is not None), int(loss.steps[-1]))
    ends_console = first.fatal and not first.rows_after and first.place.file not in loss.files
    if ends_console and np.isfinite(loss.values).all():  # a table may be ahead of the console
        last = max(last, int(loss.steps[-1]))
    if first.fatal and _gradient_failed_at(attempt, last):
        reasoning = f"No message states it, but the gradient norm was non-finite in the last row, for {last}."
        return When(last, last + 1, reasoning)
    if attempt.framework.closing_row and first.fatal and first.rows_after == 1:
        last = int(loss.steps[-1]) if _is_off_schedule(int(loss.steps[-1]), loss.period) else last
    if attempt.framework.closing_row and _is_off_schedule(last, loss.period):
        reasoning = (
            f"No message states it, but the last progress line, for {last}, is not on the logging schedule"
        )
        return When(last, last, f"{reasoning}: it was printed because of the exception.")
    # The row of a skipped step may have a rate and no loss.
    later = (series.steps[series.steps > last] for series in (loss, *attempt.with_role(Role.LR)))
    following = min((int(steps[0]) for steps in later if len(steps)), default=last)
    if following > last and not first.fatal:
        if first.mean_from is not None:
            reasoning = "Only an epoch's mean shows it, so it may be any step in that epoch."
            return When(first.mean_from, following, reasoning)
        return When(last + 1, following, f"No message states it. It came after the progress line for {last}.")
    return _narrowed_by_bar(attempt, _after_row(attempt, loss, last), first)


def _gradient_failed_at(attempt: Attempt, step: int) -> bool:
    """Without a loss scaler to skip it, such a step makes the next loss NaN."""
    norm = attempt.first_with_role(Role.GRAD_NORM)
    if norm is None or norm.steps[-1] != step or norm.smoothing.kind != "raw" or not has_no_scaler(attempt):
        return False
    if any("skip" in mention.place.quote.lower() for mention in attempt.events_of(Mention)):
        return False
    return bool(np.isnan(norm.values[-1]) and np.isfinite(norm.values[:-1]).all())


def _narrowed_by_bar(attempt: Attempt, when: When, event: NonFinite) -> When:
    """A bar is redrawn more often than rows are logged. It can lag, but not by more than its own end."""
    length = attempt.epoch_length if attempt.step_note else None
    count = event.bar_count
    if count is None and event.epoch_bar and event.epoch_bar[1] == length:  # else it counts something else
        count = event.epoch_bar[0]
    if count is None or attempt.unit != "iteration" or when.earliest is None or when.latest is None:
        return when
    latest = when.latest
    if length and count <= length:
        steps_left = length - count
        count = when.earliest - 1 + (count - when.earliest + 1) % length
        latest = min(latest, count + max(steps_left, 1))
    if not when.earliest - 1 <= count < when.latest:
        return when
    reasoning = f"{when.reasoning} The progress bar was at {count}."
    return When(max(when.earliest, count), latest, reasoning, count + 1)


def _as_stated(attempt: Attempt, event: NonFinite, step: int) -> When:
    length, before = attempt.epoch_length, event.step_before
    if not (attempt.step_note and length and before is not None and step <= length < before):
        return When(step, step, "The message states it.")
    whole = before - (before - 1) % length - 1 + step
    whole += length if whole < before else 0
    return When(whole, whole, f"The message states step {step}, which counts within the epoch, as rows do.")


def _without_rows(attempt: Attempt, first: NonFinite) -> When:
    start, period = attempt.stated_start, attempt.period
    if start is None and first.bar_count is not None:
        reasoning = (
            f"No message states it, but the progress bar was at {first.bar_count}. If the bar starts "
            "again each epoch, that is the step within one."
        )
        return When(first.bar_count, first.bar_count + 1, reasoning)
    if start is None or not period:
        return When(None, None, "No message states it, and there is no logged loss to count from.")
    reasoning = f"It came after the start at {start} and before the first progress line."
    return When(start, start + period - 1, reasoning + _assumption(attempt, period))


def _assumption(attempt: Attempt, period: int) -> str:
    measured = attempt.main_loss.period if attempt.main_loss else None
    if period in (measured, attempt.setup.number(Key.LOG_PERIOD)):
        return ""
    return f" That assumes a logging period of {period}, which the input doesn't show."


def _after_row(attempt: Attempt, loss: Series, last: int) -> When:
    told = f"No message states it. The last progress line is for {last}"
    period = attempt.period if attempt.unit == "iteration" else loss.period or 1
    if period is None:
        return _after_only_row(attempt, last, told)
    gaps = np.diff(loss.steps[: loss.index_at(last) + 1][-GAPS_COMPARED:])
    if len(gaps) > 2 and np.mean(gaps == period) < REGULAR_SHARE and not attempt.epoch_length:
        reasoning = f"{told}, and the lines before it are up to {gaps.max()} apart."
        return When(last + 1, last + int(gaps.max()), reasoning, last + (period + 1) // 2)
    if len(loss) == 2 and period < ROUND_PERIOD:  # the gap may be between an epoch's summary and a row
        period = max(period, attempt.usual_period or 0)
    elif len(loss) == 2 and loss.steps[0] == 1 and last % ROUND_PERIOD == 0:
        period = last  # the first step is often printed too
    latest = _next_row(attempt, last, period)
    reasoning = f"{told}, and the next was expected at {latest}."
    return When(last + 1, latest, reasoning + (_assumption(attempt, period) if period != last else ""))


def _after_only_row(attempt: Attempt, last: int, told: str) -> When:
    """A row's count is a multiple of the logging period, or one off. So the period is at most about that."""
    length = attempt.epoch_length if attempt.step_note else None
    count = last % length if length else last
    told += ", and one line doesn't show the logging period."
    if count <= 1 and not length:
        return When(last + 1, None, told)
    latest = last + (count + 1 if count > 1 else length or 0)
    period = next(p for p in COMMON_PERIODS if count % p == 0 or (p >= ROUND_PERIOD and (count + 1) % p == 0))
    likeliest = min(last + (period + 1) // 2, latest) if count > 1 else None
    return When(last + 1, latest, told + f" The estimate assumes {period}." * (count > 1), likeliest)


def _is_off_schedule(step: int, period: int | None) -> bool:
    period = period if period and period <= ROUND_PERIOD and ROUND_PERIOD % period == 0 else ROUND_PERIOD
    return (step + 1) % period != 0 and step % period != 0


def _next_row(attempt: Attempt, last: int, period: int) -> int:
    """Some trainers that count within an epoch also print at its last step."""
    length = attempt.epoch_length
    if not (length and attempt.step_note):
        return last + period
    index = last % length
    if attempt.framework.first_step:
        ends_are_logged = attempt.main_loss and (attempt.main_loss.steps % length == 0).any()
        skips_the_end = index + period > length and index % period == 0 and not ends_are_logged
        return last + period + (length - index if skips_the_end else 0)
    if attempt.main_loss and attempt.main_loss.period is None and index % period:
        period = max(math.gcd(index, period), 5)
    if index + period < length:
        return last + period
    if attempt.usual_period:
        return last + max(length - 1 - index, 1)
    # A home-made loop's next row is the first of the next epoch, wherever in it that is.
    steps = attempt.main_loss.steps if attempt.main_loss else np.zeros(1, dtype=np.int64)
    prints_step_zero = index % period == 0 and (steps % length == 0).any() and length % period != 0
    return last - index + length + (0 if prints_step_zero or index + period == length else period)


def is_printed_for_failure(outbreak: Outbreak) -> bool:
    """The first bad row is the last, and comes sooner than the even rows before it would."""
    gaps = np.diff(outbreak.series.steps[-GAPS_COMPARED:])
    if outbreak.row != len(outbreak.series) - 1 or len(gaps) < 3:
        return False
    return bool(gaps[-1] < gaps[-2] and not np.ptp(gaps[1:-1]))


def when_of_row(attempt: Attempt, outbreak: Outbreak) -> When:
    series, row, step = outbreak.series, outbreak.row, outbreak.step
    bad = f"{code(series.name)} first shows it at {step}"
    if series.running_mean and math.isfinite(series.values[row]):
        bad = f"The running mean of {code(series.name)} first shows it at {step}"
    if outbreak.is_exact:
        return When(step, step, f"{bad}, where the loss was still finite.")
    if outbreak.site is Site.LOSS_SCALE:
        slack = 0 if series.smoothing.kind == "raw" and series.period == 1 else (attempt.period or 1)
        return When(max(step - slack, 0), step + slack, f"The loss scale's fall begins at about {step}.")
    if outbreak.is_hidden and series.steps[row + 1] == step + 1 and series.period == 1:
        reasoning = (
            f"{code(series.name)} is 0 from {step + 1} on. The update of {step} may have done the harm."
        )
        return When(step, step + 1, reasoning, step + 1)
    if outbreak.is_hidden:
        before = int(series.steps[row - 1]) if row else max(step - (series.period or step), 0)
        reasoning = (
            f"{code(series.name)} is 0 from {series.steps[row + 1]} on. A row's mean leaves out NaN steps, "
            f"so it began in the row before, for {step}."
        )
        return When(min(before + 1, step), step, reasoning)
    if series.smoothing.kind == "raw" and not outbreak.lasting and not series.running_mean:
        unlogged = " Steps between the rows are not logged." if series.period != 1 else ""
        return When(step, step, f"{bad}.{unlogged}")
    if row:
        before = int(series.steps[row - 1])
        when = When(before + 1, step, f"{bad}, and the row before, for {before}, does not.")
        return _after_validation(attempt, outbreak, when, before)
    if series.every_row and np.isfinite(series.every_row.values[0]):
        return When(step, step, f"{bad}, after finite rows of the same epoch.")
    return _in_first_row(attempt, step, bad)


def _after_validation(attempt: Attempt, outbreak: Outbreak, when: When, before: int) -> When:
    """A finite validation loss between the two rows shows that the weights were sound as the epoch ended."""
    series, row, length = outbreak.series, outbreak.row, attempt.epoch_length
    if not (outbreak.lasting and length and attempt.step_note) or attempt.unit != "iteration":
        return when
    end = outbreak.step // length * length
    above, below = series.place(row - 1), series.place(row)
    if not before + 1 < end < before + length or "assumed" in attempt.step_note:
        return when
    if any(above.position < one.place.position < below.position for one in attempt.events_of(Mention)):
        return when
    sound = ""
    for one in attempt.with_role(Role.EVALUATION):
        if is_validation_loss(one.name) and one.files == (above.file,) == (below.file,):
            between = (one.positions > above.position) & (one.positions < below.position)
            is_midway = (one.steps[between] > before) & (one.steps[between] < end - 1)
            is_once_an_epoch = len(one) <= (series.steps[-1] - series.steps[0]) // length + 2
            if not np.isfinite(one.values[between]).all():
                return when
            if is_once_an_epoch and one.values[between][~is_midway].any():
                sound = one.name
    reasoning = f"{when.reasoning} {code(sound)} was finite between them, at the epoch's end."
    return When(end, outbreak.step, reasoning) if sound else when


def _in_first_row(attempt: Attempt, step: int, bad: str) -> When:
    if (start := attempt.start) is not None:
        # A first row for step 1 usually means that the loop counts from 1.
        return When(min(start, step), step, f"{bad}, in its very first row.", step if step == 1 else None)
    if attempt.is_resume and attempt.period and attempt.unit != "row":
        earliest = max(step - attempt.period, 0)
        roundest = max(step, earliest, key=_roundness)
        reasoning = (
            f"{bad}, in the first row after a resume. The log doesn't state where that began; the estimate "
            f"assumes a checkpoint from {roundest}."
        )
        return When(earliest, step, reasoning, roundest)
    shown = "It is already there in the first row shown" + (
        "." if attempt.unit == "row" else f", for {step}."
    )
    loss = attempt.main_loss
    is_first_launch = attempt.counts_from_start and not attempt.is_resume
    is_epoch_mean = loss is not None and loss.smoothing.kind == "epoch mean"
    if is_first_launch and is_epoch_mean and EARLY_ROW < step <= (attempt.epoch_length or 0):
        return When(0, step, f"{shown} That row is a mean over the first epoch.")
    is_early = step <= _early_step(attempt) and is_first_launch
    is_stopped = attempt.events_of(Error) or any(event.fatal for event in attempt.events_of(NonFinite))
    ended_there = attempt.logged_range == (step, step) and is_stopped
    begins_an_epoch = attempt.unit == "iteration" and attempt.step_note and step <= FIRST_BATCHES
    if is_early or ended_there or (begins_an_epoch and not attempt.is_resume):
        shown += " The estimate assumes that the rows left out were finite."
        return When(0 if is_early else None, step, shown, step)
    return When(None, step, shown)


def _roundness(step: int) -> tuple[int, bool]:
    digits = str(step).rstrip("0")
    return len(str(step)) - len(digits), digits.endswith("5")


def _early_step(attempt: Attempt) -> int:
    """Within the first epoch, too: an excerpt that begins later says nothing of what came before."""
    return 1 if attempt.unit == "epoch" else min(EARLY_ROW, attempt.epoch_length or EARLY_ROW)
