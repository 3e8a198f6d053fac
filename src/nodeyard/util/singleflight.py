"""Singleflight: when many threads want the same result at once, one of them does the work.

The lock covers only the table of calls in flight, so work for other keys does not wait. `Cache` adds an expiry time,
and `Batcher` joins look-ups of different keys into one call. `util/parallel.py` explains abandoned work.
"""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from nodeyard.util.parallel import Abandoned, settle

_T = TypeVar("_T")


class SingleFlight:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._flights: dict[Hashable, Future[Any]] = {}

    def share(self, key: Hashable, work: Callable[[], _T]) -> _T:
        """Do `work`, or take the result or failure of the thread that is already doing it for this key."""
        mine: Future[_T] = Future()
        with self._lock:
            flight: Future[_T] = self._flights.setdefault(key, mine)
        if flight is mine:
            outcome: Future[_T] = Future()
            settle(outcome, work)
            # The call is forgotten before anyone is woken, so that a caller who tries again gets a new flight.
            with self._lock:
                del self._flights[key]
            settle(mine, outcome.result)
        elif isinstance(flight.exception(), Abandoned):  # Another caller abandoned it, not ours.
            return self.share(key, work)
        return flight.result()


class Cache:
    """Answers that are good for a while. A failure is never kept."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._flights = SingleFlight()
        self._kept: dict[Hashable, tuple[datetime, Any]] = {}

    def get(self, key: Hashable, good_for: timedelta, read: Callable[[], _T]) -> _T:
        def fresh() -> Any:
            now = self._now()
            kept = self._kept.get(key)
            if kept is None or kept[0] <= now:
                for old in [old for old, (until, _) in list(self._kept.items()) if until <= now]:
                    self._kept.pop(old, None)
                kept = self._kept[key] = now + good_for, read()
            return kept[1]

        value: _T = self._flights.share(key, fresh)
        return value

    def forget(self, key: Hashable) -> None:
        self._kept.pop(key, None)


class Batcher(Generic[_T]):
    """Look-ups that arrive while one is under way go together in the next call.

    While look-ups overlap, each call first waits `pause` seconds for more. A lone look-up does not wait.
    """

    def __init__(self, read: Callable[[list[str]], Mapping[str, _T]], most: int, pause: float) -> None:
        self._read, self._most, self._pause = read, most, pause
        # If the last call was shared, a look-up that comes before this time is taken to belong to the same burst.
        self._busy_until = 0.0
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._open: tuple[list[str], Future[Mapping[str, _T]]] | None = None

    def get(self, key: str) -> _T | None:
        with self._lock:
            if self._open is None or len(self._open[0]) >= self._most:
                self._open = [], Future()
            keys, answer = batch = self._open
            keys.append(key)
            leads = len(keys) == 1
        if leads:
            if self._turn.locked() or time.monotonic() < self._busy_until:
                time.sleep(self._pause)
            with self._turn:
                with self._lock:
                    if self._open is batch:
                        self._open = None
                settle(answer, lambda: self._read(sorted(set(keys))))
                self._busy_until = time.monotonic() + 5 * self._pause if len(keys) > 1 else 0
        elif isinstance(answer.exception(), Abandoned):
            return self.get(key)
        return answer.result().get(key)
