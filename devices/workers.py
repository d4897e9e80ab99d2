"""Run calls on other threads."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """Up to `count` threads, which take calls in order and end when there is none.

    The standard library's pool refuses work once the main thread has ended, though other threads are still running.
    """

    def __init__(self, count: int, name: str):
        self._name = name
        self._unstarted = count
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, partial(function, *arguments)))
            if self._unstarted:
                threading.Thread(target=self._work, name=self._name).start()
                self._unstarted -= 1
        return future

    def drop_waiting(self) -> None:
        """Forget the calls that have not begun."""
        with self._lock:
            self._waiting.clear()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._unstarted += 1
                    return
                future, call = self._waiting.popleft()
            try:
                future.set_result(call())
            except BaseException as error:  # it is raised in whoever asks for the result
                future.set_exception(error)
