"""What a record shows: each origin comes to one conclusion at most, or to none."""

from __future__ import annotations

import math
import re
from enum import Enum

from nanpost.causes.case import Case
from nanpost.causes.signs.sign import Seen, Sign
from nanpost.detectors.origin import first_origin
from nanpost.model.observations import Grade, Phase
from nanpost.model.recording import RecordedOrigin
from nanpost.wording.patterns import lazy_pattern
from nanpost.wording.phrasing import code, count, number, times

HUGE_WEIGHT = 1e4  # no initialisation gives this; memory that was never written does
_QUANTIZER = lazy_pattern(r"quant|observer|lsq|pact", re.IGNORECASE)
_PRODUCTS = ("linear", "matmul", "conv")
_EXPONENTIALS = ("exp", "exp2", "expm1", "sinh", "cosh", "pow", "div", "reciprocal")


class Conclusion(Enum):
    BAD_INPUT = "bad input"
    OUTLIER = "outlier"
    BAD_SAMPLE = "bad sample"
    EMPTY = "empty"
    BAD_START = "bad start"
    HUGE_START = "huge start"
    FIRST_PASS = "first pass"
    EPS_IS_ZERO = "eps is zero"
    LOST_MOMENT = "lost moment"
    BAD_UPDATE = "bad update"
    QUANTIZER = "quantizer"
    RUNAWAY = "runaway"
    GROWN = "grown"
    HALF = "half"
    KERNEL = "kernel"
    NOT_REPEATED = "not repeated"
    SINGULAR = "singular"


def recorded_origin(case: Case) -> RecordedOrigin | None:
    origin = first_origin(case.attempt)
    if not isinstance(origin, RecordedOrigin) or case.failure is None:
        return None
    return origin if case.failure.place == origin.place else None


def conclude(origin: RecordedOrigin) -> Conclusion | None:
    seen = origin.seen
    if origin.received:
        return None
    if origin.phase is Phase.INPUT:
        return Conclusion.BAD_INPUT
    if origin.phase is Phase.UPDATE:
        if seen.eps_is_zero:
            return Conclusion.EPS_IS_ZERO
        return Conclusion.RUNAWAY if seen.is_runaway else Conclusion.BAD_UPDATE
    if seen.bad_weight or seen.bad_buffer:
        return Conclusion.BAD_START if origin.step == 0 else None
    if seen.reason == "empty" and not (origin.samples and origin.phase is Phase.FORWARD):
        return Conclusion.EMPTY
    if origin.samples:
        return Conclusion.OUTLIER if seen.times_larger else Conclusion.BAD_SAMPLE
    return _without_a_sample(origin)


def _without_a_sample(origin: RecordedOrigin) -> Conclusion | None:
    seen = origin.seen
    names = " ".join([origin.module or "", origin.module_class, origin.operation or "", *seen.from_weights])
    if origin.finite_with("none"):
        return Conclusion.NOT_REPEATED
    is_by_scale = bool(seen.from_weights) or not (seen.is_runaway or origin.operation in _PRODUCTS)
    if is_by_scale and (seen.module_rounds or _QUANTIZER.search(names)):
        return Conclusion.QUANTIZER
    if seen.lost_second_moment and (seen.is_runaway or seen.reason == "overflow"):
        return Conclusion.LOST_MOMENT
    if seen.is_runaway:
        return Conclusion.RUNAWAY
    if origin.step == 0 and seen.largest_weight > HUGE_WEIGHT:
        return Conclusion.HUGE_START
    if seen.half_precision and origin.finite_with("float32"):
        return Conclusion.HALF
    # Any kernel's rounding can move a finite value onto a pole, or off it.
    is_at_pole = seen.reason == "singular" and seen.operands and all(map(math.isfinite, seen.operands))
    if _working_path(origin) and not is_at_pole:
        return Conclusion.KERNEL
    if origin.step == 0 and (seen.from_weights or seen.reason == "overflow"):
        return Conclusion.FIRST_PASS
    if seen.reason in ("singular", "masked") or (seen.reason and origin.operation in _EXPONENTIALS):
        return Conclusion.SINGULAR
    return Conclusion.GROWN if seen.reason == "overflow" and origin.step else None


def _working_path(origin: RecordedOrigin) -> str:
    paths = {
        "plain-attention": "with plain attention",
        "cpu": "on the CPU",
        "eager": "without `torch.compile`",
    }
    return next((words for change, words in paths.items() if origin.finite_with(change)), "")


def concluded(*conclusions: Conclusion) -> Sign:
    def sign(case: Case) -> Seen | None:
        origin = recorded_origin(case)
        if origin is None or conclude(origin) not in conclusions:
            return None
        return Seen(origin.place, Grade.MEASURED, **words_for(origin))

    return sign


def at_a_pole(case: Case) -> bool:
    origin = recorded_origin(case)
    return origin is not None and origin.seen.reason in ("singular", "masked")


def words_for(origin: RecordedOrigin) -> dict[str, str]:
    """Phrases for rules and advice. Text from the record is marked as code in them."""
    seen = origin.seen
    amount = seen.bad_samples or len(origin.samples)
    grown = max(
        (name for name in ("loss", "outputs", "weights") if name in seen.growth),
        key=seen.growth.__getitem__,
        default="",
    )
    steps = count(int(min(seen.growth.get("steps", 0), origin.step or 0)), "step")
    factor = times(seen.growth[grown]) if math.isfinite(seen.growth.get(grown, math.inf)) else "without bound"
    return {
        "op": code(origin.operation) if origin.operation else "an operation",
        "line": code(f"{origin.source.file}:{origin.source.line}") if origin.source else "the origin",
        "module": code(origin.module or origin.module_class) if origin.module_class else "the loss",
        "samples": "One sample" if amount == 1 else count(amount, "sample") if amount else "The batch",
        "them": "them" if amount > 1 else "it",
        "larger": times(seen.times_larger),
        "tensor": code(seen.bad_weight or seen.bad_buffer or seen.largest_weight_name or "a weight"),
        "largest": number(seen.largest_weight),
        "dtype": code(seen.dtype or seen.half_precision),
        "half": code(seen.half_precision),
        "eps": number(seen.eps),
        "growth": f"The {grown} grew {factor} within {steps}" if grown else "The model grew",
        "scale": code(seen.from_weights[0]) if seen.from_weights else "its scale",
        "path": _working_path(origin),
    }
