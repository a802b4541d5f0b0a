"""Finds the counters and the named numbers in a line of any form."""

from __future__ import annotations

from nanpost.model import Role, languages
from nanpost.model.roles import guess_role, sounds_like_term
from nanpost.wording.patterns import lazy_pattern

from ..failures.tracebacks import RAISED
from ..hidden_counters import BAR, BAR_OF_STEPS, FROM_ZERO, SECOND_COUNT, UNNAMED
from ..row_formats import COUNT as EITHER
from ..row_formats import (
    EPOCH,
    MEAN,
    TERM,
    Field,
)
from .clock import message_of
from .fields import VALUE, counters, pairs
from .grouped_values import with_groups
from .patterns import COUNT, NUMBER, Match, Pattern

_WHOLE = r"\d{1,15}+(?:,\d{3}(?!\d))*+(?![.:]\d|e[-+]\d|%|(?!loss)[a-z])"
_BETWEEN = r"(?:[ _](?:number|num|no\.?|idx|index|id|is))?(?:', |['\"\]])?[\s:=#\[(]{0,12}+(?:', )?['\"]?+"
_WORD_START = r"(?:(?<![\w/.-])|(?<=---))"  # a rule of dashes may touch the word
_EPOCH_WORD = rf"(?:{_WORD_START}(?:epoch|ep|{languages.EPOCH})|{languages.JOINED_EPOCH})"
_OUT_OF = rf"(?:\s*+(?:/|of)\s*+(?P<length>{_WHOLE}))?"
_FRACTION = rf"\[\s*+(?P<count>{COUNT})\s*+/\s*+(?P<length>{COUNT})"
_IN_PERCENT = r"\s++\(\s*+(?P<percent>\d{1,3})%\)"
_EPOCH = Pattern(
    rf"(?i){_EPOCH_WORD}{_BETWEEN}(?P<epoch>{_WHOLE})(?:\s*+(?:/|of)\s*+{COUNT})?"
    rf"(?:\s*+[\u2501\u2578\u257a]{{3,200}}+\s++(?P<count>{COUNT})/(?P<length>{COUNT})"
    rf"|\]?\s*+(?:{_FRACTION}(?:{_IN_PERCENT})?|\[\s*+(?P<count>{COUNT})\]))?"
    rf"|\[\s*+(?P<epoch>{COUNT})(?:/{COUNT})?\]\s*+{_FRACTION}\]"  # [3/300][370/1251]
    rf"|\[(?P<epoch>{COUNT})/{COUNT}(?::|, ?| \| )(?P<count>{COUNT})/(?P<length>{COUNT})\]"
    r"|\[(?P<epoch>\d{1,9}),\d{1,9}\]\[(?P<count>\d{1,12}),(?P<length>\d{1,12})\]"
    rf"|\bTrain:\s++(?P<epoch>{COUNT})(?:/{COUNT} \([ \d]{{1,3}}%\))?\s++{_FRACTION}"
    rf"|(?<![\w./-])(?P<epoch>{COUNT})-epoch \((?P<count>{COUNT})/(?P<length>{COUNT})\)"
    rf"|(?<![\w.:/-])(?P<epoch>{COUNT}) ?epoch[,:]\s*+(?:train:\d{{1,15}}-)?"
    rf"(?P<count>{COUNT}) ?(?:iter|batch|step)"
    rf"|\G(?P<epoch>{COUNT})(?:st|nd|rd|th)? ?epoch\b(?![\s:=#\[(]*+\d)"
    rf"|\G\s*+\[(?P<epoch>{COUNT}),\s*+(?P<count>{COUNT})(?:/\s*+(?P<length>{COUNT}))?\]"
    rf"|第 ?(?P<epoch>{COUNT}) ?(?:轮|个 ?epoch)"
    rf"|\|\s*+(?P<epoch>{COUNT})/{COUNT} \[[\d:<?]{{5,30}}+,\s++[\d.?]{{1,12}}+ ?(?:s/epoch|epochs?/s)"
    rf"|\Gepochs:(?!.*epoch\W{{1,3}}\d)\s*+\d{{1,3}}%\|[^|]{{0,300}}+\|\s*+(?P<epoch>{COUNT})/{COUNT} \["
    rf"|\G(?-i:E)\s*+(?P<epoch>{COUNT})/{COUNT}"
    rf"|\G\[?e(?P<epoch>{COUNT})[ -][bis](?P<count>{COUNT})\b"
)
# The forms of PyTorch's ImageNet and DCGAN examples, timm, Swin and Lightning's Rich bar.
_EPOCHS_FROM_ZERO = Pattern(
    r"\bEpoch: \[\d+\] ?\[|\bTrain: +\d+ +\[|^\[\d+/\d+\]\["
    r"|Train: +\[\d+/\d+\]\[\d+/\d+\]\s+eta|Epoch \d+/\d+ +\u2501"
)
_UNNAMED = Pattern(r"(?a)(?<![\w.:/,=+-])(\d{1,12})(?![\w./%-]|[:,]\d)")
_BAR = rf"(?P<bar>\d)%(?:\|[^|]{{0,300}}+\|| )\s*+(?P<count>{COUNT})/(?P<length>{COUNT})\s++\["
_LABEL_OF_STEPS = lazy_pattern(r"(?i) *(?:train\w* )?(?:step|iter|update)\w*: ")
_ON_A_BAR = Pattern(_BAR)
_RATE_OF_SAMPLES = Pattern(
    r"(?<=<[\d:]{4,12}, {1,3})(?P<samples>\d++\.\d++) ?(?:s/(?:img|image|sample)|(?:img|image|sample)s?/s)"
)
# From the most certain to the least.
_STEPS = (
    Pattern(rf"(?i)(?<![\w/.-])(?:global[ _]?step|total[ _]iter){_BETWEEN}(?P<step>{_WHOLE})"),
    Pattern(
        rf"(?i)(?:{_WORD_START}(?:steps?|iter(?:ation)?s?|itr?|updates?|(?:mini-?)?batch(?:_idx)?)"
        rf"|{languages.JOINED_STEP}){_BETWEEN}(?P<count>{_WHOLE}){_OUT_OF}"
        rf"|第 ?(?P<count>{COUNT}) ?(?:步|次迭代)"
        rf"|\G\W{{0,3}}(?:(?:step|iter)[_-](?P<count>{COUNT})(?![\w./-])"
        rf"|(?P<count>{COUNT})(?:st|nd|rd|th) (?:step|iter))"
    ),
    Pattern(rf"{_BAR}|{_FRACTION}(?:\]|\s++\()|(?<![\w.])(?P<count>{COUNT})it \[(?P<bar>\d)"),
)
_PLAIN_STEP = Pattern(rf"(?i)(?<![\w/.-])step{_BETWEEN}(?P<count>{_WHOLE})(?!\s*+(?:/|of\b|m?s\b))")
_ANY_STEP = Pattern(rf"(?i)(?<![\w/.-])(?:steps?|iter(?:ation)?s?){_BETWEEN}(?P<count>{_WHOLE})(?!\s*+m?s\b)")
_STEP_AND_RATE = Pattern(rf"\s*+\[({COUNT}), (0\.00\d{{1,30}}+|\d(?:\.\d{{1,30}}+)?e-\d\d)\]\s*+$")
# As boosting libraries print: `83: learn: 0.16` and `[83] train-rmse:0.16`.
_LEADING_COUNT = Pattern(
    rf"(?:(?P<count>{COUNT}):|\[(?P<count>{COUNT})\])\s++(?:learn:|train-|validation_\d-)"
)
# A heading above the values, as PointNet++ and its forks print it: ` -- 040 / 300 --`
# A short count is more often of folds or stages.
_RULED_FRACTION = Pattern(
    rf"\G\s*+[-=*]{{2,40}}+ (?P<count>{COUNT}) ?/ ?(?P<length>0*+(?:[3-9]\d|\d{{3,12}})) [-=*]{{2,40}}+\s*+$"
)
_BARE_FRACTION = Pattern(rf"(?<![\w/.:-])(?P<count>{COUNT})/\s*+(?P<length>{COUNT})(?![\w/.:-])")
_NAME = (
    r"(?<![\w./@-])(?!(?:nan|inf)\s(?<=^[\d\s./+enaif-]{4,200}))"  # a cell in a row of bare numbers
    r"(?P<name>(?:(?:(?<=(?:^|[,|])\s{0,60})"
    r"(?:[A-Z][a-z]{1,30}+ (?=[a-z]{1,30}+ loss:)|(?:Avg|Average|Mean) (?=\w{1,30}+ [Ll]oss\b)"
    r"|(?!INFO|DEBUG)[A-Z]{2,8}+ (?=[A-Z][a-z]{1,30}+ Loss ?:)))?"
    r"(?!(?i:info|the|with|and|is|of|at|ms|s|done)\s)(?:[a-z]{1,20}+/(?!(?:s|sec|it|iter|batch|step) ))?"
    r"(?:(?:Content|Style|Layer|Head|Branch|Output) \d{1,2}"  # a numbered part of a model
    r"|(?![BERST]\d|EP|IT)[A-Z]{1,2}\d|[A-Za-z][A-Za-z_-]{0,30}+) (?=(?i:loss)\b)"
    r"|(?i:train(?:ing)?|val(?:id(?:ation)?)?|test) (?=(?i:cost)\b))?"
    r"(?i:grad(?:ient)? norm|learning rate|loss scale|loss (?!is |was )(?:[a-z]{2,30}+|(?-i:[A-Z]))(?= ?:)|"
    r"\|{1,2}g(?:rad)?\|{1,2}|[a-z]\([\w()]{1,8}(?<=\))(?=:)|[a-z_][\w./@-]{0,100}+)"
    r"(?:(?<=(?i:loss))(?: ?\([\w %.*+-]{1,30}\)|\*\w{1,6})(?= ?[:=]))?)"  # `Loss (train):`, `loss*100:`
)
_JOINED = r"[\p{Han}\p{Hangul}\p{Katakana}]"
# Only the name of a loss may follow a number directly, or be in another language.
_LOSS_NAME = (
    rf"(?:(?<!\w)|(?<=\d[轮步]?))(?P<name>(?:(?<!\d ?)|(?![轮步])){_JOINED}{{0,12}}"
    rf"(?:{languages.JOINED_LOSS}|(?<={_JOINED}|\d)[lL]oss){_JOINED}{{0,4}}+"
    rf"|(?i:(?:(?:{languages.BEST}|{languages.HELD_OUT}) )?(?:{languages.LOSS})))"
)
_OF_A_LOSS = r"(?<=(?i:loss)\w{0,12})"
_BEFORE_VALUE = (
    r"['\"\]]?(?:\s*+(?:[-=]{1,3}>|[:=\u2192\u2248])\s*+|(?<=(?i:loss)) (?:is|of)(?::? ++| :\s*+)"
    r"|\s++(?!\[))"
    rf"|{_OF_A_LOSS}(?:(?: - ++| \.{{2,80}}+ ?|:?', )"
    r"| ?(?=[\[(]-?(?:\d++\.[\de+-]++|nan|inf)[\]),])\(?)"
)
_GLUED_LOSS = r"(?<![\w./-])(?P<name>[lL]oss)(?:(?=\d++\.\d\d|nan)|_(?=(?:-?\d++\.\d\d++|nan)(?:[\s,]|$)))"
# `1,234.5` and `0,65`. Beside other names, a comma more often divides the items of a list.
_WITH_COMMA = (
    rf"(?<=(?i:loss|{languages.LOSS}|{languages.JOINED_LOSS})\w{{0,12}} ?[:=]? {{0,9}})"
    r"(?P<value>-?\d{1,3}(?:,\d{3}){1,6}+(?:\.\d++|\b)|-?\d++,\d{2,20}+(?:[eE][-+]?\d{1,3})?+(?![.,:/]\d))"
)
# `loss 0.48/0.96` is the training and the validation loss, or the latest and its mean.
_FIRST_OF_TWO = (
    r"\[?(?<=(?<!/[A-Za-z]\w{0,11}[ _])(?i:loss) ?[:=]? {0,9}\[?)"
    r"(?P<value>-?\d++\.\d++(?:e[-+]?\d{1,3})?+)(?=/-?\d++\.\d)"
)
PAIR = Pattern(
    rf"(?:{_GLUED_LOSS}|(?:{_NAME}|{_LOSS_NAME})(?:{_BEFORE_VALUE}))(?:{_WITH_COMMA}|{_FIRST_OF_TWO}|{VALUE})"
)
_HELD_OUT_LINE = Pattern(
    r"(?i)(?<![\w./-])(?:val|valid|validat(?:ion|ing)|eval|evaluat(?:ion|ing)|test|testing"
    rf"|{languages.HELD_OUT}|{languages.JOINED_HELD_OUT})(?:_(?:metrics|stats|results?)|-(?!train)[a-z]{{1,12}}(?=:))?"
    r"(?![\w/-]|\.\w)"
    r"|(?<=^\s{0,12})(?:val|valid|eval|test)_\w{1,60}+(?=\s++loss[=:])"  # a line for each of several sets
)
_NOT_A_ROW = lazy_pattern(rf"{RAISED}|Namespace\(|Warning|File \"|^\s*(?:\$ |--\w|python|cfg\.)|dict\(")
_DICT_OF_LOSSES = lazy_pattern(r"[Ll]osses:? \{[^{}]{0,2000}")
_IN_WORDS = lazy_pattern(r"(?i)loss (?:is|of):? ")
_LIST_IN_WORDS = Pattern(rf"(?:(?:\w{{1,30}} )?\w{{0,30}}[Ll]oss is:? {NUMBER}(?:[,;] ?|\s*+$)){{2,20}}+$")
_WORD = lazy_pattern(r"[A-Za-z]{2,}")
_OF_ANOTHER_ACTIVITY = lazy_pattern(
    r"(?i)%\||\dit \[|sav|checkpoint|ckpt|resum|load|eval|val|test|start|total|max|warm"
)
_BAR_BEFORE = lazy_pattern(r"^\s*\d{1,3}%\|[^\]]{1,400}\](?=\w)")  # a print goes on where the bar ended
_COUNTER_NAME = lazy_pattern(r"(?i)epoch|ep|(?:global_)?steps?|iters?|iteration|itr?|batch|updates?|of")
_SOURCE_FILES = (".py", ".cc", ".cpp", ".cu", ".lua")
_FRACTION_WITHIN = 26  # characters after the epoch; further on, it may be a count of right answers
_MOST_WORDS_AROUND = 10  # in a line without a counter; more, and it is a sentence that mentions a loss
_MOST_IN_HEADING = 5  # words


def fields_of(line: str) -> list[Field] | None:
    if _NOT_A_ROW.search(line) or not any(mark in line for mark in ("nan", "NaN", "inf", *"0123456789")):
        return None
    start = len(line) - len(message_of(line))
    if heading := _STEP_AND_RATE.match(line[start:]):
        spans = {EITHER: heading.span(1), "lr": heading.span(2)}
        return [Field(name, start + a, start + b, start + a) for name, (a, b) in spans.items()]
    if ruled := _RULED_FRACTION.search(line, start):
        return counters(ruled)
    epoch = _EPOCH.search(line, start)
    found = counters(epoch) if epoch else []
    if not any(field.name == EITHER for field in found):
        step = next(filter(None, (pattern.search(line, start) for pattern in _STEPS)), None)
        # In `Epoch [1/4]` the fraction is the epoch's own.
        if step and epoch and epoch.start() <= step.start() < epoch.end():
            step = _bar_within(epoch, line)
        # Beside a fraction of the epoch, a plain step is the count over the whole run.
        if step and step.groupdict().get("length"):
            step = _PLAIN_STEP.search(line, step.end()) or step
        if epoch and not step:
            step = _BARE_FRACTION.search(line[: epoch.end() + _FRACTION_WITHIN], epoch.end())
        found += counters(step) if step else []
        if step and step.groupdict().get("bar") and (rate := _RATE_OF_SAMPLES.search(line, step.end())):
            found += counters(rate)
    if not found and (leading := _LEADING_COUNT.match(line[start:])):
        found = [Field(EITHER, *(start + at for at in (*leading.span("count"), leading.start("count"))))]
    if (
        not found
        and "loss" not in languages.in_english(line).lower()
        and "lr" not in line
        and "Cost:" not in line
        and line.count(":") < 2
    ):
        return None
    values = [field for field in pairs(line, start, PAIR) if not _COUNTER_NAME.fullmatch(field.name)]
    # Neither a bar's label nor a source file is the name of a value.
    values = [f for f in values if not (line.startswith("%|", f.end) or f.name.endswith(_SOURCE_FILES))]
    is_counted = any(values and field.start < values[0].name_start for field in found)
    if not is_counted and not _LIST_IN_WORDS.match(line[start:]):
        # `loss is 2.1` is a row only after a counter or in a list. Elsewhere it is part of a sentence.
        values = [field for field in values if not _IN_WORDS.search(line, field.name_start, field.start)]
    if (listed := _DICT_OF_LOSSES.search(line)) and not any(guess_role(f.name).is_loss for f in values):
        values = [
            f._replace(name=f"{f.name} loss") if f.start in range(*listed.span()) else f for f in values
        ]
    values = with_groups(line, start, values)
    training_values = [field for field in values if _is_training_value(field.name)]
    if not values and _is_a_heading(line[start:], found):
        return found
    if not values or not (training_values or (found and len(line) < 40 * (len(values) + 2))):
        return None
    head = line[: values[0].name_start]
    found = found or _leading_fraction(head, start)
    if not found and _count_words(line[start:]) > 3 * len(values) + _MOST_WORDS_AROUND:
        return None
    held_out = _HELD_OUT_LINE.search(line, start)
    if (
        held_out
        and training_values
        and held_out.end() < training_values[0].name_start
        and "train" not in training_values[0].name.lower()
    ):
        values = [field._replace(name=f"{held_out[0].lower()} {field.name}") for field in values]
    if _LABEL_OF_STEPS.match(line, start):
        found = [field._replace(name=BAR_OF_STEPS) if field.name == BAR else field for field in found]
    if epoch and _EPOCHS_FROM_ZERO.search(line):
        found = [field._replace(name=FROM_ZERO) if field.name == EPOCH else field for field in found]
    if all(field.name == EPOCH for field in found):
        numbers = _UNNAMED.all(head, epoch.end() if epoch else start)[-len(UNNAMED) :]
        found += [Field(name, *n.span(), n.start()) for name, n in zip(UNNAMED, numbers, strict=False)]
    return found + _second_count(line, start, found) + values


def _bar_within(epoch: Match, line: str) -> Match | None:
    """A bar that is as long as the run has epochs counts those."""
    bar = _ON_A_BAR.search(line, epoch.end())
    return bar if bar and epoch[0].rpartition("/")[2].strip(" ]") != bar["length"] else None


def _count_words(text: str) -> int:
    return sum(word not in ":|=" for word in text.split())


def _second_count(line: str, start: int, found: list[Field]) -> list[Field]:
    """The rows will show which of the two counts covers the whole run."""
    if not any(field.name == EITHER for field in found):
        return []
    spans = (match.span("count") for match in _ANY_STEP.all(line, start))
    free = (span for span in spans if all(span[0] != field.start for field in found))
    return [Field(SECOND_COUNT, *span, span[0]) for span in free][:1]


def _is_a_heading(text: str, found: list[Field]) -> bool:
    """A step on a line of its own, above its values."""
    has_step = any(field.name != EPOCH for field in found)
    if not any(field.name == BAR for field in found):
        text = _BAR_BEFORE.sub("", text)
    return has_step and len(_WORD.findall(text)) <= _MOST_IN_HEADING and not _OF_ANOTHER_ACTIVITY.search(text)


def _leading_fraction(head: str, start: int) -> list[Field]:
    """`Training 4/500`, before the first value. After it, a fraction may be a count of right answers."""
    match = _BARE_FRACTION.search(head, start)
    is_date = match is not None and ":" in head[match.end() :][:4] and head[match.end() :][1:2].isdigit()
    return counters(match) if match and not is_date and int(match["count"]) <= int(match["length"]) else []


def _is_training_value(name: str) -> bool:
    is_known = name.endswith(TERM) or guess_role(name) is not Role.OTHER or sounds_like_term(name)
    return is_known and not name.endswith(MEAN)
