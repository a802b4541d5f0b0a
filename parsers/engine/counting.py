"""Turns the counters that rows carry into global steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nanpost import limits
from nanpost.errors import UnreadableError
from nanpost.model import Floats, Ints
from nanpost.model.roles import guess_role
from nanpost.records import GuessedEpochs, Recognised, Record, SteppedRows, Stream

from .blank_cells import fill_blank_losses
from .counter_corrections import ROUND_PERIOD
from .file_context import FileContext
from .ranks import split_by_rank
from .row_formats import COUNT, EPOCH, INDEX, LENGTH, STEP, ParsedRows, RowFormat, in_order
from .scalers import name_loss_scale
from .task_rows import keep_worst_of_each_set
from .unnamed_epochs import each_pass_begins_anew, falls_only_at_launches, passes_are_epochs

CONTINUATION_LINES = 12  # a row without counters this near after one with them is the rest of that row
REGULAR_SHARE = 0.8  # at any distance, so are values that come once after this share of such rows
ROWS_PER_HEADER = 2  # more counterless rows than this under one epoch header are steps, not epoch summaries
PLANNED_STEPS = 10_000
DATASET_SIZES = (50_000, 60_000)  # CIFAR and MNIST, whose loops often count samples
LARGEST_STEP = 1e15
_SAMPLES = "The rows seem to count samples, and the log gives no batch size to turn those into iterations."


class Tables:
    """Gathers one file's row sets. Steps are computed at the end, when all counters are known."""

    def __init__(self, context: FileContext, has_lines: bool = True) -> None:
        self._context = context
        self._has_lines = has_lines
        self._row_sets: dict[RowFormat, list[ParsedRows]] = defaultdict(list)
        self._is_kept: dict[str, bool] = {}  # by name
        self._name_sets: set[int] = set()
        self._losses = 0

    def add(self, row_format: RowFormat, row_set: ParsedRows) -> None:
        row_set.roles.update(row_format.roles)
        self._admit(row_set)
        if len(row_set.positions) and (row_set.columns or row_set.blank or row_format.spans_lines):
            self._row_sets[row_format].append(row_set)

    def _admit(self, row_set: ParsedRows) -> None:
        """Keeps the number of series within the limits."""
        for name in row_set.columns:
            if name not in self._is_kept:
                is_loss = (row_set.roles.get(name) or guess_role(name)).is_loss
                self._is_kept[name] = is_loss or len(self._is_kept) < limits.SERIES
                self._losses += is_loss
        self._name_sets.add(hash(tuple(row_set.columns)))
        for found, most, what in (
            (self._losses, limits.LOSSES, "losses"),
            (len(self._is_kept), limits.NAMES, "series"),
            (len(self._name_sets), limits.NAMES, "kinds of row"),
        ):
            if found > most:
                self._row_sets.clear()  # they are not from a training log, and would be slow to judge
                raise UnreadableError(f"it has more than {most} {what}, the limit")
        if len(self._is_kept) > limits.SERIES:
            row_set.columns = {
                name: values for name, values in row_set.columns.items() if self._is_kept[name]
            }

    def _as_shown(self, row_format: RowFormat) -> RowFormat:
        first = self._context.first_epoch
        return row_format if first is None or row_format.framework else replace(row_format, first_epoch=first)

    def records(self) -> Iterator[Record]:
        for row_format, all_row_sets in self._row_sets.items():
            yield from fill_blank_losses(all_row_sets, self._context.file)
            # Ranks lag each other, so each one's rows are counted apart.
            row_sets, *echoes = split_by_rank(all_row_sets)
            if row_format.refine:
                yield from row_format.refine(row_sets, self._context) or ()
            name_loss_scale(row_sets)
            if row_format.framework and row_sets:
                yield Recognised(row_format.framework, 3)
            stream = Stream(
                row_format.name,
                row_format.fidelity,
                guessed=row_format.framework is None,
                smoothing=row_format.smoothing,
                smooths_all=row_format.smooths_all,
                roles={name: role for row_set in row_sets for name, role in row_set.roles.items()},
                flushed=any(row_set.stamped for row_set in row_sets),
                has_lines=self._has_lines,
            )
            if row_format.between_rows:
                yield from (
                    SteppedRows(stream, one.positions, None, one.columns, bar_steps=one.counters.get(STEP))
                    for one in row_sets
                )
                continue
            streams: dict[frozenset[str], Stream] = {}
            for rank_row_sets in (row_sets, *echoes):
                echo = rank_row_sets is not row_sets
                if echo and row_format.refine:
                    list(row_format.refine(rank_row_sets, self._context) or ())
                for signature, group in _by_counters(_with_inherited_counters(rank_row_sets, self._context)):
                    own, steps = _counted(self._as_shown(row_format), stream, group, self._context)
                    if self._context.counts_samples and own.guessed and LENGTH in signature:
                        own = replace(own, unit="sample", step_note=_SAMPLES)
                    own = streams.setdefault(signature, own)
                    for row_set, row_set_steps in zip(group, steps, strict=True):
                        yield _rows(row_format, own, row_set, row_set_steps, echo)


def _with_inherited_counters(row_sets: list[ParsedRows], context: FileContext) -> list[ParsedRows]:
    usable = []
    for row_set in row_sets:
        valid = np.ones(len(row_set.positions), dtype=bool)
        for values in row_set.counters.values():
            valid &= np.abs(values) < LARGEST_STEP
        if valid.any():
            usable.append(row_set if valid.all() else row_set.select(valid))
    counted = [row_set for row_set in usable if row_set.counters]
    bare = [row_set for row_set in usable if not row_set.counters]
    if bare and counted:
        _continue_rows(bare, counted)
    if context.epoch_headers:
        headers = np.array(context.epoch_headers)
        rows: Counter[tuple[str, ...]] = Counter()  # rows with a NaN are a set of their own
        for row_set in (one for one in bare if not one.counters):
            rows[tuple(row_set.columns)] += len(row_set.positions)
        for row_set in usable:
            few = rows[tuple(row_set.columns)] <= ROWS_PER_HEADER * len(headers)
            if not row_set.counters.keys() & {EPOCH, STEP} and (row_set.counters or few):
                nearest = np.searchsorted(headers[:, 0], row_set.positions, side="right") - 1
                row_set.counters[EPOCH] = headers[np.maximum(nearest, 0), 1] - (nearest < 0) * (
                    headers[0, 1] > 1
                )
    return usable


def _continue_rows(bare: list[ParsedRows], counted: list[ParsedRows]) -> None:
    signature = max(counted, key=lambda row_set: len(row_set.positions)).counters.keys()
    heads = [row_set for row_set in counted if row_set.counters.keys() == signature]
    counters = {name: in_order(heads, name) for name in signature}
    positions = next(iter(counters.values()))[0]
    if signature - {EPOCH}:
        keep_worst_of_each_set(bare, positions, CONTINUATION_LINES)
    nearest = {row_set: np.searchsorted(positions, row_set.positions, side="right") - 1 for row_set in bare}
    alike: dict[tuple[str, ...], list[Ints]] = defaultdict(list)
    for row_set in bare:
        alike[tuple(row_set.columns)].append(nearest[row_set])
    above = {names: np.concatenate(parts) for names, parts in alike.items()}
    of_training = {tuple(row_set.columns) for row_set in bare if row_set.losses}
    leading = {names for names in of_training if _lead_each_row(above[names], len(positions))}
    regular = leading | {names for names, rows in above.items() if _follow_each_row(rows)}
    named = {name for head in heads for name in head.columns}
    for row_set, own in nearest.items():
        own = own + (tuple(row_set.columns) in leading)
        near = (own >= 0) & (row_set.positions - positions[own] <= CONTINUATION_LINES)
        # A lone line that repeats the row's own losses, as an error message does, is of a later step.
        near &= len(own) > 1 or not (row_set.losses and named.issuperset(row_set.losses))
        if tuple(row_set.columns) in regular or (near.all() and len(set(own.tolist())) == len(own)):
            row_set.counters = {name: values[own] for name, (_, values) in counters.items()}


def _follow_each_row(heads: Ints) -> bool:
    """Whether values come once after nearly every counted row. `heads` is the row above each of them."""
    once_each = len(heads) > 1 and heads.min() >= 0 and len(set(heads.tolist())) == len(heads)
    return bool(once_each and len(heads) >= REGULAR_SHARE * (heads.max() - heads.min() + 1))


def _lead_each_row(heads: Ints, counted: int) -> bool:
    """Whether values come once before every counted row, and not after the last."""
    return counted > 2 and np.array_equal(np.sort(heads) + 1, np.arange(counted))


def _by_counters(row_sets: list[ParsedRows]) -> Iterable[tuple[frozenset[str], list[ParsedRows]]]:
    groups: dict[frozenset[str], list[ParsedRows]] = defaultdict(list)
    for row_set in row_sets:
        if row_set.columns and len(row_set.positions):
            groups[frozenset(row_set.counters)].append(row_set)
    return groups.items()


def _counted(
    row_format: RowFormat, stream: Stream, group: list[ParsedRows], context: FileContext
) -> tuple[Stream, list[Floats]]:
    """The steps of each row set, and the stream that says how they were counted."""
    signature = group[0].counters.keys()
    is_global = COUNT in signature and (
        falls_only_at_launches(group, context.commands) or not _restarts_each_epoch(row_format, group)
    )
    if STEP in signature or is_global:
        steps = [row_set.counters[STEP if STEP in signature else COUNT] for row_set in group]
        _learn_epoch_length(stream, group, steps)
        epochs = in_order(group, EPOCH)[1]
        if STEP not in signature and len(epochs) and epochs.min() == epochs.max() > 1:
            counts = in_order(group, COUNT)[1]
            stream = _with_guess(stream, int(counts.max()) + 1, counts, epochs)
            return replace(stream, counts_from_start=False), steps  # the count may restart each epoch
        return stream, steps
    if signature & {INDEX, COUNT}:
        return _within_epochs(row_format, stream, group, INDEX if INDEX in signature else COUNT)
    if EPOCH in signature:
        note = "The log counts only epochs, so steps here are epochs."
        return replace(stream, unit="epoch", step_note=note), [row_set.counters[EPOCH] for row_set in group]
    return _as_rows(stream, group)


def _rows(
    row_format: RowFormat, stream: Stream, row_set: ParsedRows, steps: Floats, echo: bool
) -> SteppedRows:
    counts = None
    if row_set.means and row_format.means_cover != "launch":
        known = row_format.means_cover == "epoch" and INDEX in row_set.counters
        counts = row_set.counters[INDEX] + 1 if known else np.full(len(steps), np.nan)
    whole = np.clip(steps, -LARGEST_STEP, LARGEST_STEP).astype(np.int64)
    return SteppedRows(stream, row_set.positions, whole, row_set.columns, row_set.means, counts, echo)


def _restarts_each_epoch(row_format: RowFormat, group: list[ParsedRows]) -> bool:
    counts = in_order(group, COUNT)[1]
    has_length = LENGTH in group[0].counters
    if group[0].counters.keys() == {COUNT} and row_format.framework is None:
        return passes_are_epochs(group)
    if EPOCH not in group[0].counters:
        lengths = in_order(group, LENGTH)[1]
        later = lengths[_wraps(counts, lengths) > 0].tolist() if has_length else []
        # Passes that all differ in length are separate trainings, as in the cells of a notebook.
        are_alike = len({*lengths[:1].tolist(), *later}) <= len(later) > 0
        return row_format.framework is None and are_alike and not each_pass_begins_anew(group)
    new_epoch = np.flatnonzero(np.diff(in_order(group, EPOCH)[1]) > 0)
    if not len(new_epoch):
        # A long, round length is more likely the plan for the whole run than the size of a dataset.
        length = group[0].counters[LENGTH][0] if has_length else 0
        return has_length and not (
            length >= PLANNED_STEPS and length % 1000 == 0 and length not in DATASET_SIZES
        )
    return bool(np.mean(counts[new_epoch + 1] <= counts[new_epoch]) > 0.5)


def _wraps(indices: Floats, lengths: Floats) -> Floats:
    """1 at each row where a counter that had reached its end starts again."""
    wrapped = (indices[1:] < indices[:-1]) & (indices[:-1] >= 0.9 * lengths[:-1])
    return np.concatenate([[0.0], wrapped])


def _within_epochs(
    row_format: RowFormat, stream: Stream, group: list[ParsedRows], counter: str
) -> tuple[Stream, list[Floats]]:
    positions, indices = in_order(group, counter)
    lengths = in_order(group, LENGTH)[1]
    if EPOCH in group[0].counters:
        epochs = in_order(group, EPOCH)[1]
        first = min(int(epochs.min()), 1) if row_format.first_epoch is None else row_format.first_epoch
        note = (
            "Iterations are counted as whole epochs done times the epoch's length, plus the step within it."
        )
        if row_format.first_epoch is None and epochs.min() > 1:
            note += " The first epoch is assumed to be number 1."
        elif row_format.framework is None and first == 0 < epochs.min():
            note += " The first epoch is assumed to be number 0."
    else:
        is_new = np.diff(indices, prepend=0) < 0 if counter == COUNT else indices * 0
        epochs, first = np.cumsum(_wraps(indices, lengths) if len(lengths) else is_new).astype(float), 0
        note = "The log doesn't show the epoch, so iterations count from the first epoch shown."
    from_start = EPOCH in group[0].counters
    if not len(lengths):
        shortest, likeliest, longest = _guess_epoch_length(indices, epochs)
        lengths = np.full(len(indices), float(likeliest))
        if from_start:
            bounds = (shortest, longest) if epochs.max() > epochs.min() else None
            stream = _with_guess(stream, likeliest, indices, epochs, bounds)
        if epochs.max() > first:
            note += f" The log doesn't state that length; about {lengths[0]:.0f} was assumed."
        if epochs.max() == epochs.min() > first:
            from_start = False
            note, first = (
                f"Iterations count within epoch {epochs[0]:.0f}: the log shows no epoch's length.",
                epochs[0],
            )
    steps = np.maximum(epochs - first, 0) * lengths + indices
    stated = LENGTH in group[0].counters or epochs.max() > epochs.min()
    own = replace(
        stream,
        epoch_length=int(lengths[-1]) if stated else None,
        first_epoch=int(first),
        step_note=note,
        counts_from_start=from_start,
    )
    return own, [steps[np.searchsorted(positions, row_set.positions)] for row_set in group]


def _with_guess(
    stream: Stream, length: int, indices: Floats, epochs: Floats, bounds: tuple[int, int] | None = None
) -> Stream:
    only_epoch = int(epochs[0]) if epochs.min() == epochs.max() else None
    guess = GuessedEpochs(max(length, 1), int(indices.min() > 0), int(indices.max()), only_epoch, bounds)
    return replace(stream, guessed_epochs=guess)


def _guess_epoch_length(indices: Floats, epochs: Floats) -> tuple[int, int, int]:
    """The shortest, likeliest and longest. An epoch ended within one period of its last logged step."""
    gaps = np.diff(indices)[np.diff(epochs) == 0]
    period = int(np.sort(gaps[gaps > 0])[(gaps > 0).sum() // 2]) if (gaps > 0).any() else 1
    last, period = int(indices.max()), max(period, 1)
    shortest = last + int(indices.min() == 0)
    if last == indices.min() > 0 and last % ROUND_PERIOD == 0:  # the epoch ended before a second row
        return last, last, 2 * last
    if last % period == 0:
        return shortest, last + (period if indices.min() == 0 else period // 2), shortest + period - 1
    # A row that is off the schedule was printed because the epoch ended.
    is_on_schedule = (last - int(indices.min())) % period == 0
    return shortest, shortest, shortest + period * is_on_schedule


def _learn_epoch_length(stream: Stream, group: list[ParsedRows], steps: list[Floats]) -> None:
    """From rows that carry both a global step and a whole epoch number."""
    if EPOCH not in group[0].counters or stream.epoch_length:
        return
    epochs = np.concatenate([row_set.counters[EPOCH] for row_set in group])
    stream.first_epoch = min(int(epochs.min()), 1)
    done, all_steps = epochs - stream.first_epoch, np.concatenate(steps)
    if done.max() > 0:
        shortest, longest = (all_steps / (done + 1)).max(), (all_steps[done > 0] / done[done > 0]).min()
        if 0 <= longest - shortest <= max(0.02 * shortest, 1):
            stream.epoch_length = int(np.ceil(shortest))


def _as_rows(stream: Stream, group: list[ParsedRows]) -> tuple[Stream, list[Floats]]:
    """Without any counter, a row's step is its number among the rows that log the same name."""
    by_name: dict[str, list[Floats]] = defaultdict(list)
    names = [(row_set.losses or list(row_set.columns))[0] for row_set in group]
    for name, row_set in zip(names, group, strict=True):
        by_name[name].append(row_set.positions)
    order = {name: np.sort(np.concatenate(parts)) for name, parts in by_name.items()}
    steps = [
        np.searchsorted(order[name], c.positions).astype(np.float64) + 1
        for name, c in zip(names, group, strict=True)
    ]
    return replace(
        stream,
        unit="row",
        step_note="The log has no step counter, so only its rows can be counted.",
        counts_from_start=False,
    ), steps
