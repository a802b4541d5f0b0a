"""The samples that a taped computation used, and how to put others in their place."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any, Iterable, Iterator, Sequence

import torch

from .batches import Batch, Field
from .frames import user_variables
from .measuring import bad_kinds, largest, measurable
from .replay import Goal
from .structures import children, tensors_in
from .tape import Value

MOST_ITEMS_SEARCHED = 100_000
MOST_SEARCHED = 2**28  # elements of an array in which a row is looked for


class SampleRows:
    def __init__(self, batch: Batch, fields: dict[Value, Field]) -> None:
        self.batch, self.fields = batch, fields
        self.size = batch.size
        self.repeats = False  # the step before used the very same tensors

    def parts(self, row: int) -> Iterator[tuple[tuple[Any, ...], Any]]:
        """One sample's tensors, each with its place in the batch."""
        for field in self.fields.values():
            if isinstance(field.tensor, list):
                yield from tensors_in(field.tensor[row])
            elif field.axis is not None:
                yield field.path, field.tensor.select(field.axis, row)
            elif field.row == row:
                yield field.path, field.tensor

    def shapes(self, row: int) -> list[Any]:
        return [part.shape for _, part in self.parts(row)]

    def with_bad(self, paths: Iterable[Any]) -> list[int]:
        wanted = set(paths)
        return [
            row
            for row in range(self.size)
            if any(path in wanted and bad_kinds(part) for path, part in self.parts(row))
        ]

    def bad_paths(self) -> set[Any]:
        return {path for row in range(self.size) for path, part in self.parts(row) if bad_kinds(part)}

    def largest_by_path(self, row: int) -> dict[Any, float]:
        """A negative whole number is a mark, such as the label -100, and has no size."""
        return {
            path: largest(part if part.is_floating_point() else part.float().clamp(min=0))
            for path, part in self.parts(row)
        }

    def fits(self, donors: SampleRows) -> bool:
        """Whether the donors' samples can take the place of these."""
        theirs = {field.path: field for field in donors.fields.values()}
        return all(
            field.path in theirs and _row_shape(field) == _row_shape(theirs[field.path])
            for field in self.fields.values()
        )

    def filled_from(self, sources: Sequence[tuple[SampleRows, int]]) -> dict[Value, Any]:
        """Data for a replay in which each row holds the sample that `sources` gives for it."""
        data = {}
        for value, field in self.fields.items():
            if isinstance(field.tensor, list):
                data[value] = [next(iter(rows.fields.values())).tensor[row] for rows, row in sources]
            elif field.axis is not None:
                parts = [rows._part(field.path, row) for rows, row in sources]
                data[value] = torch.stack(parts, field.axis)
            elif field.row is not None:
                rows, row = sources[field.row]
                data[value] = rows._part(field.path, row)
        return data

    def _part(self, path: tuple[Any, ...], row: int) -> Any:
        return next(part for found, part in self.parts(row) if found == path)

    def sample(self, row: int) -> dict[str, Any]:
        index = self.batch.dataset_index(row)
        if index is None and self.batch.gathered:
            index = _index_by_search([part for _, part in self.parts(row)], self.size, self.repeats)
        return {"index": index, "name": self.batch.name(row), "row": row}


def _row_shape(field: Field) -> Any:
    if field.axis is None:
        return None
    return tuple(length for axis, length in enumerate(field.tensor.shape) if axis != field.axis)


def rows_of(goal: Goal, recent: Sequence[Batch]) -> list[SampleRows]:
    """Each batch that the goal used, the largest first."""
    leaves = [value for value in goal.leaves if not value.foreign]
    lists = [
        SampleRows(value.batch, {value: Field((), value.held)})
        for value in leaves
        if value.batch and isinstance(value.held, list)
    ]
    if lists:
        return lists
    tensors = [value for value in leaves if isinstance(value.held, torch.Tensor) and value.held.dim()]
    own = [value.batch for value in leaves if value.batch]
    loaded = [batch for batch in dict.fromkeys([*own, *reversed(recent)]) if not batch.gathered]
    found = [rows for rows in (_loaded_rows(batch, tensors, batch in own) for batch in loaded) if rows]
    found = [rows for rows in found if rows.batch in own] or found[:1]
    if not found:
        lone = lone_observations(goal)
        found = _gathered_rows([value for value in tensors if value not in lone])
    return sorted(found, key=lambda rows: -sum(field.tensor.numel() for field in rows.fields.values()))


def _loaded_rows(batch: Batch, tensors: list[Value], is_used: bool) -> SampleRows | None:
    """A prefetcher may have copied the batch to the device a step earlier, so equal values count too."""
    all_fields, size = batch.fields(), batch.size
    fields = {}
    for value in tensors:
        same = (field for field in all_fields if field.tensor is value.original)
        equal = (field for field in all_fields if value.batch is None and _equal(field.tensor, value.held))
        field = next(same, None) or next(equal, None)
        if field:
            fields[value] = field._replace(tensor=value.held)
    if not fields or not (
        is_used or any(len(field.tensor.unique()) > 1 or bad_kinds(field.tensor) for field in fields.values())
    ):
        return None
    if max(field.tensor.numel() for field in all_fields) > max(
        field.tensor.numel() for field in fields.values()
    ):
        # The main input was changed where the tape couldn't see it, by numpy or an old torch.
        others = [
            value
            for value in tensors
            if value.batch is None and value not in fields and len(value.held) == size
        ]
        fields.update(
            (value, Field((order,), value.held, 0)) for order, value in enumerate(others, len(all_fields))
        )
    return SampleRows(batch, fields)


def lone_observations(goal: Goal) -> set[Value]:
    """Flat vectors that a model takes whole, as a policy does. Their entries are features, not samples."""
    # A batch of ids or time steps may have the same length, but then other tensors have as many rows.
    tensors = (value.held for value in goal.leaves if isinstance(value.held, torch.Tensor))
    batch_sizes = {len(tensor) for tensor in tensors if tensor.dim() > 1}
    found = set()
    for call in goal.calls:
        if call.is_module and call.inputs:
            first = next((one for one in call.function.modules() if hasattr(one, "in_features")), None)
            if first is not None and _is_a_vector(call.inputs[0], first.in_features):
                found.add(call.inputs[0])
    return {value for value in found if len(value.held) not in batch_sizes}


def _is_a_vector(value: Value, width: int) -> bool:
    return (
        not value.batch and getattr(value.held, "shape", None) == (width,) and value.held.is_floating_point()
    )


def _gathered_rows(tensors: list[Value]) -> list[SampleRows]:
    groups: dict[Any, list[Value]] = {}
    for value in tensors:
        indices = value.batch.known_indices() if value.batch else None
        groups.setdefault(tuple(indices) if indices else len(value.held), []).append(value)
    return [
        SampleRows(
            Batch([value.held for value in values], key if isinstance(key, tuple) else None, gathered=True),
            {value: Field((order,), value.held, 0) for order, value in enumerate(values)},
        )
        for key, values in groups.items()
        if not all(_is_mask(value.held) for value in values)
        and not (key == 1 and all(value.held.dim() == 1 for value in values))  # a lone number is no sample
    ]


def _is_mask(tensor: Any) -> bool:
    return tensor.dim() == 2 and tensor.shape[0] == tensor.shape[1] and bad_kinds(tensor) == {"-inf"}


def _equal(original: Any, copy: Any) -> bool:
    if original.shape != copy.shape or original.layout != torch.strided or copy.layout != torch.strided:
        return False
    if original.is_floating_point() and not copy.is_floating_point():
        return False
    return bool(_same(original.to(copy.device, copy.dtype), copy).all())


def _same(left: Any, right: Any) -> Any:
    return (left == right) | ((left != left) & (right != right))


def _index_by_search(parts: list[Any], batch_size: int, trains_on_all: bool) -> int | None:
    """Where rows were taken by numpy: the one row of the script's arrays that equals the sample."""
    numpy = sys.modules.get("numpy")
    kinds = (torch.Tensor, numpy.ndarray) if numpy else (torch.Tensor,)
    variables = user_variables()
    nearby = [*variables, *(child for variable in variables for _, child in children(variable))]
    arrays = {id(found): found for found in nearby if issubclass(type(found), kinds)}
    for part in sorted(parts, key=lambda part: -part.numel()):
        fitting = [
            a for a in arrays.values() if len(a.shape) and len(a) >= batch_size and a.shape[1:] == part.shape
        ]
        for array in sorted(fitting, key=len, reverse=True)[:4]:
            index = _only_match(array, part)
            # An array no longer than the batch is the batch itself, unless the script trains on all at once.
            is_whole = len(array) > batch_size or (trains_on_all and isinstance(array, torch.Tensor))
            if index is not None and is_whole and len(array) == max(map(len, fitting)):
                return index
    lists = {id(found): found for found in nearby if type(found) in (list, deque) and len(found) > batch_size}
    part = max(parts, key=lambda part: part.numel())
    for items in sorted(lists.values(), key=len, reverse=True)[:2]:
        matches = [
            index for index, item in zip(range(MOST_ITEMS_SEARCHED), items) if _holds(item, part, kinds)
        ]
        if len(matches) == 1:
            return matches[0]
    return None


def _holds(item: Any, part: Any, kinds: Any) -> bool:
    """Whether an entry of a replay buffer, such as a tuple of arrays, begins with the sample's part."""
    arrays = [found for found in (item, *(child for _, child in children(item))) if isinstance(found, kinds)]
    first = next((array for array in arrays if tuple(array.shape) == tuple(part.shape)), None)
    return first is not None and _only_match(first[None], part) == 0


def _only_match(array: Any, part: Any) -> int | None:
    if len(array) * part.numel() > MOST_SEARCHED or not (measurable(part) or part.numel() > 1):
        return None
    try:
        table = torch.as_tensor(array).detach()
    except TypeError:  # an array of strings or objects
        return None
    same = _same(table.to(part.dtype), part.to(table.device)).reshape(len(table), -1).all(1).nonzero()
    return int(same[0]) if len(same) == 1 else None
