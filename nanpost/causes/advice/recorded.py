"""Fixes that name what the recorder found: the sample, the line or the weight."""

from __future__ import annotations

from collections.abc import Iterator

from nanpost.causes.advice.guards import guard_for
from nanpost.causes.advice.hypothesis import Change, Fix
from nanpost.causes.advice.overrides import is_set
from nanpost.causes.case import Case
from nanpost.causes.signs.recorded import Conclusion, conclude, recorded_origin, words_for
from nanpost.model.recording import RecordedOrigin
from nanpost.recorder.probe.journal import IN_STREAM
from nanpost.settings import Key
from nanpost.wording.phrasing import code, listing

_FIXES = {
    Conclusion.BAD_START: [
        "Initialise {tensor}. It comes from `torch.empty`, or from a checkpoint that is broken."
    ],
    Conclusion.HUGE_START: [
        "Initialise {tensor}. It comes from `torch.empty`, or from a checkpoint that is broken."
    ],
    Conclusion.EPS_IS_ZERO: [
        "Keep the weights in float32 and use autocast, or load them as bfloat16.",
        "If they must be {dtype}, raise the optimizer's `eps` to 1e-4.",
    ],
    Conclusion.LOST_MOMENT: ["Keep the weights in float32 and use autocast, or load them as bfloat16."],
    Conclusion.BAD_UPDATE: ["Check the settings of {op}, and any code that changes the weights after it."],
    Conclusion.QUANTIZER: [
        "Keep {scale} above 0, as with `scale.clamp_min(1e-8)` before {line}.",
        "Put the quantizers' scales in a parameter group with `weight_decay=0` and a lower learning rate.",
    ],
    Conclusion.HALF: [
        "Use bfloat16 or float32 instead of {half}.",
        "Or run only {module} in float32, under `torch.autocast(device_type, enabled=False)`.",
    ],
    Conclusion.KERNEL: ["Train {path}, and try another version of PyTorch."],
    Conclusion.NOT_REPEATED: [
        "Record it again on another device. If the result differs, test the first device."
    ],
    Conclusion.EMPTY: [
        "At {line}, divide a sum by `count.clamp_min(1)`, so that a batch without targets gives 0."
    ],
}
# The setting that the first fix changes.
_SETTINGS = {
    Conclusion.HALF: Key.PRECISION,
    Conclusion.EPS_IS_ZERO: Key.WEIGHT_DTYPE,
    Conclusion.LOST_MOMENT: Key.WEIGHT_DTYPE,
}
_OF_DATA = (Conclusion.BAD_INPUT, Conclusion.OUTLIER, Conclusion.BAD_SAMPLE, Conclusion.EMPTY)


def recorded_fixes(case: Case, rules: list[str]) -> list[Fix]:
    """For a cause that these rules speak for. Empty where the advice for logs is as good."""
    origin = recorded_origin(case)
    conclusion = conclude(origin) if origin else None
    if origin is None or conclusion is None or not any(rule.startswith("record-") for rule in rules):
        return []
    fixes: list[Fix] = list(_fixes(origin, conclusion))
    if conclusion in _SETTINGS and origin.seen.half_precision != "bfloat16":
        change = Change(str(fixes[0]).removesuffix("."), _SETTINGS[conclusion], "fp32")
        fixes[0] = fixes[0] if is_set(case, change) else change  # the measurement outranks the config
    return fixes


def _fixes(origin: RecordedOrigin, conclusion: Conclusion) -> Iterator[str]:
    words = words_for(origin)
    if conclusion is Conclusion.HALF and origin.seen.half_precision != "float16":
        yield f"Run {words['module']} in float32."
        return
    yield from (fix.format(**words) for fix in _FIXES.get(conclusion, ()))
    if conclusion in _OF_DATA and origin.samples:
        yield f"Repair or remove {_samples(origin)}, and search the data for others with the same fault."
    if conclusion is Conclusion.BAD_INPUT:
        yield "Look for a division, a log or a missing entry in the code that prepares the data."
    if conclusion in (Conclusion.OUTLIER, Conclusion.BAD_SAMPLE, Conclusion.SINGULAR):
        guard = guard_for(origin.operation, origin.seen)
        if guard and not origin.library:
            yield f"At {words['line']}, {guard}."
        elif conclusion is Conclusion.OUTLIER:
            yield "Normalise or clip the inputs."
    if origin.seen.buffers and conclusion in _OF_DATA:
        spoiled = code(origin.seen.buffers[0])
        yield f"Resume from before that step: {spoiled} stays non-finite, even if the step is skipped."


def _samples(origin: RecordedOrigin) -> str:
    known = [
        code(sample.name) if sample.name and sample.name != IN_STREAM else f"sample {sample.index_in_dataset}"
        for sample in origin.samples
        if sample.name or sample.index_in_dataset is not None
    ]
    return listing(known, 3) or "that sample"
