"""Evidence that a batch had no valid target for one loss, whose mean is then 0 / 0."""

from __future__ import annotations

from nanpost.causes.loss_kinds import Kind
from nanpost.causes.rules.one_batch import one_batch_rules
from nanpost.causes.rules.rule import Group, Rule, first_of, rules_of, where
from nanpost.causes.scoring import DECISIVE, SLIGHT, SOME, STRONG
from nanpost.causes.signs import course, failed_losses, messages, other_series, setup
from nanpost.causes.signs.failed_losses import alone
from nanpost.causes.signs.sign import any_of, at_the_failure
from nanpost.events import Hint

_ONE_STEP = ", but an empty mean affects one term for one step."
_FROM_1_11 = ", which from PyTorch 1.11 is NaN when every target is ignored."
_NO_GRADIENT = " An empty mean is NaN, but its gradient is 0."
_NOT_CLASSIFYING = [kind for kind in Kind if kind is not Kind.CROSS_ENTROPY]

_AGAINST = (
    Rule(
        "empty-growth",
        weight=-STRONG,
        group=Group.GROWTH,
        needs=[at_the_failure, any_of(course.grew, course.stayed_finite)],
        text="The losses grew first" + _ONE_STEP,
        example="growth",
        decides=True,
    ),
    Rule(
        "empty-everything-failed",
        weight=-STRONG,
        group=Group.WHICH_LOSS,
        needs=[failed_losses.everything_failed],
        text="More than one loss's targets were involved" + _ONE_STEP,
        example="recipe-rate",
        unless=[messages.empty_tensor_at_the_failure],
        decides=True,
    ),
    Rule(
        "empty-gradient-first",
        weight=-STRONG,
        group=Group.GRADIENT,
        needs=[course.gradient_failed_first],
        text="At {step} the loss was still finite but its gradient was not. An empty mean does the reverse.",
        example="gradient-first",
        decides=True,
    ),
    Rule(
        "empty-inf",
        weight=-STRONG,
        group=Group.WHICH_LOSS,
        needs=[failed_losses.some_loss_is_inf],
        text="The value is inf, where an empty mean gives NaN.",
        example="box-inf",
        unless=[failed_losses.no_foreground],
        decides=True,
    ),
)

_FOR = where(
    first_of(
        Rule(
            "empty-cross-entropy-proven",
            weight=DECISIVE + SOME,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.CROSS_ENTROPY), failed_losses.shows_grad_fn],
            text="{isolation}. Its `grad_fn` shows a cross-entropy" + _FROM_1_11,
            example="nll-term",
        ),
        Rule(
            "empty-cross-entropy",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.CROSS_ENTROPY)],
            text="{isolation}. By its name it is a cross-entropy" + _FROM_1_11,
            example="class-term",
            unless=[setup.torch_gives_zero_for_no_targets],
        ),
        Rule(
            "empty-one-term",
            weight=STRONG,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.UNKNOWN, Kind.BUILT_IN, Kind.CROSS_ENTROPY)],
            text="{isolation}, as it would be if it averaged over no targets.",
            example="unknown-term",
        ),
        Rule(
            "empty-only-loss-is-cross-entropy",
            weight=STRONG + SLIGHT,
            group=Group.WHICH_LOSS,
            needs=[failed_losses.only_loss_is_cross_entropy, course.sudden],
            text="The only loss, {bad_terms}, is a cross-entropy by its name, and went from ordinary to NaN "
            "at once.",
            example="only-cross-entropy",
        ),
    ),
    where(
        first_of(
            Rule(
                "empty-loss-recovered",
                weight=STRONG + SLIGHT,
                group=Group.GRADIENT,
                needs=[course.loss_recovered],
                text="The loss is finite again afterwards, so that step did not harm the weights."
                + _NO_GRADIENT,
                example="recovered",
            ),
            Rule(
                "empty-gradient-stayed-finite",
                weight=STRONG + SLIGHT,
                group=Group.GRADIENT,
                needs=[course.gradient_stayed_finite],
                text="The gradient norm stays finite while the loss is NaN, so the weights are not harmed."
                + _NO_GRADIENT,
                example="finite-gradient",
            ),
            Rule(
                "empty-other-term-kept-falling",
                weight=STRONG,
                group=Group.GRADIENT,
                needs=[failed_losses.other_term_kept_falling],
                text="{name:code} went on falling, from {before} to {value}, so its weights are not harmed."
                + _NO_GRADIENT,
                example="other-term-falls",
            ),
        ),
        unless=[alone(Kind.BOX, Kind.REGRESSION), course.step_was_guarded],
    ),
    unless=[failed_losses.some_loss_is_inf],
)

_CIRCUMSTANCES = (
    *one_batch_rules("empty"),
    Rule(
        "empty-small-batch",
        weight=SLIGHT,
        group=Group.SETTING,
        needs=[setup.small_batch],
        text="A batch of {batch} can easily have no valid target.",
        example="class-term",
        unless=[alone(*_NOT_CLASSIFYING)],
    ),
    Rule(
        "empty-old-torch",
        weight=-SOME,
        group=Group.MODEL,
        needs=[setup.torch_gives_zero_for_no_targets],
        text="In PyTorch {version:code} the built-in cross-entropy gives 0 for such a batch.",
        example="class-term-old-torch",
    ),
)

RULES = rules_of(
    "empty-targets",
    _AGAINST,
    _FOR,
    Rule(
        "empty-zero-loss-and-gradient",
        weight=STRONG,
        group=Group.DATASET,
        needs=[course.loss_and_gradient_are_zero],
        text="The gradient norm of that step is exactly 0, so no target had any effect.",
        example="zero-row",
    ),
    Rule(
        "empty-count-is-zero",
        weight=DECISIVE,
        group=Group.OTHER_SERIES,
        needs=[other_series.no_targets_counted],
        text="{name:code} is 0 in the row that fails.",
        example="zero-positives",
    ),
    Rule(
        "empty-tensor-printed",
        weight=STRONG + SLIGHT,
        group=Group.MESSAGE,
        needs=[messages.empty_tensor_at_the_failure],
        text="{detail:code} is an empty tensor there, and the mean of an empty tensor is NaN.",
        example="empty-tensor",
    ),
    Rule(
        "empty-unguarded-code",
        weight=STRONG + SLIGHT,
        group=Group.CODE,
        needs=[messages.remark(Hint.UNGUARDED_MEAN)],
        text="The code of the loss has {detail:code}, and no guard against a count of 0 is shown.",
        example="unguarded-mean",
    ),
    Rule(
        "empty-no-foreground",
        weight=STRONG,
        group=Group.DATASET,
        needs=[failed_losses.no_foreground],
        text="{zeros:names} came to exactly 0, so the batch had no foreground for {bad_terms} to divide by.",
        example="no-foreground",
    ),
    [rule._replace(needs_support=True) for rule in _CIRCUMSTANCES],
)
