"""What is wrong with a step, and which part of the tape to run again for it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Iterator

import torch

from .ambient import draws_unseen
from .measuring import bad_kinds
from .models import Buffers
from .replay import Goal
from .tape import Call, Value, calls_for, was_overwritten
from .training_state import TrainingState
from .updates import Watched
from .window import Reading


@dataclass
class Trouble:
    reading: Reading
    buffers: Buffers  # as they are now
    watched: Watched | None = None
    bad_gradients: bool = False
    is_scaled: bool = False  # a loss scaler will skip a step with such gradients
    raised: tuple[Call, type] | None = None
    noticed: bool = False  # the script saw a non-finite value itself, or has ended
    spoiled_buffers: list[tuple[Any, str]] = field(default_factory=list)

    @property
    def is_of_gradients(self) -> bool:
        return self.bad_gradients and not self.reading.has_bad_loss


def was_noticed(state: TrainingState, trouble: Trouble) -> bool:
    """Whether a step that never reached backward() had gone wrong."""
    reading = trouble.reading
    if not trouble.noticed or state.window.backwards:
        return False
    if any(math.isnan(reading.peaks[number]) for number in state.newly_bad_modules(reading)):
        return True
    return not state.loss_sites and _bad_scalar(state) is not None


def suspect_goals(state: TrainingState, trouble: Trouble) -> Iterator[Goal]:
    """What may have failed, the likeliest first."""
    calls, window, reading = state.tape.calls, state.window, trouble.reading
    bad = [b.goal for b, loss in zip(window.backwards, reading.losses) if not math.isfinite(loss)]
    unused = [value for value, loss in zip(window.losses, reading.unused_losses) if not math.isfinite(loss)]
    scalar = unused[0] if unused else None if bad or trouble.bad_gradients else _bad_scalar(state)
    has_new_inf = bool(state.newly_bad_modules(reading))
    if trouble.raised:
        call, error = trouble.raised
        yield Goal([*calls_for(call.inputs, calls), call], [], error=error)
    elif bad:
        yield replace(bad[0], allows_inf=bad[0].allows_inf and not has_new_inf)
    elif scalar is not None:
        yield Goal(calls_for([scalar], calls), [scalar])
    elif trouble.bad_gradients:
        yield from (replace(b.goal, backward=True) for b in window.backwards if not b.goal.allows_inf)
    elif trouble.spoiled_buffers:
        for call in calls:
            if call.is_module and call.position >= window.start:
                yield Goal(
                    [*calls_for(call.inputs, calls), call], [], spoiled_buffers=trouble.spoiled_buffers
                )
    else:
        yield state.outputs_goal(window.start)


def _bad_scalar(state: TrainingState) -> Value | None:
    """The last non-finite number of the step that could have become its loss."""
    window = state.window
    made = [
        value for call in state.tape.calls if call.position >= window.start for value in call.outputs.values()
    ]
    return next((value for value in made[::-1] if value.scalar is not None and bad_kinds(value.scalar)), None)


def is_exact(state: TrainingState, goals: list[Goal]) -> bool:
    touched = state.window.changed_gradients or len(goals) > 1
    unseen = any(value.foreign or was_overwritten(value) for goal in goals for value in goal.leaves)
    unseen = unseen or any(map(draws_unseen, state.models.modules()))
    # A replay gives no gradient to a plain tensor, and doesn't hold an evaluation that changed the buffers.
    trained = (weight for watched in state.optimizers.values() for weight in watched.weights())
    unseen = unseen or not all(isinstance(weight, torch.nn.Parameter) for weight in trained)
    return not (unseen or goals[0].spoiled_buffers or (touched and goals[0].backward) or goals[0].allows_inf)
