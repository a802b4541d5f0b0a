"""Signs in which losses failed, and with what values."""

from __future__ import annotations

import math

import numpy as np

from nanpost.causes.case import Case
from nanpost.causes.loss_kinds import Kind, kind_of
from nanpost.causes.signs.sign import Seen, Sign
from nanpost.model import Role

# One hard batch can raise one term. Several, each this far above its earlier values, show broken weights.
JUMP_BESIDE_NAN = 5
FEWEST_JUMPS = 2
ROWS_OF_LEARNING = 3  # after the failure; fewer fall by chance
LEARNT = 0.8  # a term that falls steadily below this share of its value is being trained
HIGH_TERM = 3  # terms near 0 vary that much from batch to batch


def alone(*kinds: Kind) -> Sign:
    """Terms of one of these kinds failed, and the other terms are ordinary."""

    def sign(case: Case) -> Seen | None:
        if case.isolated not in kinds:
            return None
        return Seen(case.place and case.place._replace(series=case.bad_terms[0].name))

    return sign


one_kind_failed = alone(*Kind)


def one_of_two_without_history(case: Case) -> bool:
    """One other term, with no history to show that it is ordinary, is weak evidence."""
    return bool(case.isolated) and len(case.terms) - len(case.bad_terms) == 1 and not case.has_history


def everything_failed(case: Case) -> bool:
    return case.everything_failed


def some_loss_is_inf(case: Case) -> bool:
    return case.failure is not None and any(math.isinf(final.value) for final in case.failure.values)


def other_terms_jumped(case: Case) -> Seen | None:
    """In the row of the first NaN, the terms that are still finite are far higher than ever before."""
    step = case.failure.latest if case.failure else None
    if step is None:
        return None
    jumps = []
    for term in case.attempt.with_role(Role.TERM):
        row = term.index_at(step)
        if row > 0 and term.steps[row] == step and HIGH_TERM <= term.values[row] < math.inf:
            before = abs(term.values[:row]).max()
            if 0 < JUMP_BESIDE_NAN * before <= term.values[row]:
                jumps.append(Seen(term.place(row), name=term.name, before=before, value=term.values[row]))
    return jumps[0] if len(jumps) >= FEWEST_JUMPS else None


def other_term_kept_falling(case: Case) -> Seen | None:
    """One term stays NaN to the end, and the model goes on learning another."""
    failure = case.failure
    if failure is None or failure.recovered or failure.latest is None or not case.isolated:
        return None
    if not any(np.isnan(total.values[-1]) for total in case.attempt.with_role(Role.TOTAL)):
        return None  # without a common total, the terms may train separate networks
    for term in case.attempt.with_role(Role.TERM):
        later = term.values[term.index_at(failure.latest) :]
        if len(later) > ROWS_OF_LEARNING and np.isfinite(later).all() and later.min() > 0:
            first, second = later[: len(later) // 2], later[len(later) // 2 :]
            if second.max() < first.mean() and second.mean() < LEARNT * first.mean():
                return Seen(term.place(len(term) - 1), name=term.name, before=later[0], value=later[-1])
    return None


def bad_terms_are_inf(case: Case) -> bool:
    return all(math.isinf(term.value) for term in case.bad_terms)


def bad_terms_are_overlaps(case: Case) -> bool:
    return all("iou" in term.name.lower() for term in case.bad_terms)


def ctc_is_inf(case: Case) -> bool:
    return bool(case.bad_terms) and all(
        "ctc" in t.name.lower() and t.value == math.inf for t in case.bad_terms
    )


def shows_grad_fn(case: Case) -> Seen | None:
    """One that tells the term's kind. A last `Div` or `Mul` may follow any loss."""
    telling = (term for term in case.bad_terms if kind_of(term._replace(name="")) is kind_of(term))
    return next((Seen(case.place, grad_fn=term.grad_fn) for term in telling if term.grad_fn), None)


def only_loss_is_cross_entropy(case: Case) -> bool:
    return len(case.terms) == 1 and kind_of(case.terms[0]) is Kind.CROSS_ENTROPY


def no_foreground(case: Case) -> Seen | None:
    """Losses over the foreground are exactly 0 when a batch has none."""
    zeros = [t.name for t in case.terms if t.value == 0 and kind_of(t) in (Kind.BOX, Kind.REGRESSION)]
    if not zeros or case.isolated in (None, Kind.BOX, Kind.REGRESSION):
        return None
    return Seen(case.place, zeros=zeros)


def bad_label_gives_nan(case: Case) -> bool:
    return case.attempt.framework.bad_label_gives_nan and not case.on_cpu
