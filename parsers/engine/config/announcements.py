"""Settings that a script announces in a few words of its own, such as `Training in fp16`."""

from __future__ import annotations

from collections.abc import Iterator

from nanpost.records import Record
from nanpost.settings import Authority

from ..text.clock import message_of
from ..text.messages import Line, Messages
from ..text.patterns import Match, Pattern
from ..text.voices import Voice

MESSAGES = Messages()
MOST_WORDS = 20  # a longer line is a library's advice

_IN_USE = r"(?:using|enabl(?:ed|ing)|activat(?:ed|ing)|switch(?:ed|ing) (?:on|to)|turn(?:ed|ing) on)"
_IS_ON = r"(?:(?: is|:)? (?:on|enabled|active|activated))\b"
_NO_ANNOUNCEMENT = Pattern(
    r"(?i)n't|\?|(?<!cuda|device|rank|gpu)[:=] ?0$|warn|error|backend|default"
    r"|\b(?:no(?! (?:loss|grad\w*) ?scal)|not|never|off"
    r"|or|can|may|should|try|please|only|instead|disabl\w+|support\w*|requir\w+|inference|export\w*|eval\w*"
    r"|valid\w*|sav\w+|compress\w*|cache\w*|teacher|frozen|ema|without|data(?:set)?|embeddings?|vae"
    r"|false|none|if|encoder|upcast\w*)\b"
)
_FLOAT16 = r"(?:torch\.)?(?:fp16|float16)\b"
_IN_FLOAT16 = Pattern(
    rf"(?i)\b(?:(?:{_IN_USE}|(?:train|runn)ing (?:in|with)|(?:cast|convert)\w* (?:\w+ )?(?:\w+ )?to)"
    rf" (?:\w+ )?{_FLOAT16}|{_FLOAT16}(?: \w+){{0,3}}{_IS_ON}"
    rf"|(?:dtypes?|precision|autocast|amp)[ :=(]{{1,3}}{_FLOAT16})"
)
_OF_THE_WEIGHTS = Pattern(
    r"(?i)\b(?:weights|pure|(?:model|param\w*)(?: with)?[ _.]dtype|(?:cast|convert)\w* \w*model)"
)
_MIXED = Pattern(r"(?i)\b(?:amp|autocast|mixed|master|fp32|float32|scal(?:er|e)|lora)")
_BFLOAT16 = Pattern(r"(?i)\b(?:bf16|bfloat16)\b")
_TRAINED_QUANTIZER = r"(?:fake[ _-]?quant\w*|qat|quanti[sz]ation[ -]aware|lsq)\b"
# Without one of those words it may be done once, before training. Then no step or epoch is named.
_QUANTIZER = rf"(?:{_TRAINED_QUANTIZER}|quanti[sz](?:ation|ers?)\b(?=.*\b(?:step|iter\w*|epoch) \d))"


def _announced(line: Line) -> str:
    text = message_of(line.text)
    is_own = line.voice is Voice.OUTPUT and line.position > line.context.traceback_ends.get(line.rank, 0)
    return text if is_own and text.count(" ") < MOST_WORDS and not _NO_ANNOUNCEMENT.search(text) else ""


@MESSAGES.on(("fp16", "float16"), _IN_FLOAT16.source)
def _float16(match: Match, line: Line) -> Iterator[Record]:
    text = _announced(line)
    if not text or _BFLOAT16.search(text):
        return
    holds_weights = _OF_THE_WEIGHTS.search(text) and not _MIXED.search(text)
    yield line.reported("weights' type" if holds_weights else "precision", "fp16", Authority.QUOTED)


@MESSAGES.on(
    ("quant", "qat", "lsq"),
    rf"(?i)\b(?:(?:{_IN_USE}|starting|insert(?:ing|ed)) (?:\S+ ){{0,2}}{_QUANTIZER}"
    rf"|{_QUANTIZER}(?: \S+){{0,2}}{_IS_ON}|quanti[sz]er ?[:=] ?{_TRAINED_QUANTIZER})",
)
def _quantizer(match: Match, line: Line) -> Iterator[Record]:
    if text := _announced(line):
        yield line.reported("quantizer", text, Authority.QUOTED)


@MESSAGES.on("amp", r"(?i)(?:^|, | \| )(?:use[ _])?amp(?: enabled)? ?[:=] ?true(?:$|, | \| )")
def _amp_switch(match: Match, line: Line) -> Iterator[Record]:
    """Beside a device, where no listing of settings would take it."""
    if "device" in line.text.lower() and _announced(line) and not _BFLOAT16.search(line.text):
        yield line.reported("precision", "fp16", Authority.QUOTED)
