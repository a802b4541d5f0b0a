"""Rows of bare numbers under a header of words, anywhere in a log.

E    #       LOSS NER  SCORE          Step   Train loss            # Epoch batch   loss
  0     200    812.50   0.41          1000   [1.2e-01, 3.0e-02]          1    10   0.93

A counter may be given with its total, as in `2/399`, and a progress bar may follow the numbers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nanpost.model import Ints
from nanpost.model.roles import guess_role, is_held_out, is_objective
from nanpost.wording.patterns import lazy_pattern

from ..counting import Tables
from ..file_context import FileContext
from ..hidden_counters import named_counters
from ..named_rows import add_table
from ..row_formats import COUNT, EPOCH, LENGTH, RowFormat
from .cleaning import Page
from .clock import message_of
from .messages import shape_of
from .numbers import read_number, read_numbers

FORMAT = RowFormat("aligned columns")
LONGEST_LINE = 1000
LONGEST_GAP = 30  # other lines between two rows; after more, numbers belong to something else
_HEADER = lazy_pattern(r"\s*(?:(?:#|[A-Za-z][\w./@()%-]*)(?:\s+|$)){2,60}")
_CELL = lazy_pattern(r"\[[^\[\]]*\]|\S+")
_WORD = lazy_pattern(r"\S+")
_PADDED_NAME = lazy_pattern(r"(?i)(?:epoch|step|iter|batch)(?= \S+ \S)|\S+(?: \S+)*")
# For a paste that has lost its padding: `Train loss`, `LOSS NER`.
_WORDED_NAME = lazy_pattern(r"(?:(?i:train|test|val|valid|training|validation) |LOSS )?\S+")
_NO_VALUE = lazy_pattern(r"\[\]|-+|\d+(?::\d\d)+|[\d.]+(?:m?s|min|h)")
# What some loggers print between the level and the message: `[main] train.report: `
_LOGGER_NAME = lazy_pattern(r"^(?:\[[A-Za-z][^\]]{0,60}\]:? )?(?:[A-Za-z_]\w*(?:\.\w+)+ ?[:-] )?")
_OF_EVALUATION = lazy_pattern(r"(?i)(?<![a-z])(?:e?val|test|infer|predict)")
_COMMENT_MARK = lazy_pattern(r"^(\s*)#(?= *(?i:epoch|step|iter|batch))")
_HEADER_MARKS = tuple(map(shape_of, ("loss", "cost", "rmse", "_trn")))
_TERMS = r"\[(?: *(?:\d\.\d\de[-+]\d\d|nan|inf),?){1,60}\]"
_DEEPXDE_ROW = lazy_pattern(rf"\d{{1,12}} +{_TERMS} +{_TERMS} +\[")
_DEEPXDE_HEADER = "Step  Train loss  Test loss  Test metric"
_BAR = lazy_pattern(r": +\d{1,3}%[^/]{0,300}?\s(\d{1,9})/(\d{1,9}) \[.*")
_OUT_OF = lazy_pattern(r"(\d{1,9})/\d{1,9}")
_FIRST_CELL = lazy_pattern(r"\d+(?:[./]\d+)?")
_SHORT_NAMES = {"#": "step", "E": "epoch"}


class _Header(NamedTuple):
    text: str
    is_held_out: bool  # the line above it says "validation"


class AlignedTables:
    def __init__(self, tables: Tables, context: FileContext) -> None:
        self._tables, self._context = tables, context
        self._header: _Header | None = None
        self._names: list[str] = []
        self._last = 0.0  # the position of the table's latest line
        self.has_rows = False

    def read(self, page: Page, groups: Mapping[bytes, Ints], unread: Mapping[bytes, Ints]) -> None:
        """`groups` has all lines by shape, as a header may look like a comment or a sentence."""
        headers = {
            index
            for shape, members in groups.items()
            if any(mark in shape for mark in _HEADER_MARKS) and _is_header(page.lines[members[0]])
            for index in members.tolist()
        }
        if not headers and self._header is None:
            self._header = _missing_header(page, unread)
            self._names, self._last = [], np.inf  # its first row may be anywhere
        if not headers and self._header is None:
            return
        known = {last for _, last in self._context.taken}  # rows that a trainer's own reader took
        rows: dict[tuple[str, ...], list[list[float]]] = defaultdict(list)
        for index in sorted(headers.union(*(members.tolist() for members in unread.values()))):
            text, position = _text(page.lines[index]), float(page.positions[index])
            if index in headers:
                above = _text(page.lines[index - 1]) if index else ""
                held_out = len(above.split()) == 1 and is_held_out(above)
                self._header = _Header(_COMMENT_MARK.sub(r"\1 ", text), held_out)
                self._names, self._last = [], position
            elif position - self._last > LONGEST_GAP or (self._header and _heads_other_rows(text)):
                self._header = None
            elif self._header and position not in known and (row := self._row(self._header, text)):
                rows[tuple(row)].append([position, *row.values()])
                self._last, self.has_rows = position, True
        for names, members in rows.items():
            table = np.array(members)
            counters = {**named_counters(dict.fromkeys(names))}
            counters |= {name: name for name in (COUNT, LENGTH) if name in names}
            add_table(FORMAT, counters, table[:, 0], names, table[:, 1:], self._tables)

    def _row(self, header: _Header, text: str) -> dict[str, float] | None:
        if "\t" in header.text.strip() and text.count("\t") == header.text.count("\t"):
            text = "\t".join(map(_first_value, text.split("\t")))
        bar = _BAR.search(text)
        cells = list(_CELL.finditer(text[: bar.start()] if bar else text))
        if len(cells) < 2 or not _FIRST_CELL.fullmatch(cells[0][0]):
            return None
        names = self._names or _names(header, [cell.span() for cell in cells])
        if len(names) != len(cells):
            return None
        named = dict(zip(names, (cell[0] for cell in cells), strict=True))
        named |= {name: _done(named[name]) for name in named_counters(named)}
        values = {name: _value(cell) for name, cell in named.items() if not _NO_VALUE.fullmatch(cell)}
        row = {name: value for name, value in values.items() if value is not None}
        counters = named_counters(row)
        # Beside a step, the epoch may be a fraction.
        whole = [name for name, counter in counters.items() if counter != EPOCH] or list(counters)
        if len(row) < len(values) or not counters or not all(row[name].is_integer() for name in whole):
            return None
        self._names = names
        if bar and set(counters.values()) == {EPOCH}:
            row |= {COUNT: float(bar[1]), LENGTH: float(bar[2])}
        return row


def _done(counter: str) -> str:
    match = _OUT_OF.fullmatch(counter)
    return match[1] if match else counter


def _missing_header(page: Page, unread: Mapping[bytes, Ints]) -> _Header | None:
    """DeepXDE's rows are often pasted without their header, and look like no others."""
    firsts = (page.lines[members[0]] for shape, members in unread.items() if shape.count(b"[") == 3)
    return _Header(_DEEPXDE_HEADER, False) if any(map(_DEEPXDE_ROW.match, firsts)) else None


def _text(line: str) -> str:
    text = message_of(line[:LONGEST_LINE])
    name = _LOGGER_NAME.match(text) if len(text) < len(line[:LONGEST_LINE]) else None
    if name and not _OF_EVALUATION.search(name[0]):
        text = text[name.end() :]
    return text.replace("|", " ").replace("\u2502", " ").replace("\u2503", " ")


def _first_value(cell: str) -> str:
    """Between tabs, a cell may have words or further numbers after its value."""
    if cell.lstrip().startswith("["):
        return cell
    return next((word for word in cell.split() if read_number(word) is not None), "-")


def _is_header(line: str) -> bool:
    text = _text(line)
    if not _HEADER.fullmatch(text):
        return False
    words = [_SHORT_NAMES.get(word, word) for word in text.split()]
    is_padded = "  " in text or "\t" in text  # if not, the counter must come first
    has_counter = bool(named_counters(dict.fromkeys(words if is_padded else words[:1])))
    return has_counter and any(guess_role(word).is_loss or is_objective(word) for word in words)


def _heads_other_rows(text: str) -> bool:
    """A padded header without a training loss, such as that of an evaluation."""
    is_padded = "  " in text.strip() and _HEADER.fullmatch(text)
    return bool(is_padded and named_counters(dict.fromkeys(text.split()[:1])))


def _names(header: _Header, cells: list[tuple[int, int]]) -> list[str]:
    """One name for each cell: by the padding, by the words, or else by what stands above each cell."""
    words = list(_WORD.finditer(header.text))
    above: dict[int, list[str]] = defaultdict(list)
    for word in words:
        gaps = [max(start - word.end(), word.start() - end) for start, end in cells]
        above[gaps.index(min(gaps))].append(word[0])
    ways = [pattern.findall(header.text) for pattern in (_PADDED_NAME, _WORD, _WORDED_NAME)]
    if "  " in header.text:
        ways.append([*map(" ".join, above.values())])
    names = [_SHORT_NAMES.get(name, name) for name in next((w for w in ways if len(w) == len(cells)), [])]
    counters = named_counters(dict.fromkeys(names))
    return [f"validation {name}" if header.is_held_out and name not in counters else name for name in names]


def _value(cell: str) -> float | None:
    """A list holds the terms of one loss, so it counts as their sum."""
    terms = read_numbers(cell.strip("[]").replace(", ", " ").split())
    return sum(terms) if terms else None
