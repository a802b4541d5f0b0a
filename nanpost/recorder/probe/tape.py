"""The calls of the current step, kept so that they can be run again.

The tape holds outermost calls only: a model's whole forward pass is one call, and so is each torch function
that runs outside any module. It keeps the tensors that come from outside the step, and no activations.
"""

from __future__ import annotations

import re
import weakref
from functools import lru_cache
from typing import Any, Iterable

import torch

from .ambient import Chance, autocasts
from .batches import Batch, RecentBatches, is_list_of_samples
from .carried import Carried, CarriedState
from .frames import Where, where
from .hooked_outputs import HookedOutputs
from .measuring import measurable, version_of
from .structures import replaced, tensors_in

MOST_CALLS = 20_000  # older ones are dropped, in a loop that runs long without an optimizer step
MOST_HELD_BYTES = 2**30
MOST_LOOKED_BACK = 50
MOST_COPIED = 2**22  # elements of an outside tensor that is copied before the step writes into it
_RANDOM = re.compile(
    "rand|normal_?$|bernoulli|dropout|multinomial|gumbel|poisson|uniform|exponential|rrelu|sample|gamma|dirichlet|attention"
)
_WRITES = re.compile(r"__(setitem|i(add|sub|mul|truediv|floordiv|div|pow|mod|and|or|xor))__|.*[^_]_")


class Value:
    """A tensor, as the tape knows it."""

    __slots__ = ("batch", "derived", "foreign", "held", "original", "position", "root", "scalar", "version")

    def __init__(self, position: int) -> None:
        self.position = position
        self.held: Any = None  # the tensor itself, if no call on the tape made it
        self.original: Any = None  # differs from `held` where that is a copy
        self.version = 0
        self.root: Value | None = None  # the value whose memory it shares
        self.batch: Batch | None = None
        self.derived = False  # computed from a batch
        self.foreign = False  # it has a graph that the tape didn't see
        self.scalar: Any = None  # a copy, if it may be a loss


class Call:
    __slots__ = (
        "arguments",
        "autocasts",
        "carried",
        "chance",
        "function",
        "grad",
        "hooked",
        "inputs",
        "name",
        "outputs",
        "position",
        "training",
        "where",
        "writes",
    )

    def __init__(self, function: Any, name: str) -> None:
        self.function, self.name = function, name
        self.position = 0
        self.arguments: Any = None  # (args, kwargs), with Values in place of tensors
        self.inputs: list[Value] = []
        self.outputs: dict[tuple[Any, ...], Value] = {}
        self.writes: Value | None = None
        self.where: Where = where()
        self.grad: bool = torch.is_grad_enabled()
        self.autocasts = autocasts()
        self.chance: Chance | None = None
        self.carried: list[Carried] = []
        self.hooked: frozenset[int] = frozenset()  # the ids of the modules in it that have a forward hook
        self.training: bool | None = function.training if self.is_module else None

    @property
    def is_module(self) -> bool:
        return isinstance(self.function, torch.nn.Module)


@lru_cache(maxsize=2048)
def habits(name: str) -> tuple[bool, bool]:
    """Whether a torch function writes into its first argument, and whether it draws random numbers."""
    return bool(_WRITES.fullmatch(name)) and name != "requires_grad_", bool(_RANDOM.search(name))


def _root(value: Value) -> Value:
    return value.root or value


class Tape:
    def __init__(self, recent: RecentBatches) -> None:
        self.recent = recent
        self.calls: list[Call] = []
        self.used: list[Batch] = []  # by the calls of this step
        self.position = 0
        self._values: dict[int, tuple[Any, Value]] = {}
        self._gradients: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._held_bytes = 0
        self._carried = CarriedState()

    def find(self, tensor: Any) -> Value | None:
        reference, value = self._values.get(id(tensor), (None, None))
        return (
            value if value and (value.original is tensor or (reference and reference() is tensor)) else None
        )

    def value(self, tensor: Any) -> Value:
        value = self.find(tensor) or (self._attribute(tensor) if tensor.grad_fn is not None else None)
        if value is None:
            value = Value(self.position)
            value.foreign = tensor.grad_fn is not None
            value.held = value.original = tensor.detach() if value.foreign else tensor
            value.version = version_of(tensor)
            self._values[id(tensor)] = (weakref.ref(tensor) if value.foreign else None, value)
            if not isinstance(tensor, torch.nn.Parameter):
                self._belongs(value, self.recent.owner(tensor))
                self._held_bytes += tensor.numel() * tensor.element_size()
        return value

    def _attribute(self, tensor: Any) -> Value | None:
        """A module may keep a result, such as an auxiliary loss, as an attribute instead of returning it."""
        for made in [call for call in self.calls[-MOST_LOOKED_BACK:] if call.is_module][::-1]:
            for module in made.function.modules():
                for key, held in module.__dict__.items():
                    if held is tensor:
                        call = Call(getattr, key)
                        call.arguments, call.inputs = ((module, key), {}), list(made.outputs.values())
                        self.finish(call, tensor)
                        return call.outputs[()]
        return None

    def _belongs(self, value: Value, batch: Batch | None) -> None:
        value.batch, value.derived = batch, batch is not None
        if batch and batch not in self.used:
            self.used.append(batch)

    def ignore(self, result: Any) -> None:
        """Gradients, and what is computed from them, are no part of a replay and must not be kept alive."""
        for _, tensor in tensors_in(result):
            self._gradients[id(tensor)] = tensor

    def is_ignored(self, tensors: Iterable[Any]) -> bool:
        return bool(self._gradients) and any(id(tensor) in self._gradients for tensor in tensors)

    def begin(self, function: Any, name: str, args: Any, kwargs: Any, opaque: bool) -> Call | None:
        """`opaque` marks code that the tape can't see into, such as a module. None: not worth keeping."""
        call = Call(function, name)

        def note(tensor: Any) -> Value:
            call.inputs.append(self.value(tensor))
            return call.inputs[-1]

        if call.is_module:
            args = [self._samples(call, argument) for argument in args]
            call.carried = self._carried.before_call(function) if call.grad else []
        call.arguments = replaced((args, dict(kwargs)), torch.Tensor, note, depth=-2)
        writes, is_random = (False, True) if opaque else habits(name)
        if is_random:
            call.chance = Chance.now()
        if (writes or (kwargs.get("inplace") and not opaque)) and call.inputs:
            call.writes = call.inputs[0]
            if not self._protect(call):
                for value in call.inputs:  # loading a checkpoint must not keep it in memory
                    if value.position == self.position and value.batch is None:
                        self._values.pop(id(value.original), None)
                return None
        return call

    def _samples(self, call: Call, argument: Any) -> Any:
        """A list of dicts, as detectron2 passes, is a batch of its own: a loader may have regrouped it."""
        if not is_list_of_samples(argument):
            return argument
        known = [self.find(tensor) for _, tensor in tensors_in(argument)]
        if not known or any(value and value.held is None for value in known):
            return argument
        value = Value(self.position)
        value.held = value.original = [dict(sample) for sample in argument]
        self._belongs(value, self.recent.regrouped(value.held))
        call.inputs.append(value)
        return value

    def _protect(self, call: Call) -> bool:
        """A write into an outside tensor is replayed on a copy, or else taken as part of that tensor."""
        target = _root(call.inputs[0])
        if target.held is None or target.held is not target.original:
            return True
        if target.foreign:
            target.held = target.held.clone()
            return True
        computed = any(value.held is None and _root(value) is not target for value in call.inputs[1:])
        if computed and not target.held.requires_grad and target.held.numel() <= MOST_COPIED:
            target.held = target.held.clone()
            return True
        target.version = -1
        return False

    def finish(
        self, call: Call, result: Any, first_argument: Any = None, hooked: HookedOutputs | None = None
    ) -> None:
        if call.writes is not None:
            result = first_argument if result is None else result
        elif result is first_argument and result is not None:
            return  # `to`, `float` or `contiguous`, with nothing to do
        derived = any(value.derived for value in call.inputs)
        call.hooked = hooked.modules if hooked else frozenset()
        for path, tensor in hooked.beside(result) if hooked else tensors_in(result):
            value = call.outputs[path] = Value(self.position)
            value.derived = derived
            shares = call.writes is not None or tensor._base is not None or call.name in ("detach", "data")
            if shares and call.inputs and first_argument is not None:
                value.root = _root(call.inputs[0])
            if tensor.requires_grad and tensor.numel() == 1 and measurable(tensor):
                value.scalar = tensor.detach().reshape(()).clone()
            self._values[id(tensor)] = (weakref.ref(tensor), value)
        if call.outputs or call.is_module:
            call.position = self.position
            self.calls.append(call)
            self.position += 1

    @property
    def is_full(self) -> bool:
        return len(self.calls) > MOST_CALLS or self._held_bytes > MOST_HELD_BYTES

    def maker(self, value: Value) -> Call | None:
        index = value.position - (self.position - len(self.calls))
        return self.calls[index] if value.held is None and 0 <= index < len(self.calls) else None

    def drop_before(self, position: int) -> None:
        """Tensors from dropped calls count as outside tensors from here on."""
        self.calls = [call for call in self.calls if call.position >= position]
        kept = self._values.items() if self.calls else ()
        self._values = {key: entry for key, entry in kept if entry[1].position >= position}
        self._held_bytes = 0
        self._carried.begin_step()


def was_overwritten(value: Value) -> bool:
    """Whether an outside tensor has changed since the step used it, in a way that the tape didn't see."""
    is_original = value.held is value.original and isinstance(value.held, torch.Tensor)
    return is_original and value.version >= 0 and version_of(value.held) != value.version


def calls_for(targets: Iterable[Value], calls: list[Call]) -> list[Call]:
    """The calls that the targets depend on, in order."""
    needed = set(targets)
    memory = {_root(value) for value in needed}
    chosen = []
    for call in reversed(calls):
        written = call.writes is not None and _root(call.writes) in memory
        if written or not needed.isdisjoint(call.outputs.values()):
            chosen.append(call)
            needed.update(call.inputs)
            memory.update(map(_root, call.inputs))
    return chosen[::-1]
