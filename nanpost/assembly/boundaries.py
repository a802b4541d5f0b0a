"""Finds where, in one file, one attempt ends and the next begins."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nanpost.assembly.step_order import attempt_of_each_row
from nanpost.events import Checkpoint, Error, Event, Finish, Hint, Launch, NonFinite, Remark, Start, Stop
from nanpost.model import Floats, Ints
from nanpost.records import SteppedRows

_JUST_AFTER = 1e-4


class Progress(NamedTuple):
    """The rows of the file's most frequent loss, in file order."""

    positions: Floats
    steps: Ints
    losses: Floats


def is_ranked_launch(event: Event) -> bool:
    return isinstance(event, Launch) and event.rank is not None


def _is_closing(event: Event) -> bool:
    is_dump = isinstance(event, Remark) and event.hint is Hint.DUMP
    return is_dump or isinstance(event, Error | NonFinite | Stop | Finish | Checkpoint)


def find_boundaries(
    events: list[Event], progress: Progress, row_sets: list[SteppedRows]
) -> tuple[Floats, Ints]:
    """Positions at which the owner changes, and the part that owns each range between them."""
    closings = [event.place.position for event in events if _is_closing(event)]
    if echoes := [
        rows.positions for rows in row_sets if rows.echo
    ]:  # other ranks print their last rows later
        closings = np.sort(np.concatenate([closings, *echoes])).tolist()

    def after_last_activity(before: float) -> float:
        """Lines between an attempt's last activity and the next one's first belong to the next."""
        row = int(np.searchsorted(progress.positions, before))
        event = bisect_left(closings, before)
        last = max(float(progress.positions[row - 1]) if row else 0.0, closings[event - 1] if event else 0.0)
        return min(last + _JUST_AFTER, before)

    cuts = [
        position if exact else after_last_activity(position) for position, exact in _markers(events, progress)
    ]
    bounds: list[float] = []
    owners = [0]
    edges = np.searchsorted(progress.positions, [0, *cuts, np.inf]).tolist()
    first_owner = 0
    for number, (low, high) in enumerate(pairwise(edges)):
        steps, losses = progress.steps[low:high], progress.losses[low:high]
        in_range = attempt_of_each_row(steps, losses) if high > low else np.zeros(1, dtype=np.int64)
        owners[-1] = first_owner + int(in_range[0])
        for row in (np.flatnonzero(np.diff(in_range)) + 1).tolist():
            bounds.append(after_last_activity(float(progress.positions[low + row])))
            owners.append(first_owner + int(in_range[row]))
        first_owner += int(in_range.max()) + 1
        if number < len(cuts):
            bounds.append(max([cuts[number], *bounds[-1:]]))
            owners.append(first_owner)
    return np.array(bounds), np.array(owners)


@dataclass(eq=False, repr=False)
class _SoFar:
    """What the current attempt has shown."""

    first_row: int
    launched: bool = False
    started: bool = False
    raised: bool = False
    failure: NonFinite | None = None


def _markers(events: list[Event], progress: Progress) -> list[tuple[float, bool]]:
    """Where events show that a new attempt has begun; and whether it begins exactly there."""
    lead = min(
        (event.rank for event in events if is_ranked_launch(event) and event.rank is not None), default=0
    )
    acts = [
        e.place.position for e in events if isinstance(e, Start | Error | NonFinite) or is_ranked_launch(e)
    ]
    last_act = max([*acts[-1:], *progress.positions[-1:].tolist()], default=0.0)
    markers: list[tuple[float, bool]] = []
    seen = _SoFar(0)
    for event in events:
        position = event.place.position
        row = int(np.searchsorted(progress.positions, position))
        worked = row > seen.first_row or seen.failure is not None or (seen.started and seen.raised)
        by_lead = event.rank in (None, lead)
        begins = False
        if isinstance(event, Launch) and by_lead:
            # A paste may list the arguments last. That is no launch, as nothing follows it.
            # And an error between one launch's banner and its arguments was survived.
            used = worked or seen.started or (seen.raised and seen.launched == (event.rank is not None))
            begins = (used and position <= last_act) or (seen.launched and event.rank is not None)
        elif isinstance(event, Start):
            begins = by_lead and worked
        elif isinstance(event, NonFinite) and event.fatal and event.step is not None and seen.failure:
            begins = seen.failure.step is not None and abs(event.step - seen.failure.step) > 1
            row = _first_row_leading_to(event.step, row, seen.failure, progress) if begins else row
        if begins:
            start = min([position, *progress.positions[row : row + 1].tolist()])
            markers.append((start, not (worked or seen.raised)))
            seen = _SoFar(row)
        seen.launched |= is_ranked_launch(event) and by_lead
        seen.started |= isinstance(event, Start)
        seen.raised |= isinstance(event, Error | Stop)
        if isinstance(event, NonFinite) and event.fatal and not event.implied:
            seen.failure = event if event.step is not None or not seen.failure else seen.failure
        next_row = row < len(progress.steps) and progress.steps[row] != getattr(event, "step", None)
        if (
            isinstance(event, Stop)
            and next_row
            and not _has_marker_before(events, position, progress.positions[row])
        ):
            markers.append((float(progress.positions[row]), False))
            seen = _SoFar(row)
    return sorted(markers)


def _first_row_leading_to(step: int, end: int, earlier: NonFinite, progress: Progress) -> int:
    """The rows between two fatal failures belong to the second, if they count up to its step."""
    first = int(np.searchsorted(progress.positions, earlier.place.position, side="right"))
    steps = progress.steps[first:end]
    if len(steps) < 2 or steps[-1] > step:
        return end
    return first + int(np.flatnonzero(np.diff(steps) < 0).max(initial=-1)) + 1


def _has_marker_before(events: list[Event], after: float, row_position: float) -> bool:
    first = bisect_right(events, after, key=lambda event: event.place.position)
    last = bisect_left(events, row_position, key=lambda event: event.place.position)
    return any(isinstance(event, Launch | Start | Stop) for event in events[first:last])


def without_late_endings(events: list[Event]) -> list[Event]:
    """A slow rank's copy of an ending can reach the file after the next launch has begun."""
    lead = min((event.rank for event in events if event.rank is not None), default=0)
    current: set[tuple[object, ...]] = set()
    late: set[tuple[object, ...]] = set()  # endings of the launch before, until this one starts training
    kept = []
    for event in events:
        ending = (type(event), getattr(event, "step", None), getattr(event, "name", ""))
        if event.rank not in (None, lead):
            kept += [] if ending in late and not isinstance(event, Launch | Start) else [event]
            continue
        kept.append(event)
        if isinstance(event, Launch):
            late, current = late | current, set()
        elif isinstance(event, Start):
            late, current = set(), set()
        elif _is_closing(event):
            current.add(ending)
    return kept
