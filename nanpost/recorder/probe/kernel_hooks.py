"""Keeps a NaN away from the GPU kernel of `binary_cross_entropy`.

That kernel fails an assertion on a NaN. After it, nothing can be read from the device, and the process can
only end. On the CPU the same call raises an ordinary error, so the step can still be replayed.
"""

from __future__ import annotations

from typing import Any

import torch

from .ambient import is_ordinary
from .measuring import measurable
from .patches import Function, Patches
from .watcher import Watcher

_KNOWN_TO_TORCHSCRIPT: list[Function] = []  # it knows them by id, so they must never be freed


def hook_kernels(watcher: Watcher, patches: Patches) -> None:
    def checked(original: Function) -> Function:
        def binary_cross_entropy(*args: Any, **kwargs: Any) -> Any:
            if len(args) >= 2 and watcher.safely(_is_bad_on_a_gpu, *args[:2]):
                original(*(tensor.detach().float().cpu() for tensor in args[:2]))
            return original(*args, **kwargs)

        torch.jit._builtins._register_builtin(binary_cross_entropy, "aten::binary_cross_entropy")
        _KNOWN_TO_TORCHSCRIPT.append(binary_cross_entropy)
        return binary_cross_entropy

    patches.add(torch._C._nn, "binary_cross_entropy", checked)


def _is_bad_on_a_gpu(*tensors: Any) -> bool:
    if not all(type(one) is torch.Tensor and one.is_cuda and measurable(one) for one in tensors):
        return False
    return is_ordinary() and not torch.stack([torch.isfinite(one).all() for one in tensors]).all()
