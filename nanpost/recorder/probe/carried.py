"""State that a module carries from call to call in a plain attribute, as a recurrent one may."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import torch

from .measuring import bad_kinds
from .structures import replaced, tensors_in

MOST_ELEMENTS = 2**22  # kept in one step; the smallest first, as large ones are mostly weights or activations


class Carried(NamedTuple):
    module: Any  # a weak reference
    key: str
    value: Any  # as it was before the call

    def was_spoiled(self) -> bool:
        """Whether it holds NaN now. A cache that has grown is left alone: it goes with a stored length."""
        held = getattr(self.module(), "__dict__", {}).get(self.key)
        now, before = ([tensor for _, tensor in tensors_in(one)] for one in (held, self.value))
        is_alike = not before or [one.shape for one in now] == [one.shape for one in before]
        return is_alike and any("nan" in bad_kinds(one) for one in now)


class CarriedState:
    """Searching every attribute is slow, so that is done at ever longer intervals."""

    def __init__(self) -> None:
        self._room = MOST_ELEMENTS
        self._slots: weakref.WeakKeyDictionary[Any, tuple[int, list[tuple[Any, str]]]] = (
            weakref.WeakKeyDictionary()
        )

    def begin_step(self) -> None:
        self._room = MOST_ELEMENTS

    def before_call(self, model: Any) -> list[Carried]:
        if type(model).__hash__ is None:
            return []
        calls, slots = self._slots.get(model, (0, []))
        if calls & (calls - 1) == 0:
            slots = [
                (weakref.ref(module), key)
                for module in model.modules()
                for key, held in module.__dict__.items()
                if _is_state(held)
            ]
        self._slots[model] = (calls + 1, slots)
        kept: list[Carried] = []
        present = (Carried(module, key, getattr(module(), "__dict__", {}).get(key)) for module, key in slots)
        for one in sorted((one for one in present if one.value is None or _is_state(one.value)), key=_size):
            if _size(one) <= self._room:
                self._room -= _size(one)
                kept.append(one._replace(value=replaced(one.value, torch.Tensor, torch.Tensor.detach)))
        return kept


def _size(carried: Carried) -> int:
    return sum(tensor.numel() for _, tensor in tensors_in(carried.value))


def _is_state(held: Any) -> bool:
    if type(held) is tuple:
        return bool(held) and all(map(_is_state, held))
    return type(held) is torch.Tensor and held.layout == torch.strided
