"""The models of the process: their modules' names, and their buffers."""

from __future__ import annotations

import gc
import weakref
from typing import Any, Iterable, NamedTuple

import torch

from .measuring import bad_kinds, measurable, version_of

MOST_SEARCHES = 8  # of all objects, for the model that a module is part of; each takes tenths of a second
MOST_BUFFER_ELEMENTS = 2**20  # a larger buffer is a mask, a table or a queue, and is not copied each step
_WRAPPER_PARTS = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module")
_WRAPPERS = ("DistributedDataParallel", "DataParallel", "DeepSpeedEngine", "ShardedDataParallel")


def instances_of(kind: type) -> list[Any]:
    return [found for found in gc.get_objects() if issubclass(type(found), kind)]


def is_a(thing: Any, names: Iterable[str]) -> bool:
    """By class name, so that nothing has to be imported."""
    return any(base.__name__ in names for base in type(thing).__mro__)


def _children(module: Any) -> dict[str, Any]:
    found = module.__dict__.get("_modules") or {}
    return {name: child for name, child in found.items() if isinstance(child, torch.nn.Module)}


class Name(NamedTuple):
    path: str  # as in named_modules(), without the parts that wrappers add
    kind: str  # its class
    model: str  # the class of the outermost module

    @property
    def label(self) -> str:
        return self.path or self.kind


class Models:
    def __init__(self) -> None:
        self._names: dict[int, tuple[Any, Name]] = {}
        self._roots: list[Any] = []
        self._searches = 0

    def name(self, module: Any) -> Name:
        reference, name = self._names.get(id(module), (None, None))
        if name and reference and reference() is module:
            return name
        return Name("", type(module).__name__, type(module).__name__)

    def meet(self, module: Any) -> bool:
        """Finds the model that holds a module, and may never be called itself. True if it is new."""
        reference, _ = self._names.get(id(module), (None, None))
        if reference and reference() is module:
            return False
        root = module
        if self._searches < MOST_SEARCHES:
            self._searches += 1
            everything = instances_of(torch.nn.Module)
            inner = {id(child) for parent in everything for child in _children(parent).values()}
            trees = [(top, _tree(top)) for top in everything if id(top) not in inner]
            holding = [(len(tree), top) for top, tree in trees if id(module) in tree]
            root = max(holding, key=lambda pair: pair[0])[1] if holding else module
        elif not _children(module) and not module._parameters and not module._buffers:
            return False  # such as a loss that is constructed anew in each step
        self._names = {key: entry for key, entry in self._names.items() if entry[0]() is not None}
        self._roots = [*map(weakref.ref, self.roots), weakref.ref(root)]
        self._add(root, (), "", set())
        return True

    def holders_of(self, weights: list[Any]) -> list[Any]:
        """Modules that own some of these weights, and whose calls have not been seen."""
        unknown = set(map(id, weights)) - set(self.parameters())
        if not unknown or self._searches >= MOST_SEARCHES:
            return []
        return [
            module
            for module in instances_of(torch.nn.Module)
            if any(id(weight) in unknown for _, weight in module.__dict__.get("_parameters", {}).items())
        ]

    def _add(self, module: Any, path: tuple[str, ...], model: str, seen: set[int]) -> None:
        if id(module) in seen:
            return
        seen.add(id(module))
        children = _children(module)
        wraps = [
            key for key in children if key in _WRAPPER_PARTS or (key == "module" and is_a(module, _WRAPPERS))
        ]
        kind = type(children[wraps[0]] if wraps else module).__name__
        model = model or ("" if wraps else type(module).__name__)
        self._names[id(module)] = (weakref.ref(module), Name(".".join(path), kind, model))
        for key, child in children.items():
            self._add(child, path if key in wraps else (*path, key), model, seen)

    @property
    def roots(self) -> list[Any]:
        alive = (reference() for reference in self._roots)
        return list({id(root): root for root in alive if root is not None}.values())

    def modules(self) -> list[Any]:
        return list({key: module for root in self.roots for key, module in _tree(root).items()}.values())

    def tensor_name(self, module: Any, key: str) -> str:
        path = self.name(module).path
        return f"{path}.{key}" if path else key

    def parameters(self) -> dict[int, tuple[str, Any]]:
        return {
            id(parameter): (self.tensor_name(module, key), parameter)
            for module in reversed(self.modules())
            for key, parameter in module._parameters.items()
            if parameter is not None
        }


def _tree(module: Any) -> dict[int, Any]:
    found, waiting = {}, [module]
    while waiting:
        module = waiting.pop()
        if id(module) not in found:
            found[id(module)] = module
            waiting += reversed(_children(module).values())
    return found


def _is_copied(buffer: Any) -> bool:
    if type(buffer) is not torch.Tensor or buffer.layout != torch.strided:
        return False
    return 0 < buffer.numel() <= MOST_BUFFER_ELEMENTS and not (buffer.is_meta or buffer.is_quantized)


class Buffers:
    """A copy of the models' buffers. A forward pass changes them, and a replay needs the old values."""

    def __init__(self, slots: list[tuple[Any, str]], keeping: Buffers | None = None) -> None:
        """`keeping` is an earlier copy, to which this one only adds the buffers of a new model."""
        kept = keeping.each() if keeping else {}
        groups: dict[tuple[Any, Any], list[tuple[Any, str, Any]]] = {}
        for reference, key in slots:
            module = reference()
            buffer = module._buffers[key] if module is not None and key in module._buffers else None
            buffer = kept.get((id(module), key), (module, buffer))[1]
            if _is_copied(buffer):
                groups.setdefault((buffer.device, buffer.dtype), []).append((reference, key, buffer))
        self._layouts = [
            [(owner, key, buffer.shape) for owner, key, buffer in group] for group in groups.values()
        ]
        self._versions = [
            (owner, key, id(buffer), version_of(buffer))
            for group in groups.values()
            for owner, key, buffer in group
        ]
        with torch.no_grad():
            self._copies = [
                torch.cat([buffer.reshape(-1) for *_, buffer in group]) for group in groups.values()
            ]
        # How many values are non-finite. Some may be so by design, so only a rise means anything.
        self.bad_counts = [(~torch.isfinite(copy)).sum() for copy in self._copies if measurable(copy)]

    @property
    def is_outdated(self) -> bool:
        """Whether a buffer was replaced or written to since this copy was made."""
        for owner, key, identity, version in self._versions:
            module = owner()
            buffer = module._buffers[key] if module is not None and key in module._buffers else None
            if buffer is not None and (id(buffer), version_of(buffer)) != (identity, version):
                return True
        return False

    @staticmethod
    def slots_of(models: Models) -> list[tuple[Any, str]]:
        return [
            (weakref.ref(module), key) for module in models.modules() for key, _ in module._buffers.items()
        ]

    def each(self) -> dict[tuple[int, str], tuple[Any, Any]]:
        """Each buffer's module and copy, by that module's id and the buffer's key."""
        found = {}
        for layout, copy in zip(self._layouts, self._copies):
            for (owner, key, shape), part in zip(layout, copy.split([shape.numel() for *_, shape in layout])):
                if owner() is not None:
                    found[id(owner()), key] = (owner(), part.view(shape))
        return found

    def spoiled_since(self, earlier: Buffers) -> list[tuple[Any, str]]:
        before = earlier.each()
        return [
            (module, slot[1])
            for slot, (module, copy) in self.each().items()
            if slot in before and bad_kinds(copy) and not bad_kinds(before[slot][1])
        ]
