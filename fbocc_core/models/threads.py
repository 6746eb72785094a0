"""Threads for a small network, which gains more from doing two things at once than from splitting a layer."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import torch

from fbocc_core.frame import Frame

T = TypeVar("T")


class Ahead(Generic[T]):
    """Work on a frame that is begun on another thread before it is needed."""

    def __init__(self, thread: ThreadPoolExecutor) -> None:
        self._thread = thread
        self._begun: WeakKeyDictionary[Frame, Future[T]] = WeakKeyDictionary()

    def begin(self, frame: Frame, work: Callable[[], T]) -> None:
        if frame not in self._begun:
            self._begun[frame] = self._thread.submit(work)

    def take(self, frame: Frame) -> Future[T]:
        return self._begun.pop(frame)


def side_thread(name: str) -> ThreadPoolExecutor:
    """One thread, on which torch uses a third of the cores: a run has three such."""
    cores, executor = torch.get_num_threads(), ThreadPoolExecutor(1, name)
    # torch settles a thread's number when it first asks, so it asks before it sets.
    executor.submit(lambda: torch.set_num_threads(max(1, min(cores, torch.get_num_threads()) // 3))).result()
    torch.set_num_threads(cores)  # or every later thread would start with as few
    return executor
