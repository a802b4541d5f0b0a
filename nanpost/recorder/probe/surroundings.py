"""What a model may change outside itself, and a replay must put back: generators, and what hooks collect."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import sys
from typing import Any, Callable, Iterable, Iterator

import torch

from .frames import user_variables
from .structures import MOST_ITEMS, children


@contextlib.contextmanager
def put_back(modules: list[Any], arguments: Iterable[Any], on_drawn: Callable[[], None]) -> Iterator[None]:
    """`on_drawn` is called if the code drew from a generator of its own, whose earlier state is not known."""
    own = [*arguments, *(one for module in modules for one in module.__dict__.values())]
    generators = [(one, state) for one in (*own, *user_variables()) if (state := _state_of(one)) is not None]
    hooks = [hook for module in modules for hook in _hooks_of(module)]
    collections = [(one, one.copy()) for hook in hooks for one in _reached_by(hook) if _is_collection(one)]
    try:
        yield
    finally:
        for generator, state in generators:
            if _state_of(generator) != state:
                on_drawn()
                if any(generator is one for one in own):  # from another, a loader's thread may have drawn
                    _set_state(generator, state)
        for collection, content in collections:
            if [id(one) for _, one in children(collection)] != [id(one) for _, one in children(content)]:
                collection.clear()
                (collection.extend if type(collection) is list else collection.update)(content)


def _state_of(thing: Any) -> bytes | None:
    kind, numpy_random = type(thing), sys.modules.get("numpy.random")
    if kind is torch.Generator:
        return bytes(thing.get_state().tolist())
    if kind is random.Random:
        return pickle.dumps(thing.getstate())
    if numpy_random and kind is numpy_random.RandomState:
        return pickle.dumps(thing.get_state())
    if numpy_random and kind is getattr(numpy_random, "Generator", None):
        return pickle.dumps(thing.bit_generator.state)
    return None


def _set_state(generator: Any, state: bytes) -> None:
    if type(generator) is torch.Generator:
        generator.set_state(torch.tensor(list(state), dtype=torch.uint8, device="cpu"))
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = pickle.loads(state)
    else:
        (getattr(generator, "setstate", None) or generator.set_state)(pickle.loads(state))


def _hooks_of(module: Any) -> list[Any]:
    return [
        hook
        for key in ("_forward_hooks", "_forward_pre_hooks")
        for hook in module.__dict__.get(key, {}).values()
    ]


def _reached_by(hook: Any) -> list[Any]:
    """What the hook's code names, and what those things hold."""
    function, given = (hook.func, hook.args) if isinstance(hook, functools.partial) else (hook, ())
    near = [getattr(function, "__self__", function), *given]
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # it is not filled yet
            near.append(cell.cell_contents)
    if hasattr(function, "__code__"):
        near += map(function.__globals__.get, function.__code__.co_names)
    return [*near, *(child for one in near for _, child in children(one))]


def _is_collection(thing: Any) -> bool:
    return type(thing).__name__ in ("list", "dict", "OrderedDict", "defaultdict") and len(thing) <= MOST_ITEMS
