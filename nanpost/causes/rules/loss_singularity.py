"""Evidence that the loss's own formula fails at some point: log(0), sqrt(0), a division by 0."""

from __future__ import annotations

from nanpost.causes.loss_kinds import Kind
from nanpost.causes.rules.rule import Group, Rule, first_of, rules_of
from nanpost.causes.scoring import DECISIVE, SLIGHT, SOME, STRONG
from nanpost.causes.signs import course, failed_losses, messages, other_series, setup
from nanpost.causes.signs.failed_losses import alone
from nanpost.events import Hint, Site

_ANOMALY = "Anomaly mode names the backward pass of {operation:code}"
_NOT_EVERYWHERE = ", whose derivative is not finite everywhere."

RULES = rules_of(
    "loss-singularity",
    first_of(
        Rule(
            "singular-operation-at-line",
            weight=DECISIVE,
            group=Group.MESSAGE,
            needs=[messages.names_singular_operation, messages.names_calling_line],
            text=_ANOMALY + ", called at {caller:code}" + _NOT_EVERYWHERE,
            example="anomaly-with-frames",
        ),
        Rule(
            "singular-operation",
            weight=DECISIVE,
            group=Group.MESSAGE,
            needs=[messages.names_singular_operation],
            text=_ANOMALY + _NOT_EVERYWHERE,
            example="anomaly",
        ),
    ),
    Rule(
        "singular-saturated",
        weight=STRONG + SOME,
        group=Group.OTHER_SERIES,
        needs=[other_series.probability_saturated],
        text="{name:code} had reached {value} by {step}. A hand-written log(p) or log(1 - p) is infinite "
        "there.",
        example="saturated",
        unless=[course.grew],
    ),
    Rule(
        "singular-spread-shrank",
        weight=STRONG + SOME,
        group=Group.OTHER_SERIES,
        needs=[other_series.spread_shrank],
        text="{name:code} had fallen from {first} to {last}. A density divides by it, and takes its log.",
        example="shrinking-sigma",
    ),
    first_of(
        Rule(
            "singular-zero-times-log",
            weight=STRONG + SOME,
            group=Group.MESSAGE,
            needs=[messages.numpy_took_zero_times_log],
            text="At {caller:code} NumPy took the log of 0, and multiplying the result gave NaN. "
            "A hand-written cross-entropy does that when a probability rounds to 0.",
            example="zero-times-log",
            unless=[course.grew],
        ),
        Rule(
            "singular-numpy-warning",
            weight=STRONG + SOME,
            group=Group.MESSAGE,
            needs=[messages.numpy_warning, messages.numpy_warning_is_in_loss],
            text="NumPy warned of a non-finite result in the loss: {detail:code} at {caller:code}.",
            example="numpy-warning-in-loss",
            unless=[course.grew],
        ),
    ),
    Rule(
        "singular-unguarded-code",
        weight=STRONG + SLIGHT,
        group=Group.CODE,
        needs=[messages.remark(Hint.UNGUARDED_FORMULA)],
        text="The code of the loss calls {detail:code}, and no guard is shown on or just above that line.",
        example="unguarded-log",
        unless=[course.grew],
    ),
    Rule(
        "singular-focal-exponent",
        weight=STRONG,
        group=Group.SETTING,
        needs=[messages.remark(Hint.FRACTIONAL_POWER), course.sudden],
        text="The focal loss has an exponent of {detail}. Below 1, its gradient is infinite where a "
        "probability rounds to 1.",
        example="focal-exponent",
    ),
    Rule(
        "singular-other-series-first",
        weight=SOME,
        group=Group.OTHER_SERIES,
        needs=[other_series.another_failed_first],
        text="{name:code} was {value} at {step}, while the losses were still finite.",
        example="nan-statistic",
        unless=[other_series.data_failed_first],
    ),
    Rule(
        "singular-temperature",
        weight=DECISIVE,
        group=Group.SETTING,
        needs=[setup.finding("temperature")],
        text="{finding}",
        example="temperature",
    ),
    first_of(
        Rule(
            "singular-growth",
            weight=-STRONG,
            group=Group.GROWTH,
            needs=[course.grew],
            text="The losses grew first, but a singularity comes without warning in a healthy model.",
            example="growth",
        ),
        Rule(
            "singular-formula-proven",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.HAND_WRITTEN), failed_losses.shows_grad_fn],
            text="{isolation}. Its `grad_fn`, {grad_fn:code}, shows a hand-written formula.",
            example="neg-term",
        ),
        Rule(
            "singular-formula",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.HAND_WRITTEN)],
            text="{isolation}. By its name it takes a log, a root or a norm.",
            example="kl-term",
        ),
        Rule(
            "singular-unknown-term",
            weight=STRONG + SLIGHT,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.UNKNOWN)],
            text="{isolation}, and its formula may be a hand-written one.",
            example="unknown-term",
        ),
        Rule(
            "singular-built-in-term",
            weight=-SOME,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.BUILT_IN)],
            text="{isolation}, but it is one of the library's own losses.",
            example="built-in-term",
        ),
        Rule(
            "singular-gradient-first",
            weight=DECISIVE,
            group=Group.GRADIENT,
            needs=[course.gradient_failed_first],
            text="At {step} the loss was still finite but its gradient was not, as with the root or the norm "
            "of 0.",
            example="gradient-first",
        ),
        Rule(
            "singular-first-gradient-nan",
            weight=SOME,
            group=Group.GRADIENT,
            needs=[course.first_gradient_is_nan],
            text="The first loss is finite but its gradient is NaN, as with the root or the norm of 0.",
            example="first-gradient-nan",
        ),
        Rule(
            "singular-output-was-finite",
            weight=SOME,
            group=Group.WHICH_LOSS,
            needs=[course.output_was_finite],
            text="The check on the model's output passed, so the NaN arose inside the loss.",
            example="temperature",
        ),
        Rule(
            "singular-gradient-failed",
            weight=SOME,
            group=Group.GRADIENT,
            needs=[course.failed_in(Site.GRADIENT)],
            text="The gradient was non-finite while the loss was not, as with the root of 0.",
            example="gradient-error",
            unless=[messages.names_an_operation],
        ),
        Rule(
            "singular-output-failed",
            weight=-SLIGHT,
            group=Group.WHICH_LOSS,
            needs=[course.failed_in(Site.OUTPUT)],
            text="The model's output was non-finite before any loss was computed.",
            example="recipe-rate",
        ),
        # A recipe's losses are the stock ones.
        Rule(
            "singular-sudden",
            weight=SLIGHT,
            group=Group.SUDDEN,
            needs=[course.sudden],
            text="It failed with no warning, as a formula does that meets a 0 for the first time.",
            example="sudden",
            unless=[setup.follows_recipe],
        ),
    ),
    Rule(
        "singular-confident-model",
        weight=SLIGHT,
        group=Group.TIMING,
        needs=[course.loss_had_fallen_far, course.sudden, course.failed_in(Site.LOSS)],
        text="The loss had fallen from {first} to {last}, and a confident model's probabilities round to 0 "
        "or 1.",
        example="fallen-loss",
    ),
)
