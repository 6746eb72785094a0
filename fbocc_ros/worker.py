"""The thread that runs the pipeline, always on the newest frame."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


class Worker(Generic[T]):
    def __init__(self, work: Callable[[T], None]) -> None:
        self.done = self.skipped = self.failed = 0
        self.error = ""  # the last item's
        self._work = work
        self._waiting: T | None = None
        self._chores: list[Callable[[], None]] = []
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="pipeline", daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        """It replaces an item that still waits, so overload drops frames and never builds latency."""
        with self._changed:
            self.skipped += self._waiting is not None
            self._waiting = item
            self._changed.notify()

    def before_next(self, chore: Callable[[], None]) -> None:
        """Run this between two items, so that the caller need not wait for the one in hand."""
        with self._changed:
            self._chores.append(chore)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._chores or self._waiting is not None)
                if self._closed:
                    return
                chores, item, self._chores, self._waiting = self._chores, self._waiting, [], None
            for chore in chores:
                self._attempt(chore)
            if item is not None and self._attempt(self._work, item):
                self.done, self.error = self.done + 1, ""

    def _attempt(self, action: Callable[..., None], *arguments: T) -> bool:
        try:
            action(*arguments)
        except Exception as error:
            if (text := f"{type(error).__name__}: {error}") != self.error:
                log.exception("A frame failed and is skipped.")
            self.failed, self.error = self.failed + 1, text
            return False
        return True
