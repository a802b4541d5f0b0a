"""Evidence that the steps are too large."""

from __future__ import annotations

from nanpost.causes.rules.rule import Group, Rule, first_of, rules_of, where
from nanpost.causes.scoring import DECISIVE, SLIGHT, SOME, STRONG
from nanpost.causes.signs import course, failed_losses, messages, rate, repetition, setup
from nanpost.causes.signs.failed_losses import one_kind_failed
from nanpost.causes.signs.sign import where_set
from nanpost.events import Site
from nanpost.settings import Key

_AMPLIFYING_FAULT = setup.finding(
    "backbone-not-loaded", "pixel-statistics", "momentum", "weight-decay", "adam-betas"
)
_GROWTH = "{growth} That usually means that the updates overshoot."
_ONE_TERM = "{isolation}. Exploding weights would affect them all."
_AGAINST_RECIPE = "At the onset the rate per sample was {ratio:times} the {recipe} recipe's."
_FOR_LARGE_BATCHES = (
    "The learning rate was {lr} at a batch of {batch}; rates like that are for large batches."
)
_RISING = "It began while the learning rate was rising, at {lr}"

_COURSE = (
    Rule(
        "lr-no-update-yet",
        weight=-DECISIVE,
        group=Group.TIMING,
        needs=[course.failed_before_any_update],
        text="It failed before any update was made.",
        example="first-step",
        decides=True,
    ),
    Rule(
        "lr-still-zero",
        weight=-DECISIVE,
        group=Group.TIMING,
        needs=[rate.still_zero, course.from_the_start],
        text="It failed while the learning rate was still 0.",
        example="nan-gradient-at-rate-zero",
        decides=True,
    ),
    Rule(
        "lr-negligible",
        weight=-STRONG,
        group=Group.RATE_SIZE,
        needs=[rate.negligible_so_far, course.grew],
        text="The loss rose in the first updates, at a learning rate of only {lr}.",
        example="jump-at-tiny-rate",
        decides=True,
    ),
    *first_of(
        Rule(
            "lr-slight-growth",
            weight=SOME,
            group=Group.GROWTH,
            needs=[course.grew_slightly],
            text=_GROWTH,
            example="slight-growth",
        ),
        Rule(
            "lr-leap",
            weight=SOME,
            group=Group.GROWTH,
            needs=[repetition.leap_without_warning],
            text="The loss became huge at {step}. One large update can do that, but a rate that is too high "
            "usually shows some steps earlier.",
            example="leap",
            unless=[repetition.at_equal_distances, repetition.lone_spike],
        ),
        Rule(
            "lr-even-growth",
            weight=STRONG + SOME,
            group=Group.GROWTH,
            needs=[course.grew_by_one_factor],
            text="The loss grew to about {factor:times} its value in each of the first rows. It does so "
            "when each update overshoots the minimum by the same share.",
            example="even-growth",
        ),
        Rule(
            "lr-growth",
            weight=STRONG,
            group=Group.GROWTH,
            needs=[course.grew],
            text=_GROWTH,
            example="growth",
            unless=[repetition.at_equal_distances, repetition.lone_spike],
        ),
        Rule(
            "lr-other-terms-jumped",
            weight=STRONG,
            group=Group.GROWTH,
            needs=[course.failed_after_first_update, failed_losses.other_terms_jumped],
            text="After the first update, several finite terms jumped too, such as {name:code} from {before} "
            "to {value}. That usually means that the update overshot.",
            example="other-terms-jumped",
            unless=[course.grew],
        ),
    ),
    *first_of(
        Rule(
            "lr-one-of-two-terms",
            weight=-STRONG,
            group=Group.WHICH_LOSS,
            needs=[failed_losses.one_of_two_without_history],
            text=_ONE_TERM,
            example="one-of-two-terms",
        ),
        Rule(
            "lr-one-term",
            weight=-DECISIVE,
            group=Group.WHICH_LOSS,
            needs=[one_kind_failed],
            text=_ONE_TERM,
            example="box-inf",
        ),
        Rule(
            "lr-loss-recovered",
            weight=-STRONG,
            group=Group.GRADIENT,
            needs=[course.loss_recovered],
            text="The loss is finite again afterwards, so that step did not harm the weights.",
            example="recovered",
        ),
        Rule(
            "lr-gradient-stayed-finite",
            weight=-STRONG,
            group=Group.GRADIENT,
            needs=[course.gradient_stayed_finite],
            text="The gradient norm stays finite while the loss is NaN, so the weights are not harmed.",
            example="finite-gradient",
        ),
        Rule(
            "lr-first-gradient-nan",
            weight=-SOME,
            group=Group.GRADIENT,
            needs=[course.first_gradient_is_nan],
            text="The gradient is NaN in the first row already, where the loss is still finite.",
            example="first-gradient-nan",
        ),
        Rule(
            "lr-only-gradient-failed",
            weight=-SOME,
            group=Group.GRADIENT,
            needs=[course.failed_in(Site.GRADIENT), course.loss_stayed_finite],
            text="The gradient failed while the loss was finite and had not grown.",
            example="gradient-error",
            unless=[course.grew],
        ),
    ),
)

_UNSEEN_GROWTH = where(
    Rule(
        "lr-numpy-overflow",
        weight=SOME,
        group=Group.GROWTH,
        needs=[messages.numpy_warning, messages.numpy_warning_is_overflow],
        text="NumPy warned of an overflow just before the failure: {detail:code} at {caller:code}.",
        example="numpy-overflow",
    ),
    Rule(
        "lr-earlier-spike",
        weight=SOME,
        group=Group.GROWTH,
        needs=[course.spiked_earlier],
        text="The loss had already spiked to {factor:times} its level at {step}.",
        example="earlier-spike",
    ),
    Rule(
        "lr-only-row-exploded",
        weight=STRONG,
        group=Group.GROWTH,
        needs=[course.only_row_exploded],
        text="The loss was already {loss} in the only finite row, so it had exploded.",
        example="only-row-exploded",
        unless=[course.huge_first_loss],
    ),
    first_of(
        Rule(
            "lr-overflowed",
            weight=SOME,
            group=Group.GROWTH,
            needs=[failed_losses.some_loss_is_inf],
            text="A loss overflowed to inf, where a NaN in the data would only spread NaN.",
            example="sudden-inf",
        ),
        where(
            Rule(
                "lr-hidden-by-median",
                weight=SLIGHT,
                group=Group.GROWTH,
                needs=[course.logs_medians],
                text="It failed with no logged rise, as it does when the weights explode between two log "
                "lines.",
                example="median-sudden",
            ),
            needs=[course.logs_medians],
            unless=[setup.set_to(Key.PRECISION, "fp16")],  # there an overflow explains it just as well
        ),
    ),
    unless=[
        one_kind_failed,
        course.loss_recovered,
        course.gradient_stayed_finite,
        course.grew,
        course.from_the_start,
    ],
)

_OTHER_FAULT = first_of(
    Rule(
        "lr-other-fault",
        weight=-SOME,
        group=Group.SETTING,
        needs=[_AMPLIFYING_FAULT],
        text="Another fault in this run would make an ordinary rate explode.",
        example="momentum",
    ),
    Rule(
        "lr-huge-first-loss",
        weight=-SOME - SLIGHT,
        group=Group.FIRST_LOSS,
        needs=[course.huge_first_loss],
        text="The loss was huge before the updates could have made it so.",
        example="huge-first-loss",
        unless=[course.grew_by_one_factor],
    ),
)

_CONFIGURED = [setup.finding("lr-per-sample")]
_SIZE = (
    Rule(
        "lr-some-samples",
        weight=-STRONG,
        group=Group.MESSAGE,
        needs=[messages.some_samples_failed],
        text="Only some samples of a batch failed. Exploding weights would affect them all.",
        example="some-samples",
        unless=[course.grew],
    ),
    Rule(
        "lr-wrong-key",
        weight=SOME,
        group=Group.SETTING,
        needs=[setup.finding("shadow-lr")],
        text="{finding}",
        example="wrong-key",
    ),
    Rule(
        "lr-rising-steps",
        weight=SOME,
        group=Group.SETTING,
        needs=[setup.finding("rising-steps")],
        text="{finding}",
        example="rising-steps",
    ),
    *first_of(
        where(
            Rule(
                "lr-batch-mismatch",
                weight=STRONG,
                group=Group.RATE_SIZE,
                needs=[*_CONFIGURED, rate.over_recipe(rate.FAR_OVER_RECIPE)],
                text="{finding}",
                example="8-times-recipe",
                unless=[rate.uses_lars],
            ),
            Rule(
                "lr-batch-mismatch-moderate",
                weight=SOME,
                group=Group.RATE_SIZE,
                needs=[*_CONFIGURED, rate.over_recipe(rate.OVER_RECIPE)],
                text="{finding}",
                example="4-times-recipe",
                unless=[rate.uses_lars],
            ),
            unless=[rate.past_its_peak],
        ),
        Rule(
            "lr-over-recipe-by-epoch-length",
            weight=STRONG,
            group=Group.RATE_SIZE,
            needs=[
                rate.compared_with_recipe,
                rate.batch_is_from_epoch_length,
                rate.over_recipe(rate.OVER_RECIPE),
            ],
            text="An epoch has {length} steps, as COCO has at a batch of {batch}. If so, the rate per sample "
            "was {ratio:times} the {recipe} recipe's.",
            example="coco-on-one-gpu",
        ),
        Rule(
            "lr-far-over-recipe",
            weight=STRONG,
            group=Group.RATE_SIZE,
            needs=[rate.compared_with_recipe, rate.over_recipe(rate.FAR_OVER_RECIPE)],
            text=_AGAINST_RECIPE,
            example="logged-8-times-recipe",
            unless=[rate.uses_lars],
        ),
        Rule(
            "lr-over-recipe",
            weight=SOME,
            group=Group.RATE_SIZE,
            needs=[rate.compared_with_recipe, rate.over_recipe(rate.OVER_RECIPE)],
            text=_AGAINST_RECIPE,
            example="logged-4-times-recipe",
            unless=[rate.uses_lars],
        ),
        Rule(
            "lr-far-under-recipe",
            weight=-STRONG,
            group=Group.RATE_SIZE,
            needs=[rate.compared_with_recipe, rate.far_under_recipe],
            text=_AGAINST_RECIPE,
            example="far-under-recipe",
        ),
        Rule(
            "lr-as-recipe",
            weight=-SOME,
            group=Group.RATE_SIZE,
            needs=[rate.compared_with_recipe],
            text=_AGAINST_RECIPE,
            example="recipe-rate",
            unless=[course.grew, rate.over_recipe(rate.NEAR_RECIPE)],
        ),
        where(
            Rule(
                "lr-high-for-adam",
                weight=STRONG,
                group=Group.RATE_SIZE,
                needs=[rate.high_for_adam],
                text="The learning rate was {lr}; Adam is seldom stable above 0.003.",
                example="adam-high-rate",
            ),
            Rule(
                "lr-extreme",
                weight=STRONG,
                group=Group.RATE_SIZE,
                needs=[rate.extreme],
                text="The learning rate was {lr}. Only LARS, Adadelta and very large batches use so much.",
                example="rate-of-one",
            ),
            Rule(
                "lr-high-per-sample",
                weight=STRONG,
                group=Group.RATE_SIZE,
                needs=[rate.high_for_small_batches, setup.batch_size, rate.high_per_sample],
                text=_FOR_LARGE_BATCHES,
                example="high-rate-batch-4",
            ),
            Rule(
                "lr-high-for-batch",
                weight=SOME,
                group=Group.RATE_SIZE,
                needs=[rate.high_for_small_batches, setup.batch_size],
                text=_FOR_LARGE_BATCHES,
                example="high-rate-batch-64",
            ),
            Rule(
                "lr-high",
                weight=SOME,
                group=Group.RATE_SIZE,
                needs=[rate.high_for_small_batches],
                text="The learning rate was {lr}; rates like that are for large batches.",
                example="high-rate",
            ),
            Rule(
                "lr-low",
                weight=-SOME,
                group=Group.RATE_SIZE,
                needs=[rate.low],
                text="The learning rate was only {lr}.",
                example="low-rate",
            ),
            unless=[rate.compared_with_recipe],
        ),
    ),
)

_CHANGE = (
    Rule(
        "lr-jump-on-resume",
        weight=STRONG,
        group=Group.RATE_CHANGE,
        needs=[setup.finding("resume-jump")],
        text="{finding}",
        example="resume-jump",
    ),
    Rule(
        "lr-no-warmup",
        weight=SOME,
        group=Group.RATE_CHANGE,
        needs=[setup.finding("no-warmup"), rate.early_for_full_rate],
        text="{finding}",
        example="no-warmup",
    ),
    *first_of(
        Rule(
            "lr-jumped",
            weight=STRONG,
            group=Group.RATE_CHANGE,
            needs=[rate.jumped],
            text="It began just after the learning rate jumped from {before} to {lr}.",
            example="rate-jump",
        ),
        Rule(
            "lr-rising-to-peak",
            weight=SOME,
            group=Group.RATE_CHANGE,
            needs=[rate.rising, rate.below_planned_peak],
            text=_RISING + " on its way to {peak}.",
            example="in-warmup",
            unless=[course.huge_first_loss],
        ),
        Rule(
            "lr-rising",
            weight=SOME,
            group=Group.RATE_CHANGE,
            needs=[rate.rising],
            text=_RISING + ".",
            example="rate-rising",
            unless=[course.huge_first_loss],
        ),
        Rule(
            "lr-just-peaked",
            weight=SLIGHT,
            group=Group.RATE_CHANGE,
            needs=[rate.just_peaked],
            text="It began just as the learning rate reached its peak of {lr}.",
            example="rate-peaked",
        ),
        Rule(
            "lr-survived-higher",
            weight=-SOME,
            group=Group.RATE_CHANGE,
            needs=[rate.survived_higher],
            text="The run had survived a learning rate of {peak}, and failed at {lr}.",
            example="rate-decayed",
        ),
        Rule(
            "lr-long-at-this-rate",
            weight=-SLIGHT,
            group=Group.RATE_CHANGE,
            needs=[rate.long_at_this_rate],
            text="It had trained at this rate or above for {steps} iterations.",
            example="long-run",
        ),
        Rule(
            "lr-within-warmup",
            weight=SOME,
            group=Group.RATE_CHANGE,
            needs=[rate.within_unlogged_warmup],
            text="It failed within the {warmup} iterations of warm-up, while the rate was still rising.",
            example="unlogged-warmup",
        ),
    ),
)

_OTHER_ATTEMPTS = (
    Rule(
        "lr-lower-rate-cured",
        weight=STRONG,
        group=Group.OTHER_ATTEMPTS,
        needs=[where_set(Key.LR), repetition.cured_by(Key.LR)],
        text="An attempt with a lower learning rate got well past this point.",
        example="cured-by-rate",
    ),
    Rule(
        "lr-earlier-at-higher-rate",
        weight=STRONG,
        group=Group.OTHER_ATTEMPTS,
        needs=[repetition.earlier_at_higher_rate],
        text="Across attempts, the higher the learning rate, the earlier the failure.",
        example="earlier-at-higher-rate",
    ),
    *first_of(
        Rule(
            "lr-same-step-at-other-rate",
            weight=-DECISIVE,
            group=Group.OTHER_ATTEMPTS,
            needs=[repetition.same_step_at_other_rate],
            text="It failed at the same step under a different learning rate.",
            example="same-step-other-rate",
        ),
        Rule(
            "lr-follows-data-order",
            weight=-STRONG,
            group=Group.OTHER_ATTEMPTS,
            needs=[repetition.follows_data_order],
            text="The failures follow the order of the data, not the state of the weights.",
            example="same-offset",
        ),
    ),
)

RULES = rules_of("lr-too-high", _COURSE, _UNSEEN_GROWTH, _OTHER_FAULT, _SIZE, _CHANGE, _OTHER_ATTEMPTS)
