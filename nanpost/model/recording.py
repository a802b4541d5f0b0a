"""What `nanpost record` measured in one process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nanpost.events import Frame
from nanpost.model.observations import Observation, Origin
from nanpost.model.series import Series


class Measurements(NamedTuple):
    """What the recorder saw at an origin. docs/record.md describes each field, under `facts`."""

    reason: str = ""  # overflow | singular | masked | empty
    dtype: str = ""
    operands: tuple[float, ...] = ()
    from_weights: tuple[str, ...] = ()
    module_rounds: bool = False
    bad_weight: str = ""
    bad_buffer: str = ""
    buffers: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    largest_weight: float = 0.0
    largest_weight_name: str = ""
    field: str = ""
    batch_size: int = 0
    bad_samples: int = 0
    times_larger: float = 0.0
    first_to_fail: int = 0
    half_precision: str = ""
    is_runaway: bool = False
    growth: Mapping[str, float] = {}
    lr: float = 0.0
    eps: float = 0.0
    eps_is_zero: bool = False
    no_replay: str = ""
    only_first_seen: bool = False
    lost_second_moment: bool = False


class Magnitudes(NamedTuple):
    """The largest output of each module, over the steps that lead to an origin."""

    steps: tuple[int, ...] = ()
    modules: tuple[str, ...] = ()  # in the order in which they finish
    peaks: tuple[tuple[float | None, ...], ...] = ()  # for each module; None where it didn't run


class Growth(NamedTuple):
    """Where the outputs began to grow."""

    module: str
    step: int
    before: float
    after: float


@dataclass(kw_only=True, eq=False, repr=False)
class RecordedOrigin(Origin):
    """Its `step` counts from the start of the recorded process."""

    first_iteration: int = 0  # the number that the trainer gives to that process's first step
    world_size: int = 1
    value: str = ""  # nan | inf | -inf
    module_class: str = ""
    library: Frame | None = None  # the line in a library that the user's line called
    batch_file: str = ""
    lasting: bool = False
    received: bool = False  # from another rank: this one's own computation was finite
    traced: bool = False  # the run had `--trace`
    command: str = ""
    seen: Measurements = field(default_factory=Measurements)
    magnitudes: Magnitudes = field(default_factory=Magnitudes)
    growth: Growth | None = None

    @property
    def iteration(self) -> int | None:
        return None if self.step is None else self.step + self.first_iteration


@dataclass(kw_only=True, eq=False, repr=False)
class Recording(Observation):
    """One record file. Assembly joins the files of a launch with the attempt that its logs show."""

    started: float = 0.0  # seconds since 1970
    command: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    series: tuple[Series, ...] = ()
    origins: tuple[RecordedOrigin, ...] = ()
    limits: tuple[str, ...] = ()  # what the recorder says that it could not do
    switched_off: str = ""  # why it stopped early
    has_ended: bool = False  # the process reached its exit
    cut_investigation: int | None = None  # the step whose replay the process did not survive

    @property
    def saw_only_warm_up(self) -> bool:
        """The few steps before a CUDA graph took over say nothing of the run."""
        return "graph" in self.limits and not self.origins
