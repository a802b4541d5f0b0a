"""State that a module carries from call to call in a plain attribute, as a recurrent one may."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import torch

from .structures import replaced, tensors_in

MOST_ELEMENTS = 2**20  # kept for one call; what is larger is more often a saved activation than a state


class Carried(NamedTuple):
    module: Any  # a weak reference
    key: str
    value: Any  # as it was before the call


class CarriedState:
    """Searching every attribute is slow, so that is done at ever longer intervals."""

    def __init__(self) -> None:
        self._slots: weakref.WeakKeyDictionary[Any, tuple[int, list[tuple[Any, str]]]] = (
            weakref.WeakKeyDictionary()
        )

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
        room = MOST_ELEMENTS
        present = (Carried(module, key, getattr(module(), "__dict__", {}).get(key)) for module, key in slots)
        for one in sorted((one for one in present if one.value is None or _is_state(one.value)), key=_size):
            room -= _size(one)
            if room >= 0:
                kept.append(one._replace(value=replaced(one.value, torch.Tensor, torch.Tensor.detach)))
        return kept


def _size(carried: Carried) -> int:
    return sum(tensor.numel() for _, tensor in tensors_in(carried.value))


def _is_state(held: Any) -> bool:
    if type(held) is tuple:
        return bool(held) and all(map(_is_state, held))
    return type(held) is torch.Tensor and held.layout == torch.strided
