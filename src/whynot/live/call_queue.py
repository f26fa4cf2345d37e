"""Passes function calls from the server's event loop to the thread that owns the robot's objects."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class CallQueue:
    """The owner never waits for the server, so a slow browser cannot delay it.

    Args:
        wake_owner: A thread-safe function that makes the owner call `run_pending_calls` soon.
    """

    def __init__(self, wake_owner: Callable[[], object]) -> None:
        self._wake_owner = wake_owner
        self._calls: deque[tuple[Callable[[], Any], Future]] = deque()

    def submit_call[Result](self, function: Callable[[], Result]) -> asyncio.Future[Result]:
        """Return the future of `function`'s result. If that is cancelled first, as on a timeout, it never runs."""
        future: Future[Result] = Future()
        self._calls.append((function, future))
        self._wake_owner()
        return asyncio.wrap_future(future)

    def run_pending_calls(self) -> None:
        for _ in range(len(self._calls)):  # Later calls wait, so that a flood of them cannot starve the owner.
            function, future = self._calls.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)
