"""Hooks on backward(), the optimizer and the loss scaler, which mark the steps."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch

from .measuring import local
from .models import instances_of
from .patches import Function, Patches
from .taping import OUTSIDE, PAUSED
from .updates import weights_of
from .watcher import Watcher


class StepHooks:
    def __init__(self, watcher: Watcher, patches: Patches) -> None:
        self._watcher, self._taper, self._patches = watcher, watcher.taper, patches
        self._is_stepping = False
        self._has_optimizer = False
        self._adopted: weakref.WeakSet[Any] = weakref.WeakSet()
        scaler = getattr(getattr(torch, "amp", None), "GradScaler", None) or torch.cuda.amp.GradScaler
        patches.add(torch.autograd, "backward", self._backward)
        patches.add(torch.optim.Optimizer, "__init__", self._optimizer_init)
        patches.add(torch.nn.utils, "clip_grad_norm_", self._clip)
        if hasattr(torch.nn.utils, "clip_grads_with_norm_"):  # accelerate, and so Trainer, clips with this
            patches.add(torch.nn.utils, "clip_grads_with_norm_", self._clip_with_norm)
        patches.add(scaler, "step", self._scaler_step)
        for owner, name in (
            (torch.optim.Optimizer, "zero_grad"),
            (torch.nn.Module, "zero_grad"),
            (torch.nn.Module, "state_dict"),
            (scaler, "unscale_"),
            (scaler, "update"),
        ):
            patches.add(owner, name, self._taper.unwatched)

    def adopt_optimizers(self) -> None:
        """For a notebook, where they may have been made before the recorder began."""
        for optimizer in instances_of(torch.optim.Optimizer):
            if "param_groups" in optimizer.__dict__:
                self._patches.add(type(optimizer), "step", self._step)
                self._adopted.add(optimizer)
                self._watcher.arm()
            if "step" in optimizer.__dict__:  # a scheduler's wrapper, which holds the class's earlier method
                self._patches.add(optimizer, "step", functools.partial(self._own_step, optimizer))

    def _clip(self, original: Function) -> Function:
        unwatched = self._taper.unwatched(original)

        def clip_grad_norm_(*args: Any, **kwargs: Any) -> Any:
            norm = unwatched(*args, **kwargs)
            if self._taper.is_taping():
                self._watcher.safely(self._note_norm, norm)
            return norm

        return clip_grad_norm_

    def _clip_with_norm(self, original: Function) -> Function:
        unwatched = self._taper.unwatched(original)

        def clip_grads_with_norm_(
            parameters: Any, max_norm: Any, total_norm: Any, *args: Any, **kwargs: Any
        ) -> Any:
            if self._taper.is_taping():
                self._watcher.safely(self._note_norm, total_norm)
            return unwatched(parameters, max_norm, total_norm, *args, **kwargs)

        return clip_grads_with_norm_

    def _note_norm(self, norm: Any) -> None:
        self._watcher.window.norm_before_clipping = local(norm).detach().reshape(())

    def _backward(self, original: Function) -> Function:
        watcher, taper = self._watcher, self._taper

        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if taper.thread is None:
                watcher.safely(watcher.arm)
            if taper.is_taping():
                watcher.safely(watcher.leave_if_captured)
            if not taper.is_taping():
                return original(tensors, *args, **kwargs)
            watcher.safely(taper.backward, tensors)
            result = taper.run_in(PAUSED, original, tensors, *args, **kwargs)
            if not self._has_optimizer and watcher.safely(self._updates_itself):
                watcher.safely(watcher.before_update, None)
            watcher.stop_if_asked()
            return result

        return backward

    def _updates_itself(self) -> bool:
        """An optimizer left over from an earlier cell of a notebook may belong to another model."""
        known = self._watcher.models.parameters()
        weights = (weight for optimizer in self._adopted for weight in weights_of(optimizer))
        self._has_optimizer = any(id(weight) in known or not known for weight in weights)
        return not self._has_optimizer

    def _optimizer_init(self, original: Function) -> Function:
        def __init__(optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            if not self._watcher.is_replaying:
                self._watcher.safely(self._watch_optimizer, optimizer)

        return __init__

    def _watch_optimizer(self, optimizer: Any) -> None:
        self._has_optimizer = True
        self._patches.add(type(optimizer), "step", self._step)
        self._watcher.arm()

    def _step(self, original: Function) -> Function:
        def step(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._stepping(optimizer, None, functools.partial(original, optimizer), args, kwargs)

        return step

    def _own_step(self, optimizer: Any, original: Function) -> Function:
        return lambda *args, **kwargs: self._stepping(optimizer, None, original, args, kwargs)

    def _scaler_step(self, original: Function) -> Function:
        # A scaler skips an ordinary optimizer but calls a fused one, so its steps are counted here.
        def step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            return self._stepping(
                optimizer, scaler, functools.partial(original, scaler, optimizer), args, kwargs
            )

        return step

    def _stepping(self, optimizer: Any, scaler: Any, run: Function, args: Any, kwargs: Any) -> Any:
        watcher, taper = self._watcher, self._taper
        if not self._patches.are_suspended and taper.is_taping():
            watcher.safely(watcher.leave_if_captured)
        if self._is_stepping or self._patches.are_suspended or not taper.is_taping():
            return run(*args, **kwargs)
        closure: Any = kwargs.get("closure") or (args[0] if args and callable(args[0]) else None)
        is_checked = False

        def check() -> None:
            nonlocal is_checked
            if not is_checked:
                is_checked = True
                watcher.safely(watcher.before_update, optimizer, scaler)

        def watched_closure() -> Any:
            """Lightning computes the whole step in here. Of L-BFGS's several calls, the first is watched."""
            result = closure() if is_checked else taper.run_in(OUTSIDE, closure)
            check()
            return result

        if closure is None:
            check()
        elif "closure" in kwargs:
            kwargs = {**kwargs, "closure": watched_closure}
        else:
            args = (watched_closure, *args[1:])
        self._is_stepping = True
        try:
            result = taper.run_in(PAUSED, run, *args, **kwargs)
        finally:
            self._is_stepping = False
        check()
        watcher.safely(watcher.after_update, optimizer)
        watcher.stop_if_asked()
        return result
