"""The endpoint for asyncio."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from ._core import Address, Endpoint
from ._values import Reservation, Subscriber
from ._waiting import RECEIVE, Waiting

if TYPE_CHECKING:
    from ._core import _Place, _Readable, _Writable


class AsyncEndpoint:
    """An Endpoint whose methods that can wait are coroutines. It takes the same options.

    A cancelled receive has taken no message, and a cancelled send has sent nothing. Tasks that send to
    one address, or that receive, are served in turn. Use it from its event loop's thread only.
    """

    def __init__(
        self,
        port: int = 0,
        *,
        socket_path: str | PathLike[str] | None = None,
        connect_timeout: float | None = None,
        spin: float | None = None,
        flow_bytes: int | None = None,
        message_max: int | None = None,
        events: int = 0,
        allow: str | None = None,
    ) -> None:
        self._ep = ep = Endpoint(
            port,
            socket_path=socket_path,
            connect_timeout=connect_timeout,
            spin=spin,
            flow_bytes=flow_bytes,
            message_max=message_max,
            events=events,
            allow=allow,
        )
        self._waiting = Waiting(ep, spin)
        self._call = self._waiting.call

        # These wait only to look up a host name that is new to the endpoint, and publish() for the daemon.
        self.fileno = ep.fileno
        self.reset = ep.reset
        self.flow_state = ep.flow_state
        self.matches = ep.matches
        self.export = ep.export
        self.watch = ep.watch
        self.unwatch = ep.unwatch
        self.pause = ep.pause
        self.resume = ep.resume
        self.next_event = ep.next_event
        self.publish = ep.publish
        self.unpublish = ep.unpublish
        self.unsubscribe = ep.unsubscribe
        self.subscription_state = ep.subscription_state

    @property
    def address(self) -> Address:
        """This very endpoint, as seen from its own node."""
        return self._ep.address

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return self._ep.closed

    def close(self) -> None:
        """Release the port. Other tasks' waits end with EBADF."""
        self._waiting.close()

    def __enter__(self) -> AsyncEndpoint:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    async def __aenter__(self) -> AsyncEndpoint:
        return self

    async def __aexit__(self, *details: object) -> None:
        self.close()

    def __aiter__(self) -> AsyncEndpoint:
        return self

    async def __anext__(self) -> tuple[bytes, Address]:
        try:
            return await self._call(RECEIVE, None, self._ep.recv)
        except OSError:
            if self.closed:
                raise StopAsyncIteration from None
            raise

    async def resolve(self, address: str | Address) -> Address:
        """The Address that this endpoint takes a text for. DNS is asked once, on another thread."""
        return await self._call((Address, address), None, lambda text, _: self._ep.resolve(text), address)

    async def send(self, to: str | Address, data: _Readable, timeout: float | None = None) -> None:
        """Send the bytes of any contiguous buffer as one message."""
        await self._call(to, timeout, self._ep.send, to, data)

    async def sendv(self, to: str | Address, parts: Iterable[_Readable], timeout: float | None = None) -> None:
        """Send several buffers as one message."""
        await self._call(to, timeout, self._ep.sendv, to, tuple(parts))

    async def reserve(self, to: str | Address, size: int, timeout: float | None = None) -> Reservation:
        """Borrow room to build a message in place."""
        return await self._call(to, timeout, self._ep.reserve, to, size)

    async def flush(self, to: str | Address | None = None, timeout: float | None = None) -> None:
        """Wait until all sent so far, to one address or to any, is in its receiver's queue."""
        await self._call((Endpoint.flush, to), timeout, self._ep.flush, to)

    async def recv(self, timeout: float | None = None) -> tuple[bytes, Address]:
        """Receive the next message from any sender."""
        return await self._call(RECEIVE, timeout, self._ep.recv)

    async def recv_into(self, buffer: _Writable, timeout: float | None = None) -> tuple[int, Address]:
        """Receive into a writable, contiguous buffer. Gives the size and the sender."""
        return await self._call(RECEIVE, timeout, self._ep.recv_into, buffer)

    async def recvv_into(self, buffers: Iterable[_Writable], timeout: float | None = None) -> tuple[int, Address]:
        """Receive one message into several buffers in turn."""
        return await self._call(RECEIVE, timeout, self._ep.recvv_into, tuple(buffers))

    async def recv_batch(self, count: int = 64, timeout: float | None = None) -> list[tuple[bytes, Address]]:
        """Wait for one message, and take up to `count`."""
        return await self._call(RECEIVE, timeout, self._ep.recv_batch, count)

    async def peek(self, timeout: float | None = None) -> tuple[int, Address]:
        """The size and sender of the next message, which stays queued."""
        return await self._call(RECEIVE, timeout, self._ep.peek)

    async def discard(self, timeout: float | None = None) -> tuple[int, Address]:
        """Drop the next message unread."""
        return await self._call(RECEIVE, timeout, self._ep.discard)

    async def view(self, timeout: float | None = None) -> tuple[memoryview, Address]:
        """Borrow the next message where it lies, until the memoryview is released."""
        return await self._call(RECEIVE, timeout, self._ep.view)

    async def subscribe(
        self, feed: str | Address, start: _Place = "newest", resume: _Place = "newest", timeout: float | None = None
    ) -> Address:
        """Wait until all that is published from now on will be received."""
        return await self._call((Endpoint.subscribe, feed), timeout, self._ep.subscribe, feed, start, resume)

    async def await_subscribers(self, feed: str | Address, count: int = 1, timeout: float | None = None) -> int:
        """Wait until a feed of this endpoint has `count` subscribers."""
        key = (Endpoint.await_subscribers, feed, count)
        return await self._call(key, timeout, self._ep.await_subscribers, feed, count)

    async def subscribers(self, feed: str | Address, timeout: float | None = None) -> list[Subscriber]:
        """Those that a feed of this endpoint has."""
        return await self._call((Endpoint.subscribers, feed), timeout, self._ep.subscribers, feed)
