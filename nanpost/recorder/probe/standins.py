"""Keeps a replay from changing anything: it runs on stand-ins, which are thrown away."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import warnings
from typing import Any, Callable, Iterable, Iterator

import torch

from .ambient import Chance
from .models import Buffers

# Up to this size all weights are copied. Beyond it, trained weights share memory with their stand-ins.
MOST_COPIED_BYTES = 2**28
_COLLECTIVES = (
    "allreduce",
    "allgather",
    "broadcast",
    "barrier",
    "reduce",
    "gather",
    "scatter",
    "alltoall",
    "send",
    "recv",
    "_allgather",
    "_reduce",
    "all_",
    "monitored",
)


class NeedsOtherRanks(Exception):
    pass


class StandIns:
    """Swaps each parameter and buffer of the modules for a new tensor, so no hook or gradient is touched."""

    def __init__(self, modules: list[Any], buffers: Buffers | None, convert: Callable[[Any], Any]) -> None:
        self._modules, self._convert = modules, convert
        self._earlier = buffers.each() if buffers else {}
        self._made: dict[int, tuple[Any, Any]] = {}
        weights = {
            id(p): p for module in modules for p in dict(module._parameters.items()).values() if p is not None
        }
        self._copy_all = sum(p.numel() * p.element_size() for p in weights.values()) <= MOST_COPIED_BYTES

    def of(self, tensor: Any, value: Any = None) -> Any:
        if id(tensor) not in self._made:
            new = self._convert(tensor if value is None else value).detach()
            if new.data_ptr() == (tensor if value is None else value).data_ptr() and (
                self._copy_all or not tensor.requires_grad
            ):
                new = new.clone()
            if isinstance(tensor, torch.nn.Parameter):
                new = torch.nn.Parameter(new, tensor.requires_grad)
                new.__dict__.update(tensor.__dict__)
            self._made[id(tensor)] = (tensor, new)
        return self._made[id(tensor)][1]

    def pairs(self) -> Iterable[tuple[Any, Any]]:
        return self._made.values()

    @contextlib.contextmanager
    def in_place(self, trained: list[Any]) -> Iterator[None]:
        saved = [(module, dict(module.__dict__)) for module in self._modules]
        own = [p for module in self._modules for _, p in module._parameters.items() if p is not None]
        gradients = [(p, p.grad) for p in (*own, *trained) if p.is_leaf]
        try:
            for parameter, _ in gradients:  # code that holds the real one must not add to its gradient
                parameter.grad = None
            for module in self._modules:  # first, as a wrapper such as DDP holds the same buffers in lists
                for name, buffer in module._buffers.items():
                    self._swapped(buffer, self._earlier.get((id(module), name), (None, None))[1])
            for module in self._modules:
                self._swap(module)
            yield
        finally:
            for module, state in saved:
                module.__dict__.clear()
                module.__dict__.update(state)
            for parameter, gradient in gradients:
                parameter.grad = gradient

    def _swap(self, module: Any) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            if list(module._buffers.keys()):
                raise RuntimeError("a TorchScript module has buffers, which a replay would change")
            return
        state = module.__dict__
        if getattr(state.get("forward"), "__module__", "") == "torch.cuda.graphs":
            del state["forward"]  # its graph holds the real weights, and hides the operations
        for key, held in list(state.items()):
            if key == "_buffers":
                state[key] = type(held)((name, self._swapped(buffer)) for name, buffer in held.items())
            elif isinstance(held, dict) and type(held).__module__ in ("builtins", "collections"):
                state[key] = held.copy()
                state[key].update((name, self._swapped(item)) for name, item in held.items())
            elif type(held) is list:
                state[key] = [self._swapped(item) for item in held]
            else:
                state[key] = self._swapped(held)

    def _swapped(self, held: Any, value: Any = None) -> Any:
        is_dense = isinstance(held, torch.Tensor) and held.layout == torch.strided
        return self.of(held, value) if is_dense and "Uninit" not in type(held).__name__ else held


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = owner.__dict__.get(name, getattr(owner, name))
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """What the model prints or logs was printed once already. Random generators end as they began."""
    chance, level = Chance.now(), logging.root.manager.disable
    with contextlib.ExitStack() as stack:
        stack.callback(chance.restore)
        stack.callback(logging.disable, level)
        logging.disable(logging.CRITICAL)
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        events = sys.modules.get("detectron2.utils.events")
        if events:  # its models write to the innermost storage, and fail without one
            stack.enter_context(events.EventStorage())
        yield


class _Done:
    def wait(self, *_: Any, **__: Any) -> bool:
        return True


@contextlib.contextmanager
def alone(used: list[str]) -> Iterator[None]:
    """The other ranks are not replaying, so a real collective would hang. Here, they all hold our values."""
    distributed = torch.distributed
    if not (distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1):
        yield
        return

    def stand_in(name: str) -> Any:
        def collective(group: Any, *args: Any, **_: Any) -> Any:
            used.append(name)
            with torch.no_grad():
                if name == "allgather":
                    for outputs, own in zip(args[0], args[1]):
                        for output in outputs:
                            output.copy_(own)
                elif name in ("_allgather_base", "all_gather_single"):
                    args[0].view(group.size(), -1).copy_(args[1].reshape(1, -1))
                elif name not in ("allreduce", "broadcast", "barrier"):
                    raise NeedsOtherRanks(f"the step calls {name}, which needs the other ranks")
            return _Done()

        return collective

    def refuse(*_: Any, **__: Any) -> None:
        raise NeedsOtherRanks("the step needs the other ranks")

    with contextlib.ExitStack() as stack:
        for name in list(distributed.ProcessGroup.__dict__):
            if name.startswith(_COLLECTIVES):
                stack.enter_context(patched(distributed.ProcessGroup, name, stand_in(name)))
        functional = sys.modules.get("torch.distributed._functional_collectives")
        for name in ("_resolve_group_name", "_resolve_group", "_expand_group"):
            if hasattr(functional, name):
                stack.enter_context(patched(functional, name, refuse))
        yield
