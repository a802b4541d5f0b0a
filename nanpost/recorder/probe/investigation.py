"""Finds the origin of a non-finite value: its phase, module, operation, line and samples."""

from __future__ import annotations

import math
import os
import re
from dataclasses import replace
from typing import Any

import torch

from .blame import MOST_JOINTLY, STANDS_OUT, Suspects, is_at_fault, passes_with_smaller_weights
from .journal import BATCH_SUFFIX
from .live import LiveTrace
from .measuring import HALVES, bad_kinds, dtype_name, largest, worst
from .models import Name, is_a
from .operations import Operation
from .replay import Change, Goal, Replayer
from .sample_rows import SampleRows, lone_observations, rows_of
from .structures import replaced, tensors_in
from .tracer import SEES_OPERATIONS, Tracer, first_harmful
from .training_state import TrainingState
from .trouble import Trouble, is_exact, suspect_goals

MOST_NAMED = 16
# Growth over the last steps beyond which the model is exploding, and no sample is to blame.
RUNAWAY = {"loss": 30.0, "outputs": 30.0, "weights": 10.0}
OTHER_SEEDS = (10**6, 2 * 10**6, 3 * 10**6)  # far apart, as each call adds its position
MOST_BYTES_FOR_CPU = 2**33  # a larger step could use up the memory of the host, and end the process
_ABOUT_LOSS = re.compile("loss|criterion|entropy", re.IGNORECASE)
_SHARDED = ("FullyShardedDataParallel", "FSDPModule", "DeepSpeedEngine")


class Investigation:
    def __init__(self, state: TrainingState, live: LiveTrace, trouble: Trouble) -> None:
        self._state, self._live, self._trouble = state, live, trouble
        trained = [weight for watched in state.optimizers.values() for weight in watched.weights()]
        self._replayer = Replayer(state.models, state.set_buffers or state.buffers, trained, state)
        self._watched = trouble.watched or next(iter(state.optimizers.values()), None)
        self._replays: list[dict[str, Any]] = []
        self._facts: dict[str, Any] = {}
        self._origin: dict[str, Any] = {"step": state.step, "replays": self._replays, "facts": self._facts}

    def run(self) -> dict[str, Any]:
        self._live.pause()
        self._state.journal.event("investigating", step=self._state.step)
        self._note_state()
        try:
            with torch.enable_grad():
                self._examine()
        except Exception as error:  # what is known by now is still worth having
            self._facts["no_replay"] = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        if "phase" not in self._origin:
            self._from_measurements()
        return self._origin

    def _note_state(self) -> None:
        trouble, models = self._trouble, self._state.models
        growth = (
            self._watched.growth(trouble.reading.norm(f"weights{self._watched.number}"))
            if self._watched
            else {}
        )
        self._facts.update(
            growth=growth,
            is_runaway=any(growth.get(name, 0) >= limit for name, limit in RUNAWAY.items()),
            lost_second_moment=bool(self._watched and self._watched.has_lost_second_moment()),
            loss=next(
                (
                    loss
                    for loss in trouble.reading.losses + trouble.reading.unused_losses
                    if not math.isfinite(loss)
                ),
                trouble.reading.loss,
            ),
            buffers=[models.tensor_name(*slot) for slot in trouble.spoiled_buffers[:MOST_NAMED]],
        )

    def _examine(self) -> None:
        goals = list(suspect_goals(self._state, self._trouble))
        if any(is_a(module, _SHARDED) for module in self._state.models.modules()):
            self._facts["no_replay"] = "the model is sharded, so one rank can't run it alone"
            return self._without_replay(goals)
        outcomes = []
        for goal in goals:
            outcomes.append(self._replayer.run(goal))
            if outcomes[-1].finite is False:
                return self._reproduced(goal)
        problem = next((outcome.problem for outcome in outcomes if outcome.problem), "")
        if problem or not goals:
            self._facts["no_replay"] = problem or "the recorder didn't see how the loss was computed"
        elif self._state.world_size > 1 and (
            self._replayer.collectives or not self._trouble.reading.has_bad_loss
        ):
            self._origin["received"] = True
        elif is_exact(self._state, goals) and not self._replayer.drew_other_numbers:
            self._note_replay("eager" if "compile" in self._state.limits else "none", True)
        else:
            self._facts["no_replay"] = "the step did something that the recorder can't repeat"
        return self._without_replay(goals)

    def _rows(self, goal: Goal) -> list[SampleRows]:
        found = rows_of(goal, self._state.recent.batches)
        self._replayer.labels.update((value, ("input", ())) for value in lone_observations(goal))
        for rows in found:
            self._replayer.labels.update(
                (value, ("input", field.path)) for value, field in rows.fields.items()
            )
        return found

    def _clean_goal(self, goal: Goal) -> Goal | None:
        clean = self._watched.clean_goal if self._watched else None
        if clean is None or not clean.calls:
            return None
        return replace(
            clean, backward=goal.backward and not clean.allows_inf, spoiled_buffers=goal.spoiled_buffers
        )

    def _reproduced(self, goal: Goal) -> None:
        replayer, clean = self._replayer, self._clean_goal(goal)
        self._note_replay("none", False)
        candidates = self._rows(goal)
        donors = self._rows(clean) if clean else []
        earlier = {id(value.original) for rows in donors for value in rows.fields}
        for rows in candidates:
            rows.repeats = all(id(value.original) in earlier for value in rows.fields)
        control = replayer.tracer()
        other = replayer.run(clean, tracer=control).finite if clean else None
        tracer = replayer.tracer()
        end = replayer.run(goal, tracer=tracer).end
        operation = (
            first_harmful(end, control.harmless() if other else {})
            if end
            else self._live.origin(not self._trouble.is_of_gradients)
        )
        if operation and operation.role != "foreign":
            self._describe(operation, goal, tracer)
        if self._facts["lost_second_moment"] and not self._facts["is_runaway"]:
            is_overflow = operation is not None and operation.reason == "overflow"
            self._facts["lost_second_moment"] = is_overflow and passes_with_smaller_weights(replayer, goal)
        if candidates:
            self._save_batch(candidates[0])
        if operation and operation.role == "input":
            self._blame_input(goal, candidates, donors if other else [], {operation.tensor})
        elif other is not False and not self._facts["is_runaway"] and not (operation and operation.role):
            self._blame_by_replay(goal, candidates, donors if other else [], operation)
        self._note_replay("another-batch", other)
        self._other_replays(goal, tracer)

    def _blame_input(
        self, goal: Goal | None, candidates: list[SampleRows], donors: list[SampleRows], paths: set[Any]
    ) -> None:
        for rows in candidates:
            bad = rows.with_bad(paths)
            if bad:
                self._name_samples(rows, bad)
                if goal:
                    suspects = Suspects(self._replayer, goal, rows, donors[0] if donors else None)
                    self._note_replay("without-samples", suspects.finite_without(bad))
                return

    def _blame_by_replay(
        self, goal: Goal, candidates: list[SampleRows], donors: list[SampleRows], operation: Operation | None
    ) -> None:
        for rows in candidates[:3]:
            suspects = Suspects(self._replayer, goal, rows, next(filter(rows.fits, donors), None))
            found, clean = suspects.find(), self._clean_goal(goal)
            control: tuple[Goal, Change | None] = (goal, suspects.without(found))
            is_all = rows.size == 1 or (
                operation and operation.reason == "empty" and rows.size <= MOST_JOINTLY
            )
            if not found and is_all and donors and clean:  # no other sample has their shape
                found, control = list(range(rows.size)), (clean, None)
            if found:
                times = suspects.times_larger(found)
                self._note_replay("without-samples", True)
                if times >= STANDS_OUT:
                    self._facts["times_larger"] = times
                # After oversized steps, some sample is merely the first to overflow.
                is_innocent = self._facts["lost_second_moment"]
                if times >= STANDS_OUT or (
                    not is_innocent and is_at_fault(self._replayer, goal, operation, control)
                ):
                    self._name_samples(rows, found)
                else:
                    self._facts["first_to_fail"] = len(found)
                return

    def _other_replays(self, goal: Goal, tracer: Tracer) -> None:
        weights = [weight for _, weight in self._state.models.parameters().values()]
        halves = {dtype for call in goal.calls for _, dtype in call.autocasts} | {
            w.dtype for w in weights if w.dtype in HALVES
        }
        halves |= tracer.halves
        self._facts["half_precision"] = min(map(dtype_name, halves), default=None, key=len)
        self._note_replay("float32", self._replayer.run(goal, Change(float32=True)).finite)
        if any("scaled_dot" in name for name in tracer.names):
            self._try_other_kernels("plain-attention", goal, Change(plain_attention=True))
        is_explained = self._facts["is_runaway"] or "samples" in self._origin
        if not (is_explained or halves) and _can_move_to_cpu(weights):  # the CPU would not autocast
            self._try_other_kernels("cpu", goal, Change(cpu=True))

    def _try_other_kernels(self, name: str, goal: Goal, change: Change) -> None:
        """They draw other random numbers. If that alone can make the step finite, they prove nothing."""
        finite = self._replayer.run(goal, change).finite
        if not (finite and any(self._replayer.run(goal, Change(seed=seed)).finite for seed in OTHER_SEEDS)):
            self._note_replay(name, finite)

    def _without_replay(self, goals: list[Goal]) -> None:
        if self._origin.get("received"):
            return
        live, goal = self._live, goals[0] if goals else None
        operation = live.origin(not self._trouble.is_of_gradients)
        if operation and live.tracer and operation.role != "constant":
            self._describe(operation, goal, live.tracer)
        candidates = self._rows(goal) if goal else []
        if not candidates:
            return
        self._save_batch(candidates[0])
        clean = self._clean_goal(goal) if goal else None
        usual = {path for rows in (self._rows(clean) if clean else []) for path in rows.bad_paths()}
        paths = candidates[0].bad_paths() - usual
        if paths and self._origin.get("phase", "input") == "input":
            kinds = {
                kind
                for row in range(candidates[0].size)
                for path, part in candidates[0].parts(row)
                if path in paths
                for kind in bad_kinds(part)
            }
            self._origin.update(phase="input", value=worst(kinds))
            self._blame_input(None, candidates, [], paths)

    def _from_measurements(self) -> None:
        """The first module whose output was bad. It may only have passed on what it was given."""
        state, trouble = self._state, self._trouble
        modules = state.newly_bad_modules(trouble.reading)
        if modules:
            self._origin.update(phase="forward", value=str(trouble.reading.peaks[modules[0]]))
            self._set_module(state.table.names[modules[0]])
            self._facts["only_first_seen"] = True
        elif trouble.spoiled_buffers and not trouble.reading.has_bad_loss:
            self._origin["phase"] = "forward"
            self._set_module(state.models.name(trouble.spoiled_buffers[0][0]))
        else:
            self._origin["phase"] = (
                "backward"
                if trouble.bad_gradients and not trouble.reading.has_bad_loss
                else "forward"
                if trouble.raised
                else "loss"
            )
            if state.world_size > 1 and self._origin["phase"] == "backward":
                self._origin["received"] = True

    def _describe(self, operation: Operation, goal: Goal | None, tracer: Tracer) -> None:
        origin, place = self._origin, operation.where
        origin["value"] = worst(operation.kinds)
        if not operation.raw and operation.role == "buffer":  # written by the script, and not used
            self._facts["bad_buffer"] = operation.tensor
            return
        if not operation.raw and not operation.module:  # a tensor from outside the step
            origin["phase"] = "input"
            self._facts["field"] = ".".join(map(str, operation.tensor or ())) or None
            return
        origin.update(phase=self._phase(operation, goal), op=operation.name or None)
        origin["source"], origin["library"] = (line and line.to_json() for line in place)
        self._facts.update(operation.facts())
        if operation.module:
            self._set_module(operation.module)
            self._facts["module_rounds"] = operation.module.path in tracer.rounding
        if operation.role:
            self._facts["bad_weight" if operation.role == "weight" else "bad_buffer"] = (
                operation.tensor or "a constant"
            )
        if not SEES_OPERATIONS:
            self._state.limit("operations")
        weights = self._state.models.parameters().values()
        size, name = max(((largest(weight), name) for name, weight in weights), default=(0.0, ""))
        self._facts["largest_weight"], self._facts["largest_weight_name"] = size, name

    def _phase(self, operation: Operation, goal: Goal | None) -> str:
        if operation.backward or (goal and goal.backward):
            return "backward"
        if operation.module:
            words = [
                operation.name,
                operation.module.kind,
                operation.module.path,
                *(line.function for line in operation.where if line),
            ]
            return "loss" if any(map(_ABOUT_LOSS.search, words)) else "forward"
        made = [call for call in goal.calls if call.where == operation.where] if goal else []
        models = (
            [call for call in goal.calls if call.is_module and list(call.function.parameters())]
            if goal
            else []
        )
        return "forward" if made and models and made[0].position < models[-1].position else "loss"

    def _set_module(self, name: Name) -> None:
        self._origin.update(module=name.path or None, module_class=name.kind)

    def _name_samples(self, rows: SampleRows, found: list[int]) -> None:
        # Several rows may be views of one sample.
        indices = {row: rows.batch.dataset_index(row) for row in found}
        first_rows = {
            ("row", row) if index is None else index: row for row, index in reversed(indices.items())
        }
        self._origin["samples"] = [rows.sample(row) for row in sorted(first_rows.values())[:MOST_NAMED]]
        self._facts["bad_samples"] = len(first_rows)

    def _note_replay(self, change: str, finite: bool | None) -> None:
        if finite is not None:
            self._replays.append({"change": change, "finite": finite})

    def _save_batch(self, rows: SampleRows) -> None:
        self._facts["batch_size"] = rows.size
        name = (
            os.path.basename(self._state.journal.path).split(".")[0]
            + f"-step{self._state.step}{BATCH_SUFFIX}"
        )
        path = os.path.join(self._state.options.folder, name)
        # Copied, because a view would take its whole data set with it.
        data = replaced(rows.batch.data, torch.Tensor, lambda tensor: tensor.detach().to("cpu", copy=True))
        for batch in (data, dict(tensors_in(data))):
            try:
                torch.save({"batch": batch, "indices": rows.batch.known_indices()}, path)
            except Exception:  # it holds something that can't be pickled, or the disk is full
                continue
            self._origin["batch"] = name
            return


def _can_move_to_cpu(weights: list[Any]) -> bool:
    devices = {weight.device for weight in weights if weight.device.type != "cpu"}
    used = sum(torch.cuda.max_memory_allocated(device) for device in devices if device.type == "cuda")
    return bool(devices) and used <= MOST_BYTES_FOR_CPU
