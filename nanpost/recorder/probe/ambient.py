"""The state that decides what a call computes, besides its arguments: grad mode, autocast and chance."""

from __future__ import annotations

import contextlib
import random
import sys
from typing import Any, Iterator, NamedTuple

import torch

_TAKES_DEVICE = hasattr(torch, "get_autocast_dtype")  # torch 2.4


def autocasts() -> tuple[tuple[str, Any], ...]:
    """Each kind of device that autocast is on for, with its type."""
    if _TAKES_DEVICE:
        on = [kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)]
        return tuple((kind, torch.get_autocast_dtype(kind)) for kind in on)
    found = []
    if hasattr(torch, "is_autocast_cpu_enabled") and torch.is_autocast_cpu_enabled():
        found.append(("cpu", torch.get_autocast_cpu_dtype()))
    if torch.is_autocast_enabled():
        found.append(("cuda", getattr(torch, "get_autocast_gpu_dtype", lambda: torch.float16)()))
    return tuple(found)


@contextlib.contextmanager
def autocast_as(wanted: tuple[tuple[str, Any], ...]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for kind, dtype in [*((kind, None) for kind, _ in autocasts()), *wanted]:
            if hasattr(torch, "autocast"):
                stack.enter_context(torch.autocast(kind, dtype, dtype is not None, cache_enabled=False))
            else:
                stack.enter_context(torch.cuda.amp.autocast(dtype is not None))
        yield


class Chance(NamedTuple):
    """The states of the global random generators. Reading them doesn't wait for a GPU."""

    cpu: Any
    cuda: Any
    python: Any
    numpy: Any

    @classmethod
    def now(cls) -> Chance:
        numpy_random = sys.modules.get("numpy.random")
        return cls(
            torch.get_rng_state(),
            torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
            random.getstate(),
            numpy_random.get_state() if numpy_random else None,
        )

    def restore(self) -> None:
        torch.set_rng_state(self.cpu)
        if self.cuda is not None:
            torch.cuda.set_rng_state(self.cuda)
        random.setstate(self.python)
        if self.numpy is not None:
            sys.modules["numpy.random"].set_state(self.numpy)


def draws_unseen(module: Any) -> bool:
    """cuDNN draws a recurrent layer's dropout from a generator of its own, which can't be put back."""
    is_recurrent = isinstance(module, torch.nn.RNNBase) and module.training and module.num_layers > 1
    return is_recurrent and module.dropout > 0 and any(weight.is_cuda for weight in module.parameters())


def reseed(seed: int) -> None:
    """Only the generators that a Chance restores."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


_functorch_is_active = getattr(torch._C, "_are_functorch_transforms_active", bool)
_in_inference_mode = getattr(torch, "is_inference_mode_enabled", bool)
is_compiling = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
_is_capturing = getattr(torch.cuda, "is_current_stream_capturing", bool)


def is_ordinary() -> bool:
    """False while torch runs code for another purpose than training: tracing, vmap, or a CUDA graph."""
    return not (
        _in_inference_mode() or _functorch_is_active() or torch._C._get_tracing_state() or is_capturing()
    )


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured."""
    return bool(torch.cuda.is_initialized() and _is_capturing())


def has_device_failed() -> bool:
    """After an error in a kernel, every call to the GPU fails."""
    try:
        if torch.cuda.is_initialized() and not is_capturing():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
