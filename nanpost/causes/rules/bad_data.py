"""Evidence that one sample is broken: an empty box, a NaN pixel, a label out of range."""

from __future__ import annotations

from nanpost.causes.loss_kinds import Kind
from nanpost.causes.rules.one_batch import one_batch_rules
from nanpost.causes.rules.rule import Group, Rule, first_of, rules_of, where
from nanpost.causes.scoring import DECISIVE, SLIGHT, SOME, STRONG
from nanpost.causes.signs import course, failed_losses, messages, other_series, rate, repetition, setup
from nanpost.causes.signs.failed_losses import alone, one_kind_failed
from nanpost.events import Hint

_BOX = "{isolation}. Box targets take the log of width and height, so a box "

RULES = rules_of(
    "bad-data",
    first_of(
        Rule(
            "data-overlap-term",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.BOX), failed_losses.bad_terms_are_overlaps],
            text="{isolation}. An IoU loss divides by the sizes of boxes, so a box of zero size can do that.",
            example="iou-term",
            unless=[other_series.no_targets_counted],
        ),
        Rule(
            "data-box-inf",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.BOX), failed_losses.bad_terms_are_inf],
            text=_BOX + "of zero size gives inf.",
            example="box-inf",
            unless=[other_series.no_targets_counted],
        ),
        Rule(
            "data-box-nan",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.BOX)],
            text=_BOX + "with swapped corners gives NaN.",
            example="box-nan",
            unless=[other_series.no_targets_counted],
        ),
        Rule(
            "data-regression-term",
            weight=STRONG + SOME,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.REGRESSION)],
            text="{isolation}. A regression loss is finite unless its target is not, as when that is the "
            "log of a size of 0 or less.",
            example="regression-term",
            unless=[other_series.no_targets_counted],
        ),
        Rule(
            "data-ctc-inf",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[failed_losses.ctc_is_inf],
            text="{bad_terms} is inf, as a CTC loss is when a target is longer than its input.",
            example="ctc-inf",
            unless=[course.grew],
        ),
        Rule(
            "data-label-out-of-range",
            weight=DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[one_kind_failed, failed_losses.bad_label_gives_nan],
            text="{isolation}. In this framework a class id out of range gives NaN on a GPU, not an error.",
            example="keras-one-term",
        ),
        Rule(
            "data-built-in-term",
            weight=STRONG,
            group=Group.WHICH_LOSS,
            needs=[alone(Kind.BUILT_IN)],
            text="{isolation}. A library's own loss is finite unless one of its targets is not.",
            example="built-in-term",
        ),
        Rule(
            "data-gradient-first",
            weight=-SOME,
            group=Group.GRADIENT,
            needs=[course.gradient_failed_first],
            text="At {step} the loss was still finite but its gradient was not. A NaN in the data affects "
            "both at once.",
            example="gradient-first",
        ),
        Rule(
            "data-sudden-median",
            weight=SLIGHT,
            group=Group.SUDDEN,
            needs=[course.sudden, course.logs_medians],
            text="The logged loss was level just before the failure, though its median could hide a short "
            "rise.",
            example="median-sudden",
        ),
        Rule(
            "data-sudden",
            weight=SOME,
            group=Group.SUDDEN,
            needs=[course.sudden],
            text="The loss went from ordinary to non-finite with no rise, as it does when an input holds a "
            "NaN.",
            example="sudden",
        ),
    ),
    Rule(
        "data-numpy-warning",
        weight=STRONG + SOME,
        group=Group.MESSAGE,
        needs=[messages.numpy_warning],
        text="NumPy warned of a non-finite result just before the failure: {detail:code} at {caller:code}. "
        "NumPy usually prepares the data.",
        example="numpy-warning",
        unless=[
            messages.numpy_warning_is_in_loss,
            messages.numpy_warning_is_in_optimizer,
            messages.numpy_warning_is_overflow,
            messages.numpy_took_zero_times_log,
        ],
    ),
    Rule(
        "data-some-samples",
        weight=STRONG + SOME,
        group=Group.MESSAGE,
        needs=[messages.some_samples_failed],
        text="Only some samples of a batch failed: {detail:code}.",
        example="some-samples",
    ),
    first_of(
        Rule(
            "data-input-series-first",
            weight=DECISIVE,
            group=Group.OTHER_SERIES,
            needs=[other_series.data_failed_first],
            text="{name:code} was {value} at {step}, while the losses were still finite. It comes from the "
            "data, not from the model.",
            example="nan-reward",
        ),
        Rule(
            "data-other-series-first",
            weight=SOME,
            group=Group.OTHER_SERIES,
            needs=[other_series.another_failed_first],
            text="{name:code} was {value} at {step}, while the losses were still finite.",
            example="nan-statistic",
        ),
    ),
    Rule(
        "data-unbounded-loss",
        weight=STRONG,
        group=Group.GROWTH,
        needs=[course.fell_without_bound],
        text="The loss fell far below zero, ever faster. A cross-entropy does that if its targets are "
        "outside 0 to 1, and so does a term with the wrong sign.",
        example="unbounded",
    ),
    Rule(
        "data-invalid-targets",
        weight=STRONG,
        group=Group.MESSAGE,
        needs=[messages.remark(Hint.INVALID_BOXES, Hint.INVALID_LABELS)],
        text="The log itself shows invalid targets: {detail:code}.",
        example="invalid-label",
    ),
    first_of(
        Rule(
            "data-lone-spike",
            weight=STRONG + SLIGHT,
            group=Group.GROWTH,
            needs=[repetition.lone_spike],
            text="{growth} Bad weights don't recover so fast, so it was that batch.",
            example="lone-spike",
        ),
        Rule(
            "data-leap",
            weight=STRONG + SLIGHT,
            group=Group.GROWTH,
            needs=[repetition.leap_without_warning],
            text="At {step} the loss leapt from {before} to {after} with no rise before it, as it does on a "
            "sample with an extreme value.",
            example="leap",
        ),
        Rule(
            "data-growth-at-steady-rate",
            weight=SOME,
            group=Group.GROWTH,
            needs=[rate.steady, course.grew, course.has_history],
            text="The loss rose under a learning rate of {lr} that it had been stable with, so the inputs "
            "may have changed.",
            example="growth-at-steady-rate",
        ),
        Rule(
            "data-growth",
            weight=-SOME,
            group=Group.GROWTH,
            needs=[course.grew],
            text="The losses grew first, but a broken sample does its harm in one step.",
            example="growth",
            unless=[repetition.at_equal_distances, repetition.jump_without_warning],
        ),
    ),
    one_batch_rules("data"),
    where(
        Rule(
            "data-first-pass",
            weight=SLIGHT,
            group=Group.TIMING,
            needs=[repetition.in_first_pass],
            text="It failed in its first pass over the data, which is when a broken sample is met.",
            example="first-epoch",
        ),
        Rule(
            "data-clean-passes",
            weight=-SOME,
            group=Group.TIMING,
            needs=[repetition.after_clean_passes],
            text="It had made {passes} clean passes over the data, so only a random augmentation could break "
            "a sample now.",
            example="late-epoch",
            unless=[repetition.follows_data_order],
        ),
        Rule(
            "data-stock-dataset",
            weight=-SOME,
            group=Group.DATASET,
            needs=[setup.stock_dataset],
            text="The dataset is a standard one.",
            example="stock-recipe",
        ),
        needs=[repetition.passes_are_known],
        unless=[course.grew, course.failed_in_first_steps],
    ),
)
