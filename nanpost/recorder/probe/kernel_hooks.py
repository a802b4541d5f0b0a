"""Keeps a NaN away from the GPU kernels that fail an assertion on it.

After such a failure nothing can be read from the device, and the process can only end. On the CPU the same
call raises an ordinary error, so the step can still be replayed.

The hooks are in torch's dispatcher. A replaced Python function would be unknown to its compilers.
"""

from __future__ import annotations

import inspect
from typing import Any

import torch

from .ambient import is_ordinary
from .measuring import measurable
from .patches import Function
from .watcher import Watcher

# How many of its first arguments are checked, and what completes the call on the CPU.
_KERNELS = {"binary_cross_entropy": (2, ()), "multinomial": (1, (1,))}


class KernelHooks:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._library: Any = None

    def attach(self) -> None:
        kind = getattr(getattr(torch, "library", None), "Library", None)
        if kind is None or "with_keyset" not in inspect.signature(kind.impl).parameters:  # an old torch
            return
        self._library = kind("aten", "IMPL")
        for name, (count, rest) in _KERNELS.items():
            checked = self._checked(getattr(torch.ops.aten, name).default, count, rest)
            self._library.impl(name, checked, "BackendSelect", with_keyset=True)  # the last stop before it

    def remove(self) -> None:
        if self._library is not None:
            self._library._destroy()
            self._library = None

    def _checked(self, operation: Any, count: int, rest: tuple[Any, ...]) -> Function:
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

        def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
            if self._watcher.safely(_is_bad_on_a_gpu, args[:count]):
                operation(*(tensor.float().cpu() for tensor in args[:count]), *rest)
            return operation.redispatch(keys & below, *args, **kwargs)

        return call


def _is_bad_on_a_gpu(tensors: tuple[Any, ...]) -> bool:
    if not all(type(one) is torch.Tensor and one.is_cuda and measurable(one) for one in tensors):
        return False
    return is_ordinary() and not torch.stack([torch.isfinite(one).all() for one in tensors]).all()
