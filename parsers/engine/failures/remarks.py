"""Warnings and notes that are no failure, but say something about the cause of one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nanpost.events import Frame, Hint, Remark
from nanpost.records import Record
from nanpost.wording.patterns import lazy_pattern
from nanpost.wording.phrasing import code, count

from ..text.messages import Line, Messages, quote
from ..text.patterns import COUNT, Match
from .clues import focal_exponent
from .quoted_source import is_source

MESSAGES = Messages()
# Many keys are missing and nearly as many are left over: their names differ, as by a `module.` prefix.
MORE_THAN_A_HEAD, NEARLY_AS_MANY = 30, 0.2
_OF_WEIGHTS = lazy_pattern(r"(?i)keys|weights|checkpoint|ckpt|state.dict|\.pth?\b|pretrain")
# A numbered block of the model's body. Heads, adapters and buffers are often new, and that does no harm.
_BODY_KEY = lazy_pattern(
    r"[\w.]{0,100}\b(?:layers?|h|blocks?|layer\d|stages?)\.[\d{][\w.{}, ]{0,100}?\.(?:weight|bias)\b"
)
# In a language model, `model.decoder.layers` and `decoder.block` are the body.
_NEW_BY_DESIGN = lazy_pattern(
    r"(?i)head|classifier|lora|adapter|cross_?att|(?<!^model\.)decoder\.(?!block\.)|projector|quant|conv_offset|"
    r"^(?:fc|proj\w*)\."
)
# These warn of metrics with nothing to measure, or of values on their way to a plot.
_NOT_TRAINING = lazy_pattern(
    r"(?i)sklearn|scipy|matplotlib|pandas|pycocotools|numpy/|metric(?!.?learn)|(?<![a-z])eval|plot|visual"
)
# An empty tensor of such a name is the result of a search, or what a broken model predicts.
_FOUND_NOTHING = lazy_pattern(r"(?i)nan|inf|bad|invalid|pred|det|score|keep|out|result")
_METRIC_SOURCE = lazy_pattern(
    r"(?i)(?<![a-z])(?:m?iou|dice|acc|accuracy|precision|recall|f1|psnr|tp)(?![a-z])"
)


@MESSAGES.on(
    "RuntimeWarning",
    r"(?P<file>\S{1,500}):(?P<line>\d{1,9}): RuntimeWarning: "
    r"(?P<what>(?:invalid value|divide by zero|overflow) encountered in [\w ]{1,40})",
)
def _numpy_warning(match: Match, line: Line) -> Iterator[Record]:
    source = next((below.text for below in line.following(1) if below.raw.startswith(" ")), "")
    parts = re.split(r"[/\\]", match["file"])[-3:]
    is_metric = _METRIC_SOURCE.search(source) and "loss" not in f"{parts[-1]} {source}".lower()
    if not is_metric and not _NOT_TRAINING.search("/".join(parts)):
        frame = Frame(match["file"], int(match["line"]), "", quote(source))
        yield Remark(*line.stamp, hint=Hint.NUMPY_WARNING, detail=match["what"], frame=frame)


@MESSAGES.on(
    ("newly initialized", "missing_keys", "missing keys", "missing key(s)"),
    r"(?i)(?:newly initialized|missing[_ ]key\(?s\)?)[^:=\[]{0,60}[:=] ?(?P<keys>.+)",
)
def _missing_keys(match: Match, line: Line) -> Iterator[Record]:
    yield from _not_loaded(re.split(r"(?i)unexpected", match["keys"])[0], line)


@MESSAGES.on("MISSING", r"^(?P<key>\w[\w.{}, ]{1,300}) \| MISSING\b")
def _missing_in_table(match: Match, line: Line) -> Iterator[Record]:
    yield from _not_loaded(match["key"], line)


@MESSAGES.on(
    "unexpected",
    rf"(?i)\bmissing(?:[_ ]keys)?[:=] ?(?P<missing>{COUNT})\W{{1,3}}"
    rf"unexpected(?:[_ ]keys)?[:=] ?(?P<extra>{COUNT})"
    rf"|\b(?P<missing>{COUNT}) missing(?: keys)?(?:,| and) (?P<extra>{COUNT}) unexpected",
)
def _counts_of_keys(match: Match, line: Line) -> Iterator[Record]:
    missing, extra = int(match["missing"]), int(match["extra"])
    is_mismatch = min(missing, extra) >= MORE_THAN_A_HEAD and abs(missing - extra) <= NEARLY_AS_MANY * missing
    if is_mismatch and _OF_WEIGHTS.search(line.text):
        yield Remark(*line.stamp, hint=Hint.BACKBONE_NOT_LOADED, detail=count(missing, "weight"))


def _not_loaded(text: str, line: Line) -> Iterator[Record]:
    body = [key for key in _BODY_KEY.findall(text) if not _NEW_BY_DESIGN.search(key)]
    if body and not is_source(line):
        more = f" and {count(len(body) - 1, 'other weight')}" if len(body) > 1 else ""
        yield Remark(*line.stamp, hint=Hint.BACKBONE_NOT_LOADED, detail=f"{code(body[0])}{more}")


@MESSAGES.on(
    ("samples", "examples", "utterances", "1 sample ", "1 example ", "1 utterance "),
    rf"(?i)\b(?P<bad>{COUNT})(?:(?:/| of | out of )(?P<all>{COUNT}))? (?:sample|example|utterance)s? "
    r"(?:(?P<made>got|gave|produced)|have|has|had|with|contain(?:s|ed)?) (?:an? )?(?:nan|inf|non-?finite)\b"
    r"(?P<result> grad\w{0,6}| loss)?",
)
def _some_samples(match: Match, line: Line) -> Iterator[Record]:
    is_of_training = match["made"] or match["result"]  # not a count of rows that a loader leaves out
    if is_of_training and match["bad"] not in ("0", match["all"]) and not is_source(line):
        yield Remark(*line.stamp, hint=Hint.SOME_SAMPLES_FAILED, detail=match[0])


@MESSAGES.on(("focalloss(", "focal_loss("), r"(?i)focal_?loss\(")
def _focal_loss(match: Match, line: Line) -> Iterator[Record]:
    yield from focal_exponent(line.text, line)


@MESSAGES.on(
    ("resum", "Restoring states"),
    r"(?i)(?:^|[\]:>-] )(?:(?:auto[- ]?)?resum(?:ing|ed)(?: training)?|Restoring states)"
    r" from (?!scratch|none)\S",
)
def _resumed(match: Match, line: Line) -> Iterator[Record]:
    yield Remark(*line.stamp, hint=Hint.RESUMED, detail=quote(line.text))


@MESSAGES.on("tensor([]", r"(?<![\w.])(?P<name>[A-Za-z_]\w{0,40})'?(?::? | ?= ?)tensor\(\[\][,)]")
def _empty_tensor(match: Match, line: Line) -> Iterator[Record]:
    if not is_source(line) and not _FOUND_NOTHING.search(match["name"]):
        yield Remark(*line.stamp, hint=Hint.EMPTY_TENSOR, detail=match["name"])
