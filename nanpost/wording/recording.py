"""The `nanpost record` command for a run, and what a reader should know of a record."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from nanpost.causes.advice.command import logged_command, rerun_with
from nanpost.model.checkpoints import CheckpointSurvey
from nanpost.model.diagnosis import Diagnosis
from nanpost.model.observations import Phase
from nanpost.model.recording import RecordedOrigin, Recording
from nanpost.settings import Override
from nanpost.wording.commands import for_a_notebook, recorded
from nanpost.wording.phrasing import code

_LIMITS = {
    "compile": "Modules inside compiled code have no magnitudes, and replays run them without compiling.",
    "threads": "DataParallel runs its copies in other threads, whose modules have no magnitudes.",
    "graph": "The recorder can't follow steps that run in a CUDA graph, so it saw only those before the "
    "capture.",
    "device": "The GPU reported an error, after which the recorder could read nothing. On the CPU, the same "
    "fault gives an ordinary error at its own line.",
    "operations": "Naming the operation needs torch 2.1 or later.",
}
_FROM_OTHER_RANKS = (
    "No rank's record shows where the value was made. Add the records of any missing ranks. If they are all "
    "here, check the exchange of gradients: a hook that sends them in float16 can overflow."
)
_NOT_IN_A_STEP = (
    "The record shows no non-finite value in a training step. Check the inputs of code that runs without "
    "gradients, such as an evaluation or a rollout: the recorder doesn't follow it."
)
_PURPOSE = "names the line and the sample, with no change to your code."


def record_step(diagnosis: Diagnosis) -> str:
    """The next step for a PyTorch job whose cause is not shown."""
    origin, has_command = diagnosis.origin, bool(record_command(diagnosis))
    if isinstance(origin, RecordedOrigin):
        if origin.received:
            return _FROM_OTHER_RANKS
        batch = ", with the saved batch" if origin.batch_file else ""
        return _trace_step(origin, has_command) or f"Start from the line of the origin{batch}."
    if step := _after_a_record(diagnosis):
        return step
    survey = _survey(diagnosis)
    if has_command:
        step = f"Run it again under `nanpost record`, which {_PURPOSE}"
    else:
        step = f"Run it again as `nanpost record --stop -- YOUR COMMAND`. For a PyTorch job, that {_PURPOSE}"
        step += for_a_notebook(diagnosis.judged.attempt.files)
    checkpoint = diagnosis.onset.checkpoint if diagnosis.onset else None
    if not checkpoint or diagnosis.judged.attempt.framework.resume_replays_data:
        return step
    if has_command and _resume_words(diagnosis):
        return f"{step} The command resumes from {code(checkpoint)}."
    how = survey.resume_advice if survey else ""
    return f"{step} To save time, resume from {code(checkpoint)}. {how}".strip()


def record_command(diagnosis: Diagnosis) -> str:
    """The whole command to run next. Empty if none is needed, or if the input doesn't show the original."""
    origin, attempt = diagnosis.origin, diagnosis.judged.attempt
    if isinstance(origin, RecordedOrigin):
        is_wanted = origin.command and _needs_trace(origin)
        return f"nanpost record --stop --trace {origin.step} -- {origin.command}" if is_wanted else ""
    if not diagnosis.causes or diagnosis.shown_cause or not attempt.framework.on_pytorch:
        return ""
    command = "" if _after_a_record(diagnosis) else logged_command(attempt)
    if resume := command and _resume_words(diagnosis):
        command = rerun_with(attempt, Override((resume,))).command
    return command and recorded(command)


def _after_a_record(diagnosis: Diagnosis) -> str:
    """The step for a failure that was recorded and has no origin. The same command would not find one."""
    recordings = diagnosis.judged.attempt.observations_of(Recording)
    topics = {topic for one in recordings for topic in one.limits}
    if "device" in topics:
        return "Record the run again on the CPU, where the failing step can be replayed."
    if "graph" in topics:
        return "Record the run again with the CUDA graph turned off."
    is_whole = all(not one.switched_off and one.cut_investigation is None for one in recordings)
    if diagnosis.failure and recordings and is_whole:
        return _NOT_IN_A_STEP
    return ""


def _survey(diagnosis: Diagnosis) -> CheckpointSurvey | None:
    return next(iter(diagnosis.judged.attempt.observations_of(CheckpointSurvey)), None)


def _resume_words(diagnosis: Diagnosis) -> tuple[str, ...]:
    """Only where adding them is all that a resume takes, and the data would come in the same order."""
    survey, attempt = _survey(diagnosis), diagnosis.judged.attempt
    habit = attempt.framework.resuming(attempt.settings)
    if survey is None or habit.preparation or attempt.framework.resume_replays_data:
        return ()
    return tuple(shlex.split(survey.resume_override))


def _needs_trace(origin: RecordedOrigin) -> bool:
    return not (origin.source or origin.phase is Phase.INPUT or origin.traced or origin.received)


def _trace_step(origin: RecordedOrigin, has_command: bool) -> str:
    if not _needs_trace(origin):
        return ""
    how = f"with `--trace {origin.step}`" if has_command else f"under `nanpost.record(trace={origin.step})`"
    return f"To find the line, run it again from the same start and seed, {how}."


def record_notes(diagnosis: Diagnosis) -> Iterator[str]:
    recordings, origin = diagnosis.judged.attempt.observations_of(Recording), diagnosis.origin
    if isinstance(origin, RecordedOrigin):
        if origin.seen.no_replay:
            yield f"The step was not replayed: {code(origin.seen.no_replay)}."
        if diagnosis.shown_cause and (step := _trace_step(origin, bool(origin.command))):
            yield step
    for reason in dict.fromkeys(one.switched_off for one in recordings if one.switched_off):
        yield f"The recorder failed, and saw nothing after {code(reason)}."
    for one in recordings:
        if one.cut_investigation is not None and not one.switched_off:
            yield f"Rank {one.rank} ended while it replayed the non-finite step {one.cut_investigation}."
    topics = {topic for one in recordings for topic in one.limits}
    yield from (text for topic, text in _LIMITS.items() if topic in topics)
