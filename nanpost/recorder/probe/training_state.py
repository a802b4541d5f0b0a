"""What the recorder knows of the training so far. Its other parts all work on this."""

from __future__ import annotations

import math
import os
import platform
import time
from typing import Any, Callable

import torch

from .batches import RecentBatches
from .hooked_outputs import HookedOutputs
from .journal import Journal
from .models import Buffers, Models
from .options import Options
from .replay import Goal
from .tape import Tape, calls_for
from .tracer import Tracer
from .updates import Watched
from .window import ModuleTable, Reading, Window


class TrainingState:
    def __init__(self, options: Options, on_finding: Callable[[], object] | None) -> None:
        self.options, self.on_finding = options, on_finding
        self.rank, self.world_size = 0, 1
        self.step = 0  # optimizer steps begun so far
        self.models = Models()
        self.table = ModuleTable(self.models)
        self.recent = RecentBatches()
        self.tape = Tape(self.recent)
        self.window = Window(0)
        self.optimizers: dict[int, Watched] = {}
        self.buffers = Buffers([])  # as they were at the last update
        self.set_buffers: Buffers | None = None  # as this step began, if the script has changed them since
        self.unbounded_modules: set[int] = set()  # whose output was non-finite in a clean step
        self.loss_sites: set[Any] = set()  # the calls whose results have been given to backward()
        self.tracer: Tracer | None = None  # while a replay or `--trace` follows the operations
        self.is_replaying = False
        self.hooked: HookedOutputs | None = None  # during a taped call, or its replay
        self.limits: set[str] = set()
        self._journal: Journal | None = None

    @property
    def has_journal(self) -> bool:
        return self._journal is not None

    @property
    def journal(self) -> Journal:
        if self._journal is None:
            distributed = torch.distributed
            joined = distributed.is_available() and distributed.is_initialized()
            self.rank = distributed.get_rank() if joined else int(os.environ.get("RANK", "0"))
            self.world_size = distributed.get_world_size() if joined else 1
            header = {
                "rank": self.rank,
                "world_size": self.world_size,
                "started": round(time.time(), 3),
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "device": torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu",
                "command": self.options.command,
                "trace": self.options.trace,
            }
            self._journal = Journal(self.options.folder, self.rank, header)
        return self._journal

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()
            self._journal = None

    def limit(self, topic: str) -> None:
        """Notes, once, something that the recorder can't do for this run."""
        if topic not in self.limits:
            self.limits.add(topic)
            self.journal.event("limit", topic=topic)

    def newly_bad_modules(self, reading: Reading) -> list[int]:
        return [
            number
            for number, peak in reading.peaks.items()
            if not math.isfinite(peak) and number not in self.unbounded_modules
        ]

    def outputs_goal(self, start: int) -> Goal:
        calls = [call for call in self.tape.calls if call.position >= start and call.is_module and call.grad]
        targets = [value for call in calls for value in call.outputs.values()]
        return Goal(calls_for(targets, self.tape.calls), targets, allows_inf=True)
