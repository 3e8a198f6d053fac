"""Remembers the last few results of a computation whose arguments cannot be hashed."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")


class RecentResults(Generic[_T]):
    """Keys are compared for equality, which is quick where their parts are the same objects. Safe between threads."""

    def __init__(self, size: int) -> None:
        self._known: deque[tuple[object, _T]] = deque(maxlen=size)

    def get(self, key: object, compute: Callable[[], _T]) -> _T:
        """The key must hold all that `compute` reads, and must not be changed afterwards."""
        for known, result in self._known.copy():
            if known == key:
                return result
        result = compute()
        self._known.appendleft((key, result))
        return result
