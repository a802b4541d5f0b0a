"""The outputs of modules with a forward hook. A loss may use them, so they count as outputs of the model."""

from __future__ import annotations

import weakref
from typing import Any

from .structures import tensors_in


class HookedOutputs:
    """Of one taped call."""

    def __init__(self, replayed: frozenset[int] | None = None) -> None:
        """`replayed` are the modules that had a hook in the real step. It may be gone by now."""
        self._replayed = replayed
        self.modules: frozenset[int] = frozenset()
        self._outputs: list[list[Any]] = []

    def wants(self, module: Any) -> bool:
        if self._replayed is None:
            return bool(module.__dict__.get("_forward_hooks"))
        return id(module) in self._replayed

    def add(self, module: Any, output: Any) -> None:
        """A real step keeps no activation alive."""
        self.modules |= {id(module)}
        tensors = [tensor for _, tensor in tensors_in(output)]
        self._outputs.append(tensors if self._replayed is not None else list(map(weakref.ref, tensors)))

    def beside(self, result: Any) -> list[tuple[tuple[Any, ...], Any]]:
        """The tensors of the call's result, and those that a hook has kept, each with its place."""
        found = list(tensors_in(result))
        returned = {id(tensor) for _, tensor in found}
        for order, outputs in enumerate(self._outputs):
            for place, held in enumerate(outputs):
                tensor = held() if isinstance(held, weakref.ref) else held
                if tensor is not None and id(tensor) not in returned:
                    found.append(((None, order, place), tensor))
        return found
