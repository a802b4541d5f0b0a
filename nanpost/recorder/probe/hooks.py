"""Attaches the recorder to torch. Each hook passes its call through unchanged."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os

import torch

from .call_hooks import CallHooks
from .kernel_hooks import KernelHooks
from .loader_hooks import LoaderHooks
from .patches import Patches
from .step_hooks import StepHooks
from .watcher import Watcher


class Hooks:
    def __init__(self, watcher: Watcher, adopts_optimizers: bool = False) -> None:
        self._watcher, self._patches = watcher, Patches()
        self._kernels = KernelHooks(watcher)
        torch._nanpost_watcher = watcher
        watcher.safely(self._attach, adopts_optimizers)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._in_child)

    def _attach(self, adopts_optimizers: bool) -> None:
        CallHooks(self._watcher, self._patches)
        LoaderHooks(self._watcher, self._patches)
        self._kernels.attach()
        steps = StepHooks(self._watcher, self._patches)
        if adopts_optimizers:
            steps.adopt_optimizers()

    def finish(self) -> None:
        """Checks the last step, which may not have reached the optimizer, and leaves torch as it was."""
        self._watcher.safely(self._watcher.at_exit)
        self._watcher.switch_off()
        self._watcher.close()
        self._patches.remove()
        self._kernels.remove()
        torch.__dict__.pop("_nanpost_watcher", None)

    def follow_process(self) -> None:
        atexit.register(self.finish)
        # A child of multiprocessing leaves without running atexit.
        multiprocessing.util.register_after_fork(
            self, lambda _: multiprocessing.util.Finalize(None, self.finish, exitpriority=0)
        )

    def _in_child(self) -> None:
        """Keeps a child out of its parent's record. One that is forked before any training has its own."""
        if self._watcher.has_journal:
            self._watcher.switch_off()
