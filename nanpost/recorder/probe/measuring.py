"""Measures tensors. Results stay on their device until `read` fetches all of them at once."""

from __future__ import annotations

import math
from typing import Any, Iterable, Sequence

import torch

_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
HALVES = (torch.float16, torch.bfloat16)
_ORDINARY = (torch.Tensor, torch.nn.Parameter)
_aminmax = getattr(torch, "aminmax", None)


def measurable(tensor: Any) -> bool:
    """Whether it is a dense floating tensor that has values."""
    if type(tensor) not in _ORDINARY and (
        hasattr(tensor, "_local_tensor") or hasattr(tensor, "fake_mode") or "Uninit" in type(tensor).__name__
    ):
        return False
    return (
        tensor.dtype in _FLOATS
        and tensor.layout == torch.strided
        and not (tensor.is_meta or getattr(tensor, "is_nested", False))
        and tensor.numel() > 0
    )


def local(tensor: Any) -> Any:
    """This rank's values of a tensor that may be sharded or sparse."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    return tensor._values() if tensor.is_sparse else tensor


def version_of(tensor: Any) -> int:
    """It rises with each write into the tensor."""
    try:
        return int(tensor._version)
    except RuntimeError:  # made in inference mode
        return -1


def extremes(tensor: Any) -> tuple[Any, Any]:
    """The lowest and the highest value, or NaN for both. It reads the tensor once, and keeps no graph."""
    tensor = tensor.detach()
    if _aminmax is None:
        tensor = tensor.float() if tensor.dtype in HALVES and not tensor.is_cuda else tensor
        return tensor.min(), tensor.max()
    if not tensor.is_contiguous():  # aminmax would copy it
        tensor = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    low, high = _aminmax(tensor)
    return low, high


def norms(tensors: Iterable[Any]) -> list[Any]:
    """Parts whose squares add up to the square of the norm of all. A finite tensor's may overflow."""
    groups: dict[tuple[Any, Any], list[Any]] = {}
    for tensor in map(local, tensors):
        if measurable(tensor):
            groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    with torch.no_grad():
        return [torch.stack(_each_norm(group)).norm() for group in groups.values()]


def _each_norm(group: list[Any]) -> Sequence[Any]:
    if group[0].dtype in HALVES:
        try:
            return list(torch._foreach_norm(group, 2, dtype=torch.float32))
        except (AttributeError, TypeError):  # before torch 2.4
            return [tensor.float().norm() for tensor in group]
    if hasattr(torch, "_foreach_norm"):
        return list(torch._foreach_norm(group))
    return [tensor.norm() for tensor in group]


def read(scalars: Sequence[Any]) -> list[float]:
    """Fetches one-element tensors, waiting for an accelerator once however many there are."""
    groups: dict[tuple[Any, Any], list[int]] = {}
    for index, scalar in enumerate(scalars):
        groups.setdefault((scalar.device, scalar.dtype), []).append(index)
    values = [math.nan] * len(scalars)
    for on_host in (True, False):
        chosen = [indices for (device, _), indices in groups.items() if (device.type == "cpu") == on_host]
        if chosen:
            stacks = [torch.stack([scalars[index] for index in indices]) for indices in chosen]
            device = stacks[0].device
            dtype = torch.float32 if device.type == "mps" else torch.float64
            fetched = torch.cat([stack.to(device, dtype) for stack in stacks]).tolist()
            for index, value in zip((index for indices in chosen for index in indices), fetched):
                values[index] = value
    return values


# The functions below wait for the device, and are only for steps that have gone wrong.


def bad_kinds(tensor: Any) -> frozenset[str]:
    """Which of "nan", "inf" and "-inf" it holds."""
    tensor = local(tensor)
    if not measurable(tensor) or bool(torch.isfinite(tensor).all()):
        return frozenset()
    found = {"nan": tensor != tensor, "inf": tensor == math.inf, "-inf": tensor == -math.inf}
    return frozenset(kind for kind, where in found.items() if bool(where.any()))


def largest(tensor: Any) -> float:
    """The largest finite magnitude."""
    tensor = local(tensor)
    if not measurable(tensor):
        return 0.0
    sizes = (tensor.detach().float() if tensor.dtype in HALVES else tensor.detach()).abs()
    return float(sizes.masked_fill(~torch.isfinite(sizes), 0).max())


def worst(kinds: Iterable[str]) -> str:
    return next((kind for kind in ("nan", "inf", "-inf") if kind in kinds), "")


def dtype_name(dtype: Any) -> str:
    return str(dtype).replace("torch.", "")
