"""Things that a log says happened, in words common to all frameworks."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Place(NamedTuple):
    """Where something was read: a line, a tensor or an annotation."""

    file: str
    # The line number, from 1; 0 for a file without lines. A fraction orders things that share a line.
    position: float = 0
    quote: str = ""
    tensor: str = ""  # its name, in a checkpoint or a dump
    annotation: str = ""  # its name or id, in an annotation file
    series: str = ""  # the value on that line that matters; it guides quoting, which then clears it

    @property
    def line(self) -> int | None:
        return int(self.position) or None


class Frame(NamedTuple):
    file: str
    line: int | None
    function: str
    source: str = ""
    in_trainer: bool = False  # in the checkout of a known trainer

    @property
    def in_library(self) -> bool:
        path = "/" + self.file.replace("\\", "/")
        folders = ("-packages/", "/lib/python", "/torch/", "/nanpost/recorder/")
        return self.in_trainer or any(folder in path for folder in folders) or self.file.startswith("<frozen")


class Term(NamedTuple):
    """One unsmoothed loss value, printed at the failing step."""

    name: str
    value: float
    grad_fn: str = ""


class Site(str, Enum):
    """What was found to be non-finite."""

    LOSS = "loss"
    OUTPUT = "output"  # the model's predictions, before any loss
    GRADIENT = "gradient"
    LOSS_SCALE = "loss-scale"  # the gradients overflowed even at the lowest scale
    CHECKPOINT = "checkpoint"  # a saved tensor; the log doesn't show it
    UNKNOWN = "unknown"


class Hint(str, Enum):
    """Remarks in a log that are evidence for a cause."""

    BACKBONE_NOT_LOADED = "backbone-not-loaded"
    HEAD_NOT_LOADED = "head-not-loaded"
    INVALID_BOXES = "invalid-boxes"
    INVALID_LABELS = "invalid-labels"
    KERNEL_WARNING = "kernel-warning"
    BROKEN_BUILD = "broken-build"
    QUANTIZED_LAYERS = "quantized-layers"
    NUMPY_WARNING = "numpy-warning"  # of a NaN, a division by 0 or an overflow
    SOME_SAMPLES_FAILED = "some-samples-failed"  # and others of the same batch did not
    INVALID_INPUTS = "invalid-inputs"  # the data itself holds NaN or infinity
    NO_TARGETS = "no-targets"  # some samples have nothing to learn from
    UNGUARDED_FORMULA = "unguarded-formula"  # in the code of a loss: a log or a root that 0 can reach
    UNGUARDED_MEAN = "unguarded-mean"  # in the code of a loss: a division by a count that can be 0
    OWN_LOSS = "own-loss"  # the loss is written by the user, and its code is not shown
    FRACTIONAL_POWER = "fractional-power"  # a focal loss whose exponent is between 0 and 1
    APPLE_GPU = "apple-gpu"
    RESUMED = "resumed"  # from a checkpoint, at a step that the message need not give
    DUMP = "dump"  # a batch or output saved at the failure
    EMPTY_TENSOR = "empty-tensor"  # printed under a name, while looking for the fault


class Sense(str, Enum):
    """What a mention of NaN or infinity is about."""

    REPORT = "report"  # says that a training value was non-finite
    SKIPPED_STEP = "skipped-step"  # a warning that is routine now and then, such as one of gradients
    LOST_NUMBER = "lost-number"  # stands where earlier progress lines had a number without a name
    UNCLEAR = "unclear"
    EVALUATION = "evaluation"
    DATA = "data"
    BEST = "best"  # the value that a best result starts from
    SETTING = "setting"
    DENIAL = "denial"  # "no NaN found"
    ADVICE = "advice"  # "this may give NaN"
    CODE = "code"
    PROSE = "prose"
    FILLER = "filler"  # stands in a column that its row does not measure
    BLANK = "blank"  # a loss has a few empty cells
    BLANK_AS_NAN = "blank-as-nan"  # a loss has only empty cells from here on


@dataclass(eq=False)
class Event:
    """Something that a log says at one place."""

    place: Place
    rank: int | None = None
    time: float | None = None  # seconds on the log's own clock
    # Set by assembly, from the loss rows of the same file and attempt.
    step_before: int | None = field(default=None, init=False)
    rows_after: int = field(default=0, init=False)


class Launch(Event):
    """A process started up. It may end before training begins."""


class Finish(Event):
    """Training reached its planned end."""


class Tick(Event):
    """Only a reading of the log's clock."""


@dataclass(eq=False)
class Start(Event):
    """The training loop began."""

    step: int | None = None


@dataclass(eq=False)
class Stop(Event):
    """The training loop ended at a step that can be worked out, for whatever reason."""

    step: int = 0
    reasoning: str = ""
    assumed: bool = False  # the arithmetic depends on something that the log doesn't state


@dataclass(eq=False)
class NonFinite(Event):
    """A message that says, or implies, that training values became NaN or infinite."""

    site: Site = Site.LOSS
    meaning: str = ""  # a clause: "the predicted boxes were non-finite"
    step: int | None = None
    terms: tuple[Term, ...] = ()
    terms_place: Place | None = None  # where they begin, if on a later line
    bar_count: int | None = None  # the count on the progress bar above it
    fatal: bool = True  # False where the trainer only reports it and goes on
    implied: bool = False  # an ordinary error in the same attempt would explain it just as well
    operation: str = ""  # the backward function that anomaly mode named
    frame: Frame | None = None  # the forward call behind that function
    reported: bool = False  # a person says so in a sentence; no program printed this line
    batch: int | None = None  # a count that it states, which may be within an epoch
    epoch: int | None = None  # one that it states
    epoch_bar: tuple[int, int] | None = None  # the count and the length, of one epoch's bar above it
    mean_from: int | None = None  # if the value is an epoch's mean: the earliest step that it may include


@dataclass(eq=False)
class Mention(Event):
    """A NaN or an infinity that is in no series and no known message. It never starts or ends an attempt."""

    sense: Sense = Sense.UNCLEAR
    site: Site = Site.UNKNOWN
    words: str = ""  # the clause that has it, or the name of the value
    step: int | None = None
    stops: bool = False  # the line says that training ends
    is_value: bool = False  # a name and its value, not a sentence
    is_followed: bool = False  # by much other output
    copies: int = 1  # lines like it
    batch: int | None = None  # a count that it states, which may be within an epoch
    epoch: int | None = None  # one that it states
    mean_from: int | None = None  # if the value is an epoch's mean: the earliest step that it may include


@dataclass(eq=False)
class Error(Event):
    """An exception, a kill or a launcher's complaint."""

    name: str = ""
    message: str = ""
    frames: tuple[Frame, ...] = ()
    secondary: bool = False  # of a kind that follows another process's death
    is_cut: bool = False  # its traceback ends before the exception's own line


@dataclass(eq=False)
class Checkpoint(Event):
    """A checkpoint that was saved, or that lies in the folder."""

    name: str = ""
    step: int | None = None  # None: saved at this point of the log


@dataclass(eq=False)
class Remark(Event):
    """A line that is evidence for a cause."""

    hint: Hint = Hint.DUMP
    detail: str = ""
    frame: Frame | None = None  # the line of code that it is about
    reported: bool = False  # a person says so in a sentence


@dataclass(eq=False)
class Identity(Event):
    """A user or host name, noted so that reports can mask it wherever it appears."""

    kind: str = "host"  # host | user
    name: str = ""
