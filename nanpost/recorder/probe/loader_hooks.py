"""Hooks on the DataLoader, which pair each batch with its samples' indices."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

import torch

from .batches import Batch
from .patches import Function, Patches
from .taping import IN_MODEL
from .watcher import Watcher


class LoaderHooks:
    def __init__(self, watcher: Watcher, patches: Patches) -> None:
        self._watcher, self._taper = watcher, watcher.taper
        self._indices: weakref.WeakKeyDictionary[Any, deque[Any]] = weakref.WeakKeyDictionary()
        iterator = torch.utils.data.dataloader._BaseDataLoaderIter
        patches.add(iterator, "__next__", self._fetch)
        patches.add(iterator, "_next_index", self._next_index)
        patches.add(iterator, "_reset", self._reset)
        # Workers are forked in here, and so stay unwatched.
        patches.add(torch.utils.data.DataLoader, "__iter__", self._taper.unwatched)

    def _next_index(self, original: Function) -> Function:
        def _next_index(iterator: Any) -> Any:
            index = original(iterator)
            # Workers answer in this order. A sampler may fill the same list again.
            self._indices.setdefault(iterator, deque()).append(index[:] if type(index) is list else index)
            return index

        return _next_index

    def _reset(self, original: Function) -> Function:
        def _reset(iterator: Any, *args: Any, **kwargs: Any) -> Any:
            self._indices.pop(iterator, None)
            return original(iterator, *args, **kwargs)

        return _reset

    def _fetch(self, original: Function) -> Function:
        unwatched = self._taper.unwatched(original)

        def __next__(iterator: Any) -> Any:
            try:
                data = unwatched(iterator)
            finally:  # also when the dataset raises, and the script goes on to the next batch
                waiting = self._indices.get(iterator)
                indices = waiting.popleft() if waiting and len(waiting) > _in_flight(iterator) else None
            if self._taper.thread is not None and self._taper.place is not IN_MODEL:
                self._watcher.safely(self._fetched, iterator, data, indices)
                self._watcher.stop_if_asked()
            return data

        return __next__

    def _fetched(self, iterator: Any, data: Any, indices: Any) -> None:
        dataset = iterator._dataset
        if isinstance(dataset, torch.utils.data.IterableDataset):
            is_known = isinstance(indices, list) and not iterator._num_workers
            start = (iterator._num_yielded - 1) * len(indices) if is_known else 0
            indices = (
                range(start, start + min(len(indices), Batch(data).size or len(indices)))
                if is_known
                else None
            )
        self._watcher.fetched(Batch(data, indices if getattr(iterator, "_in_order", True) else None, dataset))


def _in_flight(iterator: Any) -> int:
    """Batches that the workers still owe. Those ordered before the recorder began have no noted indices."""
    return int(getattr(iterator, "_send_idx", 0) - getattr(iterator, "_rcvd_idx", 0))
