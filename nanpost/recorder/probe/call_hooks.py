"""Hooks on the calls that the tape keeps whole: modules, compiled code and custom autograd functions."""

from __future__ import annotations

import functools
from threading import get_ident
from typing import Any

import torch

from .ambient import is_compiling
from .models import is_a
from .patches import Function, Patches
from .taping import IN_MODEL, OUTSIDE, PAUSED
from .watcher import Watcher

# Their outputs say nothing new, and in a transformer they are a quarter of all.
_PASS_THROUGH = (torch.nn.Dropout, torch.nn.Identity)


class CallHooks:
    def __init__(self, watcher: Watcher, patches: Patches) -> None:
        self._watcher, self._taper, self._patches = watcher, watcher.taper, patches
        patches.add(torch.nn.Module, "__call__", self._module_call)
        if hasattr(torch, "compile"):
            patches.add(torch, "compile", self._compile)
            patches.add(torch.autograd.Function, "apply", self._custom_function)
            patches.add(torch.jit.ScriptFunction, "__call__", self._script_function)

    def _module_call(self, original: Function) -> Function:
        watcher, taper = self._watcher, self._taper
        compiled = self._as_compiled(original)

        def run(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_compiled = (
                type(module).__name__ == "OptimizedModule" or "_compiled_call_impl" in module.__dict__
            )
            call = compiled if is_compiled else original
            if watcher.tracer is None:
                result = call(module, *args, **kwargs)
            else:
                result = watcher.tracer.call_module(call, module, *args, **kwargs)
            if watcher.hooked is not None and watcher.hooked.wants(module):
                watcher.safely(watcher.hooked.add, module, result)
            return result

        def __call__(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            # The compiler got hold of this function earlier, or compiles one from before the recorder.
            if is_compiling() or self._patches.are_suspended:
                return original(module, *args, **kwargs)
            place = taper.place
            if get_ident() != taper.thread or (place is OUTSIDE and _only_wraps(module)):
                return original(module, *args, **kwargs)
            if place is OUTSIDE:
                if is_a(module, ["DataParallel"]) and len(module.device_ids) > 1:
                    watcher.safely(watcher.limit, "threads")
                return taper.opaque(
                    module, type(module).__name__, functools.partial(run, module), args, kwargs
                )
            result = run(module, *args, **kwargs)
            if place is IN_MODEL and type(module) not in _PASS_THROUGH:
                watcher.safely(taper.measure, module, result)
            return result

        return __call__

    def _as_compiled(self, compiled: Function) -> Function:
        """The compiler must see torch as it is, or it would compile the hooks too."""

        def run(*args: Any, **kwargs: Any) -> Any:
            if self._patches.are_suspended or self._watcher.is_replaying:
                return compiled(*args, **kwargs)
            if self._taper.place is IN_MODEL:
                self._watcher.safely(self._watcher.limit, "compile")
            with self._patches.suspended():
                return self._taper.run_in(PAUSED, compiled, *args, **kwargs)

        return run

    def _compile(self, original: Function) -> Function:
        def compile(model: Any = None, **options: Any) -> Any:
            if model is None:
                return functools.partial(compile, **options)
            with self._patches.suspended():
                compiled = original(model, **options)
            if isinstance(compiled, (torch.nn.Module, type)):
                return compiled
            unwatched = self._as_compiled(compiled)

            @functools.wraps(compiled)
            def call(*args: Any, **kwargs: Any) -> Any:
                if self._patches.are_suspended or get_ident() != self._taper.thread:
                    return compiled(*args, **kwargs)
                if self._taper.place is OUTSIDE:
                    return self._taper.opaque(model, "compiled", unwatched, args, kwargs)
                return unwatched(*args, **kwargs)

            return call

        return compile

    def _custom_function(self, original: Function) -> Function:
        def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._taper.is_taping():
                return original(cls, *args, **kwargs)
            run = functools.partial(original, cls)
            again = (lambda _, *tensors: tensors) if cls.__name__ == "_DDPSink" else run
            return self._taper.opaque(again, cls.__name__, run, args, kwargs)

        return apply

    def _script_function(self, original: Function) -> Function:
        def __call__(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._taper.is_taping():
                return original(function, *args, **kwargs)
            run = functools.partial(original, function)
            return self._taper.opaque(run, function.name, run, args, kwargs)

        return __call__


def _only_wraps(module: Any) -> bool:
    """The tape looks through DDP, so that a replay needs no other rank, and through Lightning's detour."""
    if type(module).__name__ == "DistributedDataParallel":
        return True
    return "forward" in module.__dict__ and hasattr(type(module), "training_step")
