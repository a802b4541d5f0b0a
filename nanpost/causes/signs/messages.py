"""Signs in what the log says in words."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from pathlib import PureWindowsPath

import numpy as np

from nanpost.causes.case import Case
from nanpost.causes.operations import is_singular
from nanpost.causes.signs.sign import Seen, Sign, any_of
from nanpost.events import Hint, Remark
from nanpost.model.observations import ReportedTrial, Tried
from nanpost.wording.patterns import lazy_pattern

# A warning counts if at most this many rows with a finite loss follow it. Each is printed only once, and
# a NaN can wait in a buffer of samples for a row or two.
ROWS_AFTER_WARNING = 3
_LOG_OF_ZERO = "divide by zero encountered in log"
_NAN_PRODUCT = "invalid value encountered in multiply"
_RATE = r"(?:self\.)?\b(?:lr|learning_rate)\b"  # alone, `lr` may be a low-resolution image
_IN_UPDATE = lazy_pattern(rf"(?i)optimi[sz]er|{_RATE} ?\*|\* ?{_RATE}|-=? ?\(?{_RATE} ?/")
_IN_LOSS = lazy_pattern(r"(?i)loss(?!less|y)|cost|criteri|entropy")
_CUSTOM_KERNELS = lazy_pattern(
    r"(?i)[/\\](flash_attn\w*|xformers|sageattention|flashinfer|flex_attention|transformer_engine|float8|"
    r"\w{0,30}fp8\w{0,30}|"
    r"deep_gemm|liger_kernel|mamba_ssm|triton)(?:[/\\]|\.py)"
)
_GPU_FAULT = lazy_pattern(
    r"(?i)illegal (?:memory|instruction)|misaligned address|launch failure|CUBLAS_STATUS_|Triton Error"
)
_NO_MEMORY = lazy_pattern(r"(?i)out of memory|ALLOC_FAILED")


def remark(*hints: Hint) -> Sign:
    """The log has one of these remarks. Its detail is `{detail}`."""

    def one(hint: Hint) -> Sign:
        return lambda case: Seen(found.place, detail=found.detail) if (found := case.remark(hint)) else None

    return any_of(*map(one, hints))


def reported_trial(change: Tried, helped: bool) -> Sign:
    """A person says so, and nobody says the opposite."""

    def sign(case: Case) -> Seen | None:
        words = [word for word in case.attempt.observations_of(ReportedTrial) if word.change is change]
        return Seen(words[0].place) if {word.helped for word in words} == {helped} else None

    return sign


def reported_fact(hint: Hint) -> Sign:
    """A person states it in a sentence. Their words are `{detail}`."""

    def sign(case: Case) -> Seen | None:
        stated = (one for one in case.attempt.events_of(Remark) if one.hint is hint and one.reported)
        return next((Seen(one.place, detail=one.detail) for one in stated), None)

    return sign


def names_an_operation(case: Case) -> bool:
    return case.anomaly is not None


def names_operation(is_of_kind: Callable[[str], bool]) -> Sign:
    def sign(case: Case) -> Seen | None:
        event = case.anomaly
        return Seen(event.place, operation=event.operation) if event and is_of_kind(event.operation) else None

    return sign


names_singular_operation = names_operation(is_singular)


def names_calling_line(case: Case) -> Seen | None:
    event = case.anomaly
    return (
        Seen(event.place, caller=f"{event.frame.file}:{event.frame.line}") if event and event.frame else None
    )


def _just_before_failure(case: Case, hint: Hint) -> Remark | None:
    """The first such remark just before the failure. Later ones may only be its effects."""
    loss = case.attempt.main_loss
    failed_at = case.failure.latest if case.failure else None
    for found in case.attempt.events_of(Remark) if case.failure else ():
        if found.hint is not hint:
            continue
        if loss is None or failed_at is None:
            return found
        since = -1 if found.step_before is None else found.step_before
        between = (loss.steps > since) & (loss.steps < failed_at)
        is_after = since >= failed_at or (
            found.step_before is not None and not np.isfinite(loss.values[loss.index_at(since)])
        )
        if not is_after and between.sum() <= ROWS_AFTER_WARNING:
            return found
    return None


def some_samples_failed(case: Case) -> Seen | None:
    found = _just_before_failure(case, Hint.SOME_SAMPLES_FAILED)
    return Seen(found.place, detail=found.detail) if found else None


def empty_tensor_at_the_failure(case: Case) -> Seen | None:
    """One among finite losses is routine, and one long after the failure may be its effect."""
    loss, found = case.attempt.main_loss, case.remark(Hint.EMPTY_TENSOR)
    if found is None or case.failure is None or (loss and loss.files != (found.place.file,)):
        return None
    if loss:
        is_finite, is_above = np.isfinite(loss.values), loss.positions < found.place.position
        if is_finite[~is_above].any() or (~is_finite[is_above]).sum() > ROWS_AFTER_WARNING:
            return None
    return Seen(found.place, detail=found.detail)


def _numpy_warning(case: Case) -> Remark | None:
    return _just_before_failure(case, Hint.NUMPY_WARNING)


def numpy_warning(case: Case) -> Seen | None:
    found = _numpy_warning(case)
    if found is None or found.frame is None:
        return None
    return Seen(found.place, detail=found.detail, caller=f"{found.frame.file}:{found.frame.line}")


def numpy_took_zero_times_log(case: Case) -> Seen | None:
    """Anywhere in the attempt: stderr may be saved out of order, and a NaN doesn't cause these warnings."""
    warnings = [one for one in case.attempt.events_of(Remark) if one.hint is Hint.NUMPY_WARNING]
    for log, product in pairwise(warnings if case.failure else ()):
        is_pair = log.detail.startswith(_LOG_OF_ZERO) and product.detail.startswith(_NAN_PRODUCT)
        if is_pair and log.frame and log.frame == product.frame:
            return Seen(log.place, caller=f"{log.frame.file}:{log.frame.line}")
    return None


def _code_that_warned(case: Case) -> str:
    """The name of its file, and its line."""
    found = _numpy_warning(case)
    frame = found.frame if found else None
    return f"{PureWindowsPath(frame.file).name} {frame.source}" if frame else ""


def numpy_warning_is_in_loss(case: Case) -> bool:
    return bool(_IN_LOSS.search(_code_that_warned(case)))


def numpy_warning_is_in_optimizer(case: Case) -> bool:
    return bool(_IN_UPDATE.search(_code_that_warned(case)))


def numpy_warning_is_overflow(case: Case) -> bool:
    found = _numpy_warning(case)
    return found is not None and found.detail.startswith("overflow")


def fault_in_custom_kernel(case: Case) -> Seen | None:
    error = case.ending.error
    if error is None or not _GPU_FAULT.search(error.message) or _NO_MEMORY.search(error.message):
        return None
    library = next(
        filter(None, (_CUSTOM_KERNELS.search(frame.file) for frame in reversed(error.frames))), None
    )
    return Seen(error.place, library=library[1]) if library else None
