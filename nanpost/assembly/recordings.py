"""Joins each recorded launch with the attempt that its logs show. Measured series replace logged ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nanpost.model import Attempt, Role
from nanpost.model.recording import Recording
from nanpost.recorder.probe.journal import CONSOLE_NAME
from nanpost.settings import Fact, Framework, Key
from nanpost.wording.patterns import lazy_pattern

SAME_END = 0.1  # of the recorded steps: a log that ends this near to the record's end is of the same attempt
_RESUMED_STEP = lazy_pattern(r"--resume_from_checkpoint[= ]\S*checkpoint-(\d+)")
_REPLACED = (Role.TOTAL, Role.TERM, Role.GRAD_NORM, Role.LR, Role.LOSS_SCALE)


def join_recordings(attempts: list[Attempt], recordings: Sequence[Recording], framework: Framework) -> None:
    """Adds an attempt for a launch that no log shows."""
    free, added = list(attempts), []
    for launch in reversed(_launches(recordings)):
        attempt = _attempt_of(launch[0], free)
        if attempt is None:
            attempt = Attempt(framework)
            added.append((len(free) if len(free) < len(attempts) else len(attempts), attempt))
        else:
            free = free[: free.index(attempt)]
        _join(attempt, launch)
    for position, attempt in added:
        attempts.insert(position, attempt)


def _launches(recordings: Sequence[Recording]) -> list[list[Recording]]:
    """Oldest first. A rank that appears again belongs to a new launch."""
    launches: list[list[Recording]] = []
    for recording in sorted(recordings, key=lambda recording: recording.started):
        if not launches or any(other.rank == recording.rank for other in launches[-1]):
            launches.append([])
        launches[-1].append(recording)
    return [sorted(launch, key=_precedence) for launch in launches]


def _precedence(recording: Recording) -> tuple[bool, int]:
    """The rank at fault speaks for its launch: the others' losses were still finite at that step."""
    is_at_fault = any(origin.lasting and not origin.received for origin in recording.origins)
    return not is_at_fault, recording.rank or 0


def _last_step(recording: Recording) -> int:
    return max((int(series.steps[-1]) for series in recording.series), default=0)


def _attempt_of(recording: Recording, free: list[Attempt]) -> Attempt | None:
    folder = recording.place.file.rpartition("/")[0]

    def has_console(attempt: Attempt) -> bool:
        parts = (file.rpartition("/") for file in attempt.files)
        return any(where == folder and CONSOLE_NAME.fullmatch(name) for where, _, name in parts)

    def ends_alike(attempt: Attempt) -> bool:
        if attempt.logged_range is None or attempt.unit != "iteration":
            return attempt is free[-1]
        last = _last_step(recording)
        gap = abs(attempt.logged_range[1] - _first_iteration(attempt, recording) - last)
        return gap <= SAME_END * last + (attempt.period or last)

    candidates = list(filter(has_console, free)) or list(filter(ends_alike, free))
    return max(reversed(candidates), key=lambda attempt: bool(attempt.losses), default=None)


def _first_iteration(attempt: Attempt, recording: Recording) -> int:
    if attempt.unit != "iteration":
        return 0
    return _steps_done_before(attempt, recording) + attempt.framework.first_step


def _steps_done_before(attempt: Attempt, recording: Recording) -> int:
    if attempt.stated_start is not None:
        return attempt.stated_start
    logged, period = attempt.logged_range, attempt.period or 1
    if logged and (resumed := _RESUMED_STEP.search(recording.command)) and int(resumed[1]) <= logged[0]:
        return int(resumed[1])
    if logged and attempt.start is None and logged[1] > _last_step(recording) + period + 1:
        return logged[0] - (logged[0] % period or period)  # a resume that it doesn't announce
    return 0


def _join(attempt: Attempt, launch: list[Recording]) -> None:
    lead = launch[0]
    first = _first_iteration(attempt, lead)
    is_partial = lead.saw_only_warm_up or (lead.switched_off and attempt.losses)
    if any(series.role.is_loss for series in lead.series) and not is_partial:
        same_unit = attempt.unit == "iteration"
        attempt.series = {
            name: s for name, s in attempt.series.items() if same_unit and s.role not in _REPLACED
        }
        attempt.series |= {series.name: replace(series, steps=series.steps + first) for series in lead.series}
        attempt.unit, attempt.stated_start, attempt.step_note = "iteration", first, ""
        for cached in ("losses", "main_loss", "logged_range"):
            attempt.__dict__.pop(cached, None)
    attempt.files += tuple(recording.place.file for recording in launch)
    attempt.environment = {**lead.environment, **attempt.environment}
    if lead.command:
        attempt.setup.facts[Key.COMMAND] = Fact(lead.command, "", lead.place, settable=False)
    if "PyTorch" in lead.environment:
        attempt.setup.facts[Key.TORCH] = Fact(lead.environment["PyTorch"], "", lead.place, settable=False)
    attempt.observations += launch
    attempt.observations += [
        replace(origin, first_iteration=first) for one in launch for origin in one.origins
    ]
