"""The origin in words, shared by every report."""

from __future__ import annotations

import re
from typing import NamedTuple

from nanpost.events import Frame
from nanpost.model.diagnosis import Diagnosis
from nanpost.model.observations import Phase, Sample
from nanpost.model.recording import RecordedOrigin
from nanpost.wording.phrasing import code, count, listing, names, number

MOST_SAMPLES = 4
_CHANGES = {
    "none": "The same again",
    "without-samples": "Without that sample",
    "another-batch": "With another batch",
    "float32": "In float32",
    "plain-attention": "With plain attention",
    "cpu": "On the CPU",
    "eager": "Without `torch.compile`",
}
_VALUES = {"nan": "NaN", "inf": "inf", "-inf": "-inf"}
_DIVISIONS = ("div", "reciprocal")


class Line(NamedTuple):
    label: str
    text: str


def recorded(diagnosis: Diagnosis) -> RecordedOrigin | None:
    return diagnosis.origin if isinstance(diagnosis.origin, RecordedOrigin) else None


def origin_lines(origin: RecordedOrigin) -> list[Line]:
    lines = [
        Line("Origin", f"{_when(origin)}: {_what(origin)}"),
        Line("Samples" if len(origin.samples) > 1 else "Sample", _samples(origin)),
        Line("Replays", " ".join(f"{change}: {result}." for change, result in replays(origin))),
        Line("Growth", _growth(origin)),
    ]
    return [line for line in lines if line.text]


def replays(origin: RecordedOrigin) -> list[tuple[str, str]]:
    changes = dict(_CHANGES)
    if len(origin.samples) != 1:
        changes["without-samples"] = (
            "Without those samples" if origin.samples else "Without the first rows to fail"
        )
    return [
        (changes.get(one.change) or code(one.change), "finite" if one.finite else "fails")
        for one in origin.replays
    ]


def _when(origin: RecordedOrigin) -> str:
    logged = f" (iteration {origin.iteration})" if origin.first_iteration else ""
    return f"step {origin.step}{logged}" + (f" on rank {origin.rank}" if origin.world_size > 1 else "")


def _what(origin: RecordedOrigin) -> str:
    seen, value = origin.seen, _VALUES.get(origin.value, "a non-finite value")
    operation = code(origin.operation) if origin.operation else ""
    if origin.received:
        return "this rank's own values were finite, and no record shows which rank made the bad ones"
    if origin.phase is Phase.INPUT:
        field = f" (entry {code(seen.field)})" if seen.field else ""
        return f"the batch held {value}{field} before the model ran"
    if origin.phase is Phase.UPDATE:
        return f"{operation}{_at(origin.source)} put {value} in {names(seen.weights, 2) or 'the weights'}"
    if seen.only_first_seen:
        return (
            f"the first output with {value} was that of {_module(origin)}, which may only have passed it on"
        )
    if not operation:
        if origin.module_class:
            return f"{_module(origin)} gave {value}{_at(origin.library or origin.source)}{_from(origin)}"
        return {Phase.BACKWARD: "a gradient", Phase.LOSS: "the loss"}.get(
            origin.phase or Phase.FORWARD, "an output"
        ) + " was non-finite"
    subject = f"the gradient of {operation} was" if origin.phase is Phase.BACKWARD else f"{operation} gave"
    return f"{subject} {value}{_inside(origin)}{_from(origin)}"


def _module(origin: RecordedOrigin) -> str:
    return code(origin.module or origin.module_class)


def _at(frame: Frame | None) -> str:
    return f" ({code(f'{frame.file}:{frame.line}')})" if frame else ""


def _inside(origin: RecordedOrigin) -> str:
    source, library = origin.source, origin.library
    if library:
        inside = _module(origin) if origin.module_class else code(library.function)
        place = code(f"{library.file.replace(chr(92), '/').rpartition('/')[2]}:{library.line}")
        called = f", called from {code(f'{source.file}:{source.line}')}" if source else ""
        function = f" in {code(library.function)}" if origin.module_class else ""
        return f" in {inside} ({place}{function}{called})"
    if origin.module_class:
        return f" in {_module(origin)}{_at(source)}"
    is_named = source is not None and not source.function.startswith("<")
    return (f" in {code(source.function)}" if source and is_named else "") + _at(source)


def _from(origin: RecordedOrigin) -> str:
    seen = origin.seen
    if seen.bad_weight or seen.bad_buffer:
        return f", from {code(seen.bad_weight or seen.bad_buffer)}, which was non-finite already"
    if seen.reason == "empty":
        return ", from an average over no elements"
    if seen.reason == "masked":
        return ", from values that were masked with -inf"
    if origin.phase is Phase.BACKWARD:
        return ""  # its operands are those of the gradient's formula
    if origin.operation in _DIVISIONS and seen.operands:
        return f", from a divisor of {number(seen.operands[-1])}"
    if len(seen.operands) == 1 or (seen.operands and origin.operation == "pow"):
        made = f", computed from {names(seen.from_weights)}" if seen.from_weights else ""
        return f", from {_operand(origin)} of {number(seen.operands[0])}{made}"
    return f": the result is too large for {code(seen.dtype)}" if seen.reason == "overflow" else ""


def _operand(origin: RecordedOrigin) -> str:
    """The variable, where the line leaves no doubt."""
    frame, name = origin.library or origin.source, re.escape(origin.operation or "")
    line = frame.source if frame else ""
    match = re.search(rf"\b{name}\((\w+)\)|(?<![\w.])(\w+)\.{name}\(\)", line)
    is_only = len(re.findall(rf"\b{name}\(", line)) == 1
    return f"a {code(match[1] or match[2])}" if match and is_only else "an input"


def _samples(origin: RecordedOrigin) -> str:
    saved = f" The batch is saved in {code(origin.batch_file)}." if origin.batch_file else ""
    if origin.samples:
        more = max(origin.seen.bad_samples, len(origin.samples)) - MOST_SAMPLES
        shown = [_sample(sample) for sample in origin.samples[:MOST_SAMPLES]]
        rows = [sample.row for sample in origin.samples[:MOST_SAMPLES] if sample.row is not None]
        place = f"row{'s' * (len(rows) > 1)} {listing(rows)} of the batch" if rows else ""
        text = ", ".join(filter(None, [*shown, place]))
        return f"{text}{f', and {more} more' if more > 0 else ''}.{saved}"
    if origin.seen.first_to_fail:
        return (
            f"none is at fault: {count(origin.seen.first_to_fail, 'ordinary row')} only failed first.{saved}"
        )
    return saved and f"none is shown to be at fault.{saved}"


def _sample(sample: Sample) -> str:
    if sample.index_in_dataset is None:
        return code(sample.name) if sample.name else ""
    return f"index {sample.index_in_dataset}" + (f" ({code(sample.name)})" if sample.name else "")


def _growth(origin: RecordedOrigin) -> str:
    growth = origin.growth
    if growth is None:
        return ""
    return (
        f"began in {code(growth.module)} at step {growth.step}: its largest output went from "
        f"{number(growth.before)} to {number(growth.after)}."
    )
