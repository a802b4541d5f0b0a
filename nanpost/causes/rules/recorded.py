"""Evidence that the recorder measured. It outranks all that is read from logs."""

from __future__ import annotations

from nanpost.causes.rules.rule import Group, Rule
from nanpost.causes.scoring import DECISIVE, STRONG
from nanpost.causes.signs.recorded import Conclusion, at_a_pole, concluded

# More than the logs can add up to for any other cause.
SHOWN = 12.0
# Measured, but with another reading that a record can't exclude. It gives medium confidence.
LIKELY = 3.0

_CONCLUSIONS = {
    Conclusion.BAD_INPUT: ("bad-data", SHOWN, "{samples} was non-finite before the model saw it."),
    Conclusion.OUTLIER: (
        "bad-data",
        SHOWN,
        "{samples} has values {larger} the largest of the others, and the step is finite without {them}.",
    ),
    Conclusion.BAD_SAMPLE: (
        "bad-data",
        SHOWN,
        "{samples} makes the step fail: a replay without {them} is finite.",
    ),
    Conclusion.EMPTY: ("empty-targets", SHOWN, "At {line}, {op} takes an average over no elements."),
    Conclusion.BAD_START: ("bad-init", SHOWN, "{tensor} was non-finite before the first update."),
    Conclusion.HUGE_START: ("bad-init", SHOWN, "{tensor} held {largest} before the first update."),
    Conclusion.FIRST_PASS: (
        "bad-init",
        LIKELY,
        "{op} fails in {module} before the first update, and no sample is at fault.",
    ),
    Conclusion.EPS_IS_ZERO: (
        "optimizer-setup",
        SHOWN,
        "The gradients were finite, but an eps of {eps} is 0 in {dtype}, so the update divides by 0.",
    ),
    Conclusion.LOST_MOMENT: (
        "optimizer-setup",
        SHOWN,
        "Adam keeps its average of squared gradients in float16, where it fell to 0 for some weights. Their "
        "steps can then be far larger than the learning rate.",
    ),
    Conclusion.BAD_UPDATE: (
        "optimizer-setup",
        LIKELY,
        "The loss and the gradients were finite, and the weights were not after {op}.",
    ),
    Conclusion.QUANTIZER: (
        "quantization",
        SHOWN,
        "The quantizer {module} fails in {op}, because of {scale} and not of a sample.",
    ),
    Conclusion.RUNAWAY: ("lr-too-high", SHOWN, "{growth} before the failure, so no sample is at fault."),
    Conclusion.GROWN: (
        "lr-too-high",
        LIKELY,
        "{op} overflowed in {module}, and neither a sample nor half precision was shown to be the reason.",
    ),
    Conclusion.HALF: (
        "mixed-precision",
        SHOWN,
        "The step fails in {half}, and its replay in float32 is finite.",
    ),
    Conclusion.KERNEL: ("environment", SHOWN, "The same step is finite {path}."),
    Conclusion.NOT_REPEATED: (
        "environment",
        LIKELY,
        "A replay with the same weights, data and random numbers is finite. That points to the hardware or a "
        "kernel, unless the model keeps a counter or other state of its own.",
    ),
    Conclusion.SINGULAR: (
        "loss-singularity",
        SHOWN,
        "At {line}, {op} is given a value for which it has no finite result or gradient.",
    ),
}
_OF_SAMPLES = (Conclusion.BAD_INPUT, Conclusion.BAD_SAMPLE, Conclusion.EMPTY)
_CAUSES = dict.fromkeys(cause for cause, _, _ in _CONCLUSIONS.values())


def _example(conclusion: Conclusion) -> str:
    return "record-" + conclusion.value.replace(" ", "-")


def _rule(
    name: str, cause: str, weight: float, text: str, *conclusions: Conclusion, pole: bool = False
) -> Rule:
    needs = [concluded(*conclusions), *[at_a_pole] * pole]
    return Rule(name, weight, Group.RECORD, needs, text, _example(conclusions[0]), decides=True, cause=cause)


RULES = [
    *(
        _rule(_example(found), cause, weight, text, found)
        for found, (cause, weight, text) in _CONCLUSIONS.items()
    ),
    _rule(
        "record-sample-at-pole",
        "loss-singularity",
        STRONG,
        "{op} at {line} is not guarded against such a sample.",
        Conclusion.BAD_SAMPLE,
        pole=True,
    ),
    _rule(
        "record-not-the-rate",
        "lr-too-high",
        -DECISIVE,
        "The fault is in the data, and the weights had not grown.",
        *_OF_SAMPLES,
    ),
    *(
        _rule(
            f"record-not-{cause}",
            cause,
            -STRONG,
            "The record shows another cause.",
            *(found for found, (other, _, _) in reversed(_CONCLUSIONS.items()) if other != cause),
        )
        for cause in _CAUSES
    ),
]
