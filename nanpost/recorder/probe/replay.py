"""Runs part of a step again from the tape, with one change."""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, NamedTuple

import torch

from .ambient import autocast_as, reseed
from .hooked_outputs import HookedOutputs
from .measuring import HALVES, bad_kinds, local
from .models import Buffers, Models
from .operations import Operation
from .standins import StandIns, alone, patched, quietly
from .structures import replaced, tensors_in
from .surroundings import put_back
from .tape import Call, Value
from .tracer import Tracer

# Other ranks wait meanwhile, and NCCL gives up after ten minutes.
MOST_SECONDS = 180
MOST_COPIED = 2**26  # elements; a larger tensor from outside the step is a data set, and is only read


@dataclass(eq=False)
class Goal:
    """What to compute again, and what counts as failing."""

    calls: list[Call]
    targets: list[Value]
    backward: bool = False  # the gradients must be finite too
    spoiled_buffers: list[tuple[Any, str]] = field(default_factory=list)  # and these buffers
    allows_inf: bool = False  # the targets are a model's outputs, which may hold masks
    error: type | None = None  # the exception that the step raised

    @property
    def leaves(self) -> list[Value]:
        """The values from outside the step, but for weights, in the order of use."""
        found = dict.fromkeys(value for call in self.calls for value in call.inputs if value.held is not None)
        return [value for value in found if not isinstance(value.held, torch.nn.Parameter)]


class Change(NamedTuple):
    data: Mapping[Value, Any] = {}
    float32: bool = False
    cpu: bool = False
    plain_attention: bool = False
    weight_factor: float = 1.0
    seed: int | None = None  # for other random numbers than the step had


class Outcome(NamedTuple):
    finite: bool | None  # None: it could not be run
    problem: str = ""
    end: Operation | None = None  # in a trace: what made the value that failed


class Replayer:
    def __init__(self, models: Models, buffers: Buffers | None, trained: list[Any], host: Any) -> None:
        self._trained = trained  # the optimizers' weights, some of which may be in no module
        self._models, self._buffers = models, buffers
        self._host = host  # its `tracer` is told of each module call
        self._deadline = time.monotonic() + MOST_SECONDS
        self.collectives: list[str] = []  # those that were imitated
        self.drew_other_numbers = False  # from a generator that the script keeps for itself
        self.labels: dict[Value, tuple[str, Any]] = {}

    def tracer(self, watched: tuple[Any, ...] | None = None) -> Tracer:
        return Tracer(self._models, Replayer._run_call.__code__, watched)

    def run(self, goal: Goal, change: Change | None = None, tracer: Tracer | None = None) -> Outcome:
        if time.monotonic() > self._deadline:
            return Outcome(None, f"the replays took more than {MOST_SECONDS} s")
        change = change or Change()
        called = [module for call in goal.calls if call.is_module for module in call.function.modules()]
        modules = list({id(module): module for module in (*self._models.modules(), *called)}.values())
        stand_ins = StandIns(modules, self._buffers, lambda tensor: _converted(tensor, change))
        settings = _settings(change, self._deadline)
        arguments = [one for call in goal.calls for one in (*call.arguments[0], *call.arguments[1].values())]
        around = put_back(modules, arguments, self._note_drawn)
        self._host.is_replaying = True
        try:
            with around, quietly(), alone(self.collectives), stand_ins.in_place(self._trained), settings:
                return self._run(goal, change, stand_ins, modules, tracer)
        except Exception as error:
            if goal.error and type(error) is goal.error:
                return Outcome(False, end=tracer.operations[-1] if tracer and tracer.operations else None)
            return Outcome(None, f"{type(error).__name__}: {str(error).strip()[:160]}".splitlines()[0])
        finally:
            self._host.tracer, self._host.is_replaying, self._host.hooked = None, False, None

    def _note_drawn(self) -> None:
        self.drew_other_numbers = True

    def _run(
        self, goal: Goal, change: Change, stand_ins: StandIns, modules: list[Any], tracer: Tracer | None
    ) -> Outcome:
        values: dict[Value, Any] = {}
        for value in dict.fromkeys(value for call in goal.calls for value in call.inputs):
            if isinstance(value.held, torch.nn.Parameter):
                values[value] = stand_ins.of(value.held)
            elif value.held is not None:
                values[value] = _fresh(change.data.get(value, value.held), value.foreign, change)
        _mend_carried_state(goal, change)
        if tracer:
            self._label(tracer, values, modules)
        last_use = {value: call for call in goal.calls for value in call.inputs if value not in goal.targets}
        self._host.tracer = tracer
        with tracer.active() if tracer else contextlib.nullcontext():
            for call in goal.calls:
                if tracer:
                    tracer.caller = call.where
                hooked = self._host.hooked = HookedOutputs(call.hooked)
                outputs = dict(hooked.beside(self._run_call(call, values, change)))
                values.update(
                    (value, outputs[path]) for path, value in call.outputs.items() if path in outputs
                )
                for value in call.inputs:
                    if last_use.get(value) is call:
                        values.pop(value, None)
            results = [values[target] for target in goal.targets]
            if goal.backward:
                with autocast_as(()):
                    torch.autograd.backward(results, [torch.ones_like(result) for result in results])
        if goal.allows_inf:
            results = [result for result in results if "nan" in bad_kinds(result)]
        results += [module._buffers[key] for module, key in goal.spoiled_buffers]
        if goal.backward:
            results += [
                local(new.grad) for _, new in stand_ins.pairs() if new.is_leaf and new.grad is not None
            ]
            results += [weight.grad for weight in self._trained if weight.grad is not None]
        bad = [result for result in results if bad_kinds(result)]
        return Outcome(not bad, end=tracer.maker(bad[0]) if bad and tracer else None)

    def _run_call(self, call: Call, values: dict[Value, Any], change: Change) -> Any:
        args, kwargs = replaced(call.arguments, Value, values.__getitem__, depth=-2)
        function = call.function
        if change.cpu or change.float32:
            args, kwargs = _with_options(args, kwargs, change)
        if call.chance:
            call.chance.restore()
            if change.seed is not None:
                reseed(change.seed + call.position)
        if call.is_module and function.training != call.training:
            function.train(call.training)
        with torch.set_grad_enabled(call.grad), autocast_as(call.autocasts):
            result = function(*args, **kwargs)
        return args[0] if result is None and call.writes is not None else result

    def _label(self, tracer: Tracer, values: dict[Value, Any], modules: list[Any]) -> None:
        for value, held in values.items():
            for path, tensor in tensors_in(held):
                role, name = self.labels.get(value, ("foreign" if value.foreign else "constant", None))
                is_weight = isinstance(tensor, torch.nn.Parameter)
                tracer.label(tensor, *(("weight", "a parameter") if is_weight else (role, path[1:] or name)))
        label_models(tracer, self._models, modules)


def label_models(tracer: Tracer, models: Models, modules: list[Any]) -> None:
    for module in reversed(modules):
        plain = {key: held for key, held in module.__dict__.items() if type(held) is torch.Tensor}
        for role, tensors in (("buffer", plain), ("weight", module._parameters), ("buffer", module._buffers)):
            for key, tensor in tensors.items():
                if tensor is not None and "Uninit" not in type(tensor).__name__:
                    tracer.label(tensor, role, models.tensor_name(module, key))


def _mend_carried_state(goal: Goal, change: Change) -> None:
    """As it was before the first call that used it. The stand-ins put the present state back."""
    for carried in (carried for call in goal.calls for carried in call.carried):
        if carried.was_spoiled():
            carried.module().__dict__[carried.key] = _fresh(carried.value, False, change)


def _converted(tensor: Any, change: Change) -> Any:
    is_weight = isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point()
    tensor = tensor.detach()
    tensor = tensor.cpu() if change.cpu else tensor
    tensor = tensor.float() if change.float32 and tensor.dtype in HALVES else tensor
    return tensor * change.weight_factor if is_weight and change.weight_factor != 1 else tensor


def _fresh(held: Any, foreign: bool, change: Change) -> Any:
    def copy(tensor: Any) -> Any:
        new = _converted(tensor, change)
        new = new.clone() if new.numel() <= MOST_COPIED else new
        with torch.enable_grad():
            return new.requires_grad_().clone() if foreign else new.requires_grad_(tensor.requires_grad)

    return replaced(held, torch.Tensor, copy)


def _with_options(args: Any, kwargs: Any, change: Change) -> Any:
    return replaced((args, kwargs), (torch.device, torch.dtype, str), lambda option: _option(option, change))


def _option(option: Any, change: Change) -> Any:
    if isinstance(option, torch.dtype):
        return torch.float32 if change.float32 and option in HALVES else option
    is_device = isinstance(option, torch.device) or option.split(":")[0] in ("cuda", "mps", "xpu")
    return "cpu" if change.cpu and is_device else option


@contextlib.contextmanager
def _settings(change: Change, deadline: float) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(autocast_as(()))
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if hasattr(torch.autograd, "set_multithreading_enabled"):  # the hooks follow one thread
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        if hasattr(torch.cuda, "CUDAGraph"):
            stack.enter_context(patched(torch.cuda.CUDAGraph, "replay", _refuse_graph))
        if change.float32:
            for name in ("set_autocast_enabled", "set_autocast_cpu_enabled"):
                if hasattr(torch, name):
                    stack.enter_context(patched(torch, name, lambda *_: None))
        if (change.float32 or change.cpu) and hasattr(torch.overrides, "TorchFunctionMode"):
            stack.enter_context(_inside_models(change, deadline))
        if change.plain_attention:
            from torch.nn import attention

            stack.enter_context(attention.sdpa_kernel(attention.SDPBackend.MATH))
        yield


def _refuse_graph(_: Any) -> None:
    raise RuntimeError("the step runs a CUDA graph, which would change the real weights' gradients")


def _inside_models(change: Change, deadline: float) -> Any:
    """Makes the change also where the model's own code asks for half precision or for the GPU."""

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if change.float32 and function in (torch.Tensor.half, torch.Tensor.bfloat16):
                return args[0].float()
            if change.cpu and time.monotonic() > deadline:  # one pass on the CPU can take minutes
                raise TimeoutError
            if change.cpu and function is torch.Tensor.cuda:
                return args[0].cpu()
            args, kwargs = _with_options(args, kwargs or {}, change)
            return function(*args, **kwargs)

    return Mode()
