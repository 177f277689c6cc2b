"""Makes an endpoint's calls wait in an asyncio loop.

A call is tried with no timeout, and tried again whenever the endpoint's descriptor fires. Only the
task that asked for a message ever takes it, and it awaits nothing afterwards. So a cancelled task
has either its result or no effect.
"""

from __future__ import annotations

import asyncio
import errno
import select
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ._core import Endpoint

Result = TypeVar("Result")

# Calls with the same key complete in the order in which they began. That of a send is its address.
RECEIVE = object()

# A task whose calls never have to wait would keep the loop to itself. A microsecond of spinning counts as a call.
CALLS_PER_TURN = 256
# Spinning holds up the whole loop. So it is short, and after each miss is left out for twice as many receives.
SPIN_DEFAULT = 50e-6
SPIN_MAX = 1e-3
SPINS_SKIPPED_MAX = 255
# The bounds of the delay between tries, where the descriptor is of no use.
RETRY_MIN = 0.001
RETRY_MAX = 0.05


class Waiter:
    """One call that could not complete at once."""

    __slots__ = ("future", "listens")

    def __init__(self) -> None:
        self.future: asyncio.Future[None] | None = None
        self.listens = False

    def wake(self) -> None:
        if self.future is not None and not self.future.done():
            self.future.set_result(None)


class Waiting:
    """The calls that wait on one endpoint, in a queue for each key."""

    def __init__(self, endpoint: Endpoint, spin: float | None) -> None:
        self._endpoint = endpoint
        self._fd = endpoint.fileno()
        self._poller = select.poll()
        self._poller.register(self._fd, select.POLLIN)
        self._loop: asyncio.AbstractEventLoop | None = None  # the one that watches the descriptor
        self._queues: dict[Hashable, OrderedDict[Waiter, None]] = {}
        self._calls_left = CALLS_PER_TURN
        self._spin_seconds = SPIN_DEFAULT if spin is None else min(spin, SPIN_MAX)
        self._spins_to_skip = self._spin_backoff = 0

    async def call(self, key: Hashable, timeout: float | None, method: Callable[..., Result], *args: Any) -> Result:
        """Gives method(*args, 0) once that does not time out. Any address is the first argument."""
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")
        self._calls_left -= 1
        tried = self._calls_left > 0 and key not in self._queues and not self._needs_lookup(args)
        if tried:
            if key is RECEIVE and timeout != 0:
                self._spin()
            try:
                return method(*args, 0)
            except TimeoutError as error:
                if error.errno != errno.EAGAIN:
                    raise
        self._calls_left = CALLS_PER_TURN
        return await self._wait(key, timeout, method, args, tried)

    def _needs_lookup(self, args: tuple[Any, ...]) -> bool:
        return bool(args) and self._endpoint._needs_lookup(args[0])

    def _spin(self) -> None:
        """A quick reply comes sooner than the loop could sleep and wake."""
        if self._spins_to_skip:
            self._spins_to_skip -= 1
        elif (microseconds := self._endpoint._poll(self._spin_seconds)) is None:
            self._spins_to_skip = self._spin_backoff = min(2 * self._spin_backoff + 1, SPINS_SKIPPED_MAX)
        elif microseconds:
            self._spin_backoff = 0
            self._calls_left -= microseconds

    async def _wait(
        self, key: Hashable, timeout: float | None, method: Callable[..., Result], args: tuple[Any, ...], tried: bool
    ) -> Result:
        loop = asyncio.get_running_loop()
        began = loop.time()
        waiter = Waiter()
        queue = self._queues.setdefault(key, OrderedDict())
        queue[waiter] = None
        try:
            await (self._sleep(loop, waiter, True, began, timeout) if tried else asyncio.sleep(0))
            while True:
                if is_first := next(iter(queue)) is waiter:
                    if self._needs_lookup(args):
                        await loop.run_in_executor(None, self._endpoint.resolve, args[0])
                    try:
                        return method(*args, 0)
                    except TimeoutError as error:
                        if error.errno != errno.EAGAIN:
                            raise
                await self._sleep(loop, waiter, is_first, began, timeout)
        finally:
            self._leave(key, waiter)

    async def _sleep(
        self, loop: asyncio.AbstractEventLoop, waiter: Waiter, is_first: bool, began: float, timeout: float | None
    ) -> None:
        """Returns when the call is worth trying again."""
        delay = None if timeout is None else began + timeout - loop.time()
        if delay is not None and delay <= 0:
            raise TimeoutError(errno.EAGAIN, "timed out")
        waiter.listens = is_first and not self._is_stuck()
        if waiter.listens and self._loop is not loop:
            self._stop_listening()
            loop.add_reader(self._fd, self._on_readable)
            self._loop = loop
        elif is_first and not waiter.listens:
            delay = min(max((loop.time() - began) / 8, RETRY_MIN), RETRY_MAX, delay or RETRY_MAX)

        waiter.future = loop.create_future()
        timer = None if delay is None else loop.call_later(delay, waiter.wake)
        try:
            await waiter.future
        finally:
            if timer is not None:
                timer.cancel()

    def _is_stuck(self) -> bool:
        """Whether the descriptor stays readable for a message that no task is going to take."""
        return RECEIVE not in self._queues and bool(self._poller.poll(0))

    def _leave(self, key: Hashable, waiter: Waiter) -> None:
        queue = self._queues[key]
        was_first = next(iter(queue)) is waiter
        del queue[waiter]
        if not queue:
            del self._queues[key]
        elif was_first:
            next(iter(queue)).wake()

    def _on_readable(self) -> None:
        # The reader stays between waits, which saves two system calls for each message.
        heard = False
        for queue in self._queues.values():
            first = next(iter(queue))
            if first.listens:
                first.wake()
                heard = True
        if not heard:
            self._stop_listening()

    def _stop_listening(self) -> None:
        if self._loop is not None:
            self._loop.remove_reader(self._fd)
            self._loop = None

    def close(self) -> None:
        """Closes the endpoint. Each waiting call then tries again, and fails."""
        self._stop_listening()
        self._endpoint.close()
        for queue in self._queues.values():
            next(iter(queue)).wake()
