"""Puts the calls that a script makes outside its models on the tape, and measures those inside."""

from __future__ import annotations

import math
from threading import get_ident
from typing import Any, Callable, Protocol

import torch

from .ambient import is_compiling, is_ordinary
from .frames import where
from .gathering import GATHERS, Gatherer
from .hooked_outputs import HookedOutputs
from .measuring import measurable
from .models import is_a
from .replay import Goal
from .structures import tensors_in
from .tape import MOST_CALLS, Call, Value, calls_for, habits
from .training_state import TrainingState
from .window import Backward, scalings, terms_of, unscaled

OUTSIDE, IN_MODEL, PAUSED = "outside", "in a model", "paused"
SEES_FUNCTIONS = hasattr(torch._C, "_get_function_stack_at")
MOST_LOSS_SITES = 32
_SIGNALS_TROUBLE = {"isnan": True, "isinf": True, "isfinite": False}


class Host(Protocol):
    """What the taper reports to."""

    is_on: bool

    def safely(self, action: Callable[..., Any], *args: Any) -> Any: ...
    def meet(self, module: Any) -> None: ...
    def make_room(self) -> None: ...
    def failed_in(self, call: Call, error: Exception) -> None: ...
    def look_early(self, noticed: bool = False, passed_over: bool = False) -> None: ...


class Taper:
    def __init__(self, state: TrainingState, host: Host) -> None:
        self._state, self._host, self._tape = state, host, state.tape
        self._gatherer = Gatherer(state.tape)
        self.place = PAUSED  # until there is something to train
        self.thread: int | None = None
        self._mode: Any = None

    def is_taping(self) -> bool:
        return self.place is OUTSIDE and get_ident() == self.thread

    def unwatched(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return (
                self.run_in(PAUSED, original, *args, **kwargs)
                if self.is_taping()
                else original(*args, **kwargs)
            )

        return call

    def switch_on(self) -> None:
        if SEES_FUNCTIONS and self._mode is None:
            others = [torch._C._get_function_stack_at(i) for i in range(torch._C._len_torch_function_stack())]
            if all(
                is_a(other, ["DeviceContext"]) for other in others
            ):  # any other would remove ours as it ends
                self._mode = _mode(self)
                torch._C._push_on_torch_function_stack(self._mode)

    def switch_off(self) -> None:
        self.place = PAUSED
        self._lift()

    def _lift(self) -> bool:
        depth = torch._C._len_torch_function_stack() if self._mode else 0
        if depth and torch._C._get_function_stack_at(depth - 1) is self._mode:
            torch._C._pop_torch_function_stack()
            return True
        return False

    def run_in(self, place: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Inside a model the mode is off, so that torch takes the same paths as without the recorder."""
        before, self.place = self.place, place
        lifted = place is not OUTSIDE and self._lift()
        lowered = place is OUTSIDE and before is not OUTSIDE and self._mode is not None
        if lowered:
            torch._C._push_on_torch_function_stack(self._mode)
        try:
            return function(*args, **kwargs)
        finally:
            if self._host.is_on:
                self.place = before
                if lifted:
                    torch._C._push_on_torch_function_stack(self._mode)
            if lowered:
                self._lift()

    def opaque(self, function: Any, name: str, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A call that the tape keeps whole: `run` makes it now, and `function` makes it in a replay."""
        safely = self._host.safely
        call = safely(self._begin_opaque, function, name, args, kwargs)
        window = self._state.window
        measures = call is not None and (call.grad or (window.trained and call.training))
        hooked = self._state.hooked = HookedOutputs()
        try:
            result = self.run_in(IN_MODEL if measures else PAUSED, run, *args, **kwargs)
        except Exception as error:
            if measures:
                safely(self._host.failed_in, call, error)
            raise
        finally:
            self._state.hooked = None
        if call is not None:
            safely(self._finish_opaque, call, result, measures, hooked)
        return result

    def _begin_opaque(self, function: Any, name: str, args: Any, kwargs: Any) -> Call | None:
        if not is_ordinary():
            self._state.window.evaluated = True
            return None
        if self._tape.is_full:
            self._host.make_room()
        if isinstance(function, torch.nn.Module):
            self._host.meet(function)
        call = self._tape.begin(function, name, args, kwargs, opaque=True)
        self._state.window.trained |= torch.is_grad_enabled()
        self._state.window.evaluated |= not torch.is_grad_enabled()
        return call

    def _finish_opaque(self, call: Call, result: Any, measures: bool, hooked: HookedOutputs) -> None:
        if measures and call.is_module:
            self.measure(call.function, result)
        self._finish(call, result, None, hooked)

    def measure(self, module: Any, output: Any) -> None:
        number = self._state.table.number(module)
        if number is not None and is_ordinary():
            self._state.window.note_output(number, output)

    def function(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A torch function outside any model. Torch has taken the mode off while this runs."""
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name == "backward":
            return function(*args, **kwargs)  # backward() has a hook of its own
        safely = self._host.safely
        early = any(habits(name)) or "inplace" in kwargs
        call = safely(self._begin, function, name, args, kwargs) if early else None
        self.place = PAUSED
        try:
            result = function(*args, **kwargs)
        finally:
            self.place = OUTSIDE if self._host.is_on else PAUSED
        if call is not None:
            safely(self._finish, call, result, args[0] if args else None)
        elif (
            not early
            and result is not None
            and type(result) not in (int, torch.Size, torch.device, torch.dtype)
        ):
            safely(self._after, function, name, args, kwargs, result)
        return result

    def _begin(self, function: Any, name: str, args: Any, kwargs: Any) -> Call | None:
        tensors = [tensor for _, tensor in tensors_in((args, kwargs))]
        if not tensors or ("generator" in kwargs and kwargs["generator"] is not None) or not is_ordinary():
            return None
        if self._tape.is_ignored(tensors[:1]):
            self._state.window.changed_gradients |= habits(name)[0]
        if self._tape.is_ignored(tensors) and not any(tensor.grad_fn for tensor in tensors):
            return None
        if not torch.is_grad_enabled():  # loading weights, or averaging them, is no part of a replay
            found = map(self._tape.find, tensors)
            if not any(value and value.held is None for value in found) and not any(
                map(self._tape.recent.owner, tensors)
            ):
                return None
        if len(self._tape.calls) > 2 * MOST_CALLS or (self._tape.is_full and not self._state.window.trained):
            self._host.make_room()
        return self._tape.begin(function, name, args, kwargs, opaque=False)

    def _after(self, function: Any, name: str, args: Any, kwargs: Any, result: Any) -> None:
        if isinstance(result, (float, bool)):
            if args and self._shows_trouble(args[0], result):
                self._host.look_early(noticed=True)
        elif next(tensors_in(result[:1] if isinstance(result, list) else result), None) is None:
            return
        elif (name == "grad" and isinstance(result, torch.Tensor)) or (
            self._tape.is_ignored(t for _, t in tensors_in(args)) and not getattr(result, "grad_fn", None)
        ):
            self._tape.ignore(result)
        elif not (name in GATHERS and self._gatherer.take(name, args, result, self._state.step)):
            call = self._begin(function, name, args, kwargs)
            if call is not None:
                self._finish(call, result, args[0] if args else None)

    def _shows_trouble(self, tensor: Any, result: float) -> bool:
        """The script has seen a non-finite value, and may be about to exit."""
        value = self._tape.find(tensor)
        if value is None or not self._state.window.trained:
            return False
        if isinstance(result, float):
            return not math.isfinite(result)
        call = self._tape.maker(value)
        if call is not None and call.name in ("any", "all"):
            call = self._tape.maker(call.inputs[0])
        return call is not None and _SIGNALS_TROUBLE.get(call.name) is result

    def _finish(
        self, call: Call, result: Any, first_argument: Any, hooked: HookedOutputs | None = None
    ) -> None:
        self._tape.finish(call, result, first_argument, hooked)
        window = self._state.window
        for path, value in call.outputs.items():
            if value.scalar is not None:
                window.trained = True
                if (call.name, call.where, path) in self._state.loss_sites:
                    window.losses.append(value)

    def backward(self, tensors: Any) -> None:
        tape, window = self._tape, self._state.window
        roots = [tensor for _, tensor in tensors_in(tensors) if measurable(tensor)]
        if not roots or not is_ordinary():
            return
        values = [tape.value(root) for root in roots]
        raw = unscaled(tape, values[0])
        loss = raw.scalar if raw.scalar is not None else roots[0].detach().float().sum()
        goal = Goal(calls_for(values, tape.calls), values)
        if not goal.calls:  # the tape didn't see how the loss was computed
            goal = self._state.outputs_goal(
                window.backwards[-1].position if window.backwards else window.start
            )
        window.backwards.append(Backward(goal, loss, terms_of(tape, raw), where(), tape.position))
        window.trained = True
        used = {value for call in goal.calls for value in call.outputs.values()}
        window.losses = [value for value in window.losses if value not in used]
        for value in scalings(tape, values[0]):
            self._learn_site(value)

    def _learn_site(self, loss: Value) -> None:
        call = self._tape.maker(loss)
        if call is not None and len(self._state.loss_sites) < MOST_LOSS_SITES:
            self._state.loss_sites.update(
                (call.name, call.where, path) for path, value in call.outputs.items() if value is loss
            )


def _mode(taper: Taper) -> Any:
    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if is_compiling() or taper.place is not OUTSIDE:
                return function(*args, **(kwargs or {}))
            return taper.function(function, args, kwargs or {})

    return Mode()
