"""Follows the training from step to step, and decides when something has gone wrong."""

from __future__ import annotations

import contextlib
import math
import re
import sys
import threading
import traceback
from typing import Any, Callable

import torch

from .ambient import has_device_failed, is_capturing
from .batches import Batch
from .incidents import Incidents
from .live import LiveTrace
from .measuring import bad_kinds, norms
from .models import Buffers
from .options import Options
from .step_rows import StepRows
from .tape import Call
from .taping import OUTSIDE, PAUSED, Taper
from .training_state import TrainingState
from .trouble import Trouble
from .updates import Update, Watched, weights_of
from .window import Reading, Window

_SAYS_NONFINITE = re.compile(r"\b(nans?|infs?|infinite|(non-?|not )finite)\b", re.IGNORECASE)


class Stopped(SystemExit):
    """`--stop` ends the job. It is no Exception, so that a script's retry loop lets it pass."""


class Watcher(TrainingState):
    def __init__(self, options: Options, on_finding: Callable[[], object] | None = None) -> None:
        super().__init__(options, on_finding)
        self.is_on = True
        self.taper = Taper(self, self)
        self.live = LiveTrace(self)
        self.incidents = Incidents(self, self.live)
        self._rows = StepRows(self)
        self._buffer_slots: list[Any] = []
        self._is_between_steps = False

    def safely(self, action: Callable[..., Any], *args: Any) -> Any:
        """Runs the recorder's own code, which must never end the training."""
        if not self.is_on:
            return None
        try:
            if self.taper.is_taping():
                return self.taper.run_in(PAUSED, action, *args)
            return action(*args)
        except Exception as error:
            self._give_up(error)
            return None

    def _give_up(self, error: Exception) -> None:
        if has_device_failed():
            self._stand_down("device", "the GPU reported an error, and nothing more can be read from it")
            return
        self.switch_off()
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        sys.stderr.write(f"nanpost: the recorder failed and is off; the training goes on. {reason}\n")
        with contextlib.suppress(OSError):
            self.journal.event("off", step=self.step, reason=reason, traceback=traceback.format_exc())

    def leave_if_captured(self) -> None:
        """A CUDA graph runs its steps without Python, and a read from the device would break its capture."""
        if is_capturing():
            self._stand_down("graph", "it can't follow steps that run in a CUDA graph")

    def _stand_down(self, topic: str, why: str) -> None:
        self.switch_off()
        sys.stderr.write(f"nanpost: the recorder is off from step {self.step}: {why}.\n")
        with contextlib.suppress(OSError, RuntimeError):  # a new record asks the device for its name
            self.limit(topic)

    def switch_off(self) -> None:
        self.is_on = False
        self.taper.switch_off()
        self.taper.thread = None
        self.live.end(clean=False)
        self.tape.drop_before(self.tape.position + 1)
        self.window, self.optimizers = Window(0), {}

    def stop_if_asked(self) -> None:
        if self.incidents.should_stop and threading.get_ident() == self.taper.thread:
            self.incidents.should_stop = False
            raise Stopped(1)

    def arm(self) -> None:
        """There is something to train, in this thread."""
        if self.taper.thread != threading.get_ident() and not self.step:
            self.taper.thread, self.taper.place = threading.get_ident(), OUTSIDE
            self.taper.switch_on()

    def meet(self, module: Any) -> None:
        if self._is_between_steps:
            self._is_between_steps = False
            if self.buffers.is_outdated:  # as by a schedule, or the averaging of a teacher
                self.set_buffers = Buffers(self._buffer_slots)
        self._add_model(module)
        if torch.is_grad_enabled():
            self.live.begin()

    def _add_model(self, module: Any) -> None:
        if self.models.meet(module):
            self._buffer_slots = Buffers.slots_of(self.models)
            self.buffers = Buffers(self._buffer_slots, keeping=self.buffers)
            self.set_buffers = self.set_buffers and Buffers(self._buffer_slots, keeping=self.set_buffers)
            self.live.label_weights()

    def fetched(self, batch: Batch) -> None:
        if threading.get_ident() == self.taper.thread:
            if self.window.losses:  # the script skipped backward(), so it has waited for the device already
                self.look_early(passed_over=True)
            if self.tape.is_full or (self.window.evaluated and not self.window.trained):
                self.make_room()
        batch.step = self.step
        self.recent.add(batch)
        self.live.label_batch(batch)

    def make_room(self) -> None:
        if self.window.trained:
            self.look_early(passed_over=True)
        self._next_window(self.tape.position + 1)

    def failed_in(self, call: Call, error: Exception) -> None:
        """A model raised an exception, perhaps from its own check for non-finite values."""
        says_so = isinstance(error, FloatingPointError) or bool(_SAYS_NONFINITE.search(str(error)[:2000]))
        if says_so or isinstance(error, (AssertionError, ValueError)) or "between 0 and 1" in str(error):
            self.tape.finish(call, None)
            reading, buffers = self._read()
            if says_so or self.newly_bad_modules(reading):
                self.incidents.consider(Trouble(reading, buffers, raised=(call, type(error)), noticed=True))

    def look_early(self, noticed: bool = False, passed_over: bool = False) -> None:
        """Checks a step that has not reached the optimizer, and may never."""
        if self.incidents.is_investigated and not passed_over:
            return
        reading, buffers = self._read()
        trouble = Trouble(reading, buffers, noticed=noticed)
        self.incidents.consider(trouble)
        if passed_over:
            self.window.losses = []
            if reading.has_bad_loss:
                self.incidents.count_bad_step()
                self.buffers, self.set_buffers = buffers, None
                self._next_window(self.tape.position + 1, keeps_backwards=True)

    def before_update(self, optimizer: Any, scaler: Any = None) -> None:
        """The one moment of a step at which the recorder waits for the device."""
        watched = self._watched(optimizer)
        weights = weights_of(optimizer) if optimizer else [p for _, p in self.models.parameters().values()]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        scale = getattr(scaler, "_scale", None)
        clipped = self.window.norm_before_clipping
        reading, buffers = self._read(
            gradients=norms(gradients),
            clipped=[] if clipped is None else [clipped],
            scale=[] if scale is None else [scale.reshape(())],
        )
        # The norm of finite values can overflow.
        bad_gradients = not math.isfinite(reading.norm("gradients")) and any(map(bad_kinds, gradients))
        trouble = Trouble(reading, buffers, watched, bad_gradients, is_scaled=scale is not None)
        self._rows.write(reading, optimizer, watched, scaler, skipped=bad_gradients and scale is not None)
        is_clean = self.incidents.at_step(trouble)
        if is_clean:
            self.unbounded_modules.update(self.newly_bad_modules(reading))
        if watched:
            if is_clean and self.window.backwards:
                watched.clean_goal = self.window.backwards[-1].goal
                peak = max(filter(math.isfinite, reading.peaks.values()), default=0.0)
                watched.history.append((reading.loss or 0.0, peak, reading.norm(f"weights{watched.number}")))
            watched.update = Update(optimizer, self.step, watched.update is None, not bad_gradients)
        self.live.end(is_clean)
        self.buffers, self.set_buffers, self._is_between_steps = buffers, None, is_clean
        self.step += 1
        # With several optimizers, a later one's loss may be computed from this one's forward pass.
        alone = (
            sum(other.optimizer() is not None for other in self.optimizers.values()) <= 1 and self.step > 1
        )
        self._next_window(self.tape.position + 1 if alone else self.window.start)

    def after_update(self, optimizer: Any) -> None:
        watched = self._watched(optimizer)
        if watched:
            watched.norms = norms(watched.weights())
            self.incidents.after_update(watched)

    def at_exit(self) -> None:
        if not (self.has_journal or self.window.trained):
            return
        reading, buffers = self._read()
        self.incidents.at_exit(Trouble(reading, buffers, noticed=True))
        if self.has_journal:
            if self.incidents.is_investigated and self.window.trained:
                self._rows.write(reading, None, None, None, skipped=False)
            self.journal.event("end", steps=self.step)

    def _watched(self, optimizer: Any) -> Watched | None:
        if optimizer is None:
            return None
        watched = self.optimizers.get(id(optimizer))
        if watched is None or watched.optimizer() is not optimizer:
            self.optimizers = {
                key: other for key, other in self.optimizers.items() if other.optimizer() is not None
            }
            for module in self.models.holders_of(weights_of(optimizer)):  # called only by compiled code
                self._add_model(module)
            taken = {other.number for other in self.optimizers.values()}
            watched = self.optimizers[id(optimizer)] = Watched(
                optimizer, min(set(range(len(taken) + 1)) - taken)
            )
        return watched

    def _read(self, **others: list[Any]) -> tuple[Reading, Buffers]:
        buffers = Buffers(self._buffer_slots)
        weights = {f"weights{watched.number}": watched.norms for watched in self.optimizers.values()}
        reading = Reading(
            self.window,
            buffers=buffers.bad_counts,
            buffers_before=self.buffers.bad_counts,
            **weights,
            **others,
        )
        return reading, buffers

    def _next_window(self, keep_from: int, keeps_backwards: bool = False) -> None:
        backwards = self.window.backwards if keeps_backwards else []
        self.tape.drop_before(keep_from)
        self.tape.used = []
        self.recent.trim()
        self.window = Window(self.tape.position)
        self.window.backwards = backwards
        self.window.trained = bool(backwards)
