"""Signs in the course of the losses: when the trouble began, and how fast it came."""

from __future__ import annotations

import math

import numpy as np

from nanpost.causes.case import Case
from nanpost.causes.loss_kinds import Kind, kind_of
from nanpost.causes.signs.sign import Seen, Sign
from nanpost.events import Site
from nanpost.model import Role
from nanpost.model.results import FinalValue
from nanpost.settings import Key

LONG_HEALTHY = 5000  # steps; activations grow slowly over training, and other causes tend to come sooner
SETTLED_STEPS = 2000  # after this many, the initial weights matter little
EXPLODED = 1e12  # no objective is this large by design
# A first loss above this, before the learning rate can have caused it, means activations out of scale.
HUGE_FIRST_LOSS = 1000
EXTREME_FIRST_LOSS = 1e6  # few objectives begin there, even summed over an image
HUGE_CROSS_ENTROPY = 100  # that of a guess is the log of the number of classes
HUGE_FOR_A_RECIPE = 30  # the stock detectors begin below 10
SMALL_LR = 2e-4
FIRST_ROW_WITHIN = 50  # steps
FEW_ROWS = 10
FIRST_UPDATES = 10  # a loss that explodes within these never trained
EVEN_ROWS, EVEN_SHARE = 5, 0.1  # rises in a row whose logs differ by at most this share of their size
CONFIDENT = 5  # a loss that has fallen this many times belongs to a model whose outputs may saturate


def stayed_finite(case: Case) -> bool:
    return case.failure is None


def failed_before_any_update(case: Case) -> bool:
    failure, onset = case.failure, case.ending.onset
    return bool(case.steps_survived == 0 and failure and onset and failure.latest == onset.latest)


def failed_in_first_steps(case: Case) -> bool:
    return case.at_first_step


def failed_after_first_update(case: Case) -> bool:
    loss, failure = case.attempt.main_loss, case.failure
    if not (loss and failure and first_loss_is_finite(case)) or case.attempt.unit != "iteration":
        return False
    return case.from_the_start and bool(loss.steps[0] <= 1 and failure.latest == loss.steps[0] + 1)


def first_loss_is_finite(case: Case) -> bool:
    loss = case.attempt.main_loss
    return loss is not None and 0 < abs(loss.values[0]) < math.inf


def from_the_start(case: Case) -> bool:
    return case.from_the_start


def sudden(case: Case) -> bool:
    return case.is_sudden


def has_history(case: Case) -> bool:
    return case.has_history


def failed_late(case: Case) -> bool:
    return (case.steps_survived or 0) >= SETTLED_STEPS


def trained_long(case: Case) -> Seen | None:
    steps = case.steps_survived or 0
    return Seen(case.place, steps=steps) if steps >= LONG_HEALTHY else None


def grew(case: Case) -> Seen | None:
    growth = case.growth
    return Seen(growth.peak_place or growth.place, growth=growth.description) if growth else None


def fell_without_bound(case: Case) -> Seen | None:
    onset = case.ending.onset
    return Seen(onset.peak_place or onset.place) if onset and case.is_unbounded else None


def grew_slightly(case: Case) -> Seen | None:
    return grew(case) if case.growth and case.growth.is_slight else None


def grew_by_one_factor(case: Case) -> Seen | None:
    """From its very first row, as plain gradient descent does on a quadratic loss."""
    loss = case.attempt.main_loss
    values = loss.values[: EVEN_ROWS + 1] if loss and case.growth else np.zeros(0)
    if loss is None or len(values) <= EVEN_ROWS or not (np.isfinite(values) & (values > 0)).all():
        return None
    rises = np.diff(np.log(values))
    is_even = rises.min() >= math.log(2) and np.ptp(rises) <= EVEN_SHARE * rises.mean()
    return Seen(loss.place(EVEN_ROWS), factor=float(np.exp(rises.mean()))) if is_even else None


def logs_medians(case: Case) -> bool:
    loss = case.attempt.main_loss
    return loss is not None and loss.smoothing.kind == "median"


def failed_in(site: Site) -> Sign:
    return lambda case: case.failure is not None and case.failure.site is site


def output_was_finite(case: Case) -> bool:
    """The trainer tests the model's output before the loss, and only the loss failed."""
    return bool(failed_in(Site.LOSS)(case)) and case.attempt.framework.checks_output


def nan_is_logged_as_zero(case: Case) -> bool:
    return case.attempt.framework.nan_as_zero


def spiked_earlier(case: Case) -> Seen | None:
    spike = case.ending.episode
    if spike is None:
        return None
    curve = spike.curve
    return Seen(curve.series.place(curve.rows[spike.peak]), factor=spike.factor, step=curve.step(spike.peak))


def only_row_exploded(case: Case) -> Seen | None:
    loss = case.attempt.main_loss
    if loss and not case.has_history and EXPLODED <= loss.values[0] < math.inf:
        return Seen(loss.place(0), loss=loss.values[0])
    return None


def _exploded_at_once(case: Case) -> bool:
    loss = case.attempt.main_loss
    return bool(loss and case.growth and not (loss.values[loss.steps <= FIRST_UPDATES] < EXPLODED).all())


def huge_first_loss(case: Case) -> Seen | None:
    loss, schedule = case.attempt.main_loss, case.schedule
    if loss is None or loss.steps[0] > FIRST_ROW_WITHIN or not math.isfinite(first := loss.values[0]):
        return None
    has_trained = np.isfinite(loss.values).sum() > FEW_ROWS and not _exploded_at_once(case)
    if has_trained and not case.setup.recipe:
        return None  # some objectives are simply large
    lr = schedule.lr if schedule and len(loss) == 1 else None
    too_early_for_lr = (
        loss.steps[0] <= 1
        or (lr is not None and lr <= SMALL_LR)
        or (case.setup.number(Key.WARMUP) or 0) >= 10 * loss.steps[0]
    )
    is_entropy = kind_of(FinalValue(loss.name, first, first)) is Kind.CROSS_ENTROPY
    limit = HUGE_FOR_A_RECIPE if case.setup.recipe else HUGE_CROSS_ENTROPY if is_entropy else HUGE_FIRST_LOSS
    if not too_early_for_lr or first < limit:
        return None
    return Seen(loss.place(0), loss=first, step=loss.steps[0])


def extreme_first_loss(case: Case) -> Seen | None:
    loss = case.attempt.main_loss
    return huge_first_loss(case) if loss and loss.values[0] >= EXTREME_FIRST_LOSS else None


def trained_from_its_start(case: Case) -> Seen | None:
    loss = case.attempt.main_loss
    if loss and case.has_history and case.attempt.start is not None:
        return Seen(loss.place(0), loss=loss.values[0])
    return None


def loss_had_fallen_far(case: Case) -> Seen | None:
    loss, failure = case.attempt.main_loss, case.failure
    if not (loss and failure) or failure.earliest is None:
        return None
    row = loss.index_at(failure.earliest - 1)
    if loss.values[0] >= CONFIDENT * loss.values[row] > 0:
        return Seen(loss.place(row), first=loss.values[0], last=loss.values[row])
    return None


def gradient_failed_first(case: Case) -> Seen | None:
    """At one step the loss is finite and its gradient is not; at the next, the loss follows."""
    failure, loss = case.failure, case.attempt.main_loss
    norm = case.attempt.first_with_role(Role.GRAD_NORM)
    if not (failure and failure.earliest and loss and norm and case.is_sudden):
        return None
    step = failure.earliest - 1
    row = norm.index_at(step)
    is_exact = loss.smoothing.kind == "raw" and norm.steps[row] == step == loss.steps[loss.index_at(step)]
    # A loss scaler survives such steps, so there an earlier one shows that they are routine.
    if not is_exact or math.isfinite(norm.values[row]) or not np.isfinite(norm.values[:row]).all():
        return None
    return Seen(norm.place(row), step=step)


def first_gradient_is_nan(case: Case) -> Seen | None:
    loss, norm = case.attempt.main_loss, case.attempt.first_with_role(Role.GRAD_NORM)
    if case.from_the_start and loss and norm and loss.values[0] > 0 and math.isnan(norm.values[0]):
        return Seen(norm.place(0))
    return None


def loss_stayed_finite(case: Case) -> bool:
    return case.has_history and all(np.isfinite(loss.values).all() for loss in case.attempt.losses)


def _only_the_loss_failed(case: Case) -> bool:
    failure = case.failure
    return bool(failure and failure.site is Site.LOSS and failure.latest is not None and not case.growth)


def loss_recovered(case: Case) -> Seen | None:
    """A non-finite gradient ruins the weights for ever, so a finite loss afterwards means there was none."""
    failure = case.failure
    return Seen(failure.place) if failure and failure.recovered and _only_the_loss_failed(case) else None


def step_was_guarded(case: Case) -> bool:
    """Only a message shows the NaN, so the script tests for it, and may have skipped the update."""
    is_in_rows = any(not np.isfinite(loss.values).all() for loss in case.attempt.losses)
    return not (is_in_rows or case.attempt.framework.nan_as_zero)


def gradient_stayed_finite(case: Case) -> Seen | None:
    failure, norm = case.failure, case.attempt.first_with_role(Role.GRAD_NORM)
    if not (failure and norm and _only_the_loss_failed(case)) or failure.latest is None:
        return None
    row = norm.index_at(failure.latest)
    is_finite = math.isfinite(norm.values[row]) and math.isfinite(norm.values[-1])
    later = norm.values[row + 1 :]
    if len(later) > 1 and later[-1] == later[-2]:
        return None  # a trainer that skips every step repeats an old norm, or its clipping limit
    return Seen(norm.place(row)) if is_finite and norm.steps[-1] > failure.latest else None


def bad_in_first_row_of_resume(case: Case) -> bool:
    """The whole launch is shown, so this is its first row. A later step leaves time for other causes."""
    loss = case.attempt.main_loss
    return (
        loss is not None
        and not math.isfinite(loss.values[0])
        and not (case.failure and case.failure.recovered)
    )


def loss_and_gradient_are_zero(case: Case) -> Seen | None:
    failure, norm = case.failure, case.attempt.first_with_role(Role.GRAD_NORM)
    if failure is None or norm is None or failure.latest is None:
        return None
    row = norm.index_at(failure.latest)
    return (
        Seen(norm.place(row))
        if norm.steps[row] == failure.latest and norm.values[row] == 0 and norm.values.any()
        else None
    )
