"""The plain values and exceptions that the extension returns and raises."""

from __future__ import annotations

import contextlib
import enum
import errno
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._core import Address, Loan


class EventType(enum.IntFlag):
    """What an Event says. Combine these for an Endpoint's option `events`."""

    WRITABLE = 1  # a flow that timed out has room
    FAILED = 2  # a flow from this endpoint has failed
    GONE = 4  # a sender, watched peer or publisher has ended, and all that it sent has been read


class Event(NamedTuple):
    """What became of another endpoint. For one that closed in good order, `error` is None."""

    type: EventType
    address: Address
    error: OSError | None


class FlowState(NamedTuple):
    """A flow's messages sent and known to have arrived, its backlog, and why it failed."""

    sent: int
    confirmed: int
    queued_bytes: int
    error: OSError | None


class SubscriptionState(NamedTuple):
    """A subscription's counts since it began, and why it failed."""

    received: int
    missed: int
    gaps: int
    has_publisher: bool
    error: OSError | None


class Subscriber(NamedTuple):
    """One subscriber, as its publisher sees it. `lag` and `missed` count messages."""

    address: Address
    lag: int
    missed: int
    left_behind: bool


class EventPending(OSError):
    """A receive found an event waiting. Take it with next_event(), and receive again."""


class FeedGap(OSError):
    """The subscriber fell behind `feed` and `missed` this many messages, or None if that is not known.

    It is raised once for each gap, in its place among the messages. The next receive goes on.
    """

    def __init__(self, feed: Address, missed: int | None) -> None:
        super().__init__(errno.EOVERFLOW, f"missed {'some' if missed is None else missed} messages of {feed}")
        self.feed = feed
        self.missed = missed

    def __reduce__(self) -> tuple[Any, ...]:
        return FeedGap, (self.feed, self.missed)


class Reservation:
    """Room in a flow for one message. Write it into the memoryview `buffer`, and commit.

    As a context manager it gives the buffer, commits at the end, and cancels on an exception.
    """

    __slots__ = ("buffer", "_loan", "_size", "_ended")

    def __init__(self, loan: Loan) -> None:
        self.buffer = memoryview(loan)  # type: ignore[arg-type]
        self._loan = loan
        self._size = len(self.buffer)
        self._ended = False

    def commit(self, size: int | None = None) -> None:
        """Send the first `size` bytes, or all, and release the buffer.

        While a slice or array made from the buffer is alive, this raises BufferError and sends nothing.
        """
        if size is not None and not 0 <= size <= self._size:
            raise ValueError(f"size must be 0 to {self._size}, not {size}")
        self._release_buffer()
        self._loan.commit(size)
        self._ended = True

    def cancel(self) -> None:
        """Send nothing, and release the buffer. After a commit this does nothing."""
        self._release_buffer()
        self._loan.cancel()
        self._ended = True

    def _release_buffer(self) -> None:
        # A buffer that is in use counts as an export of the loan, which deals with that.
        with contextlib.suppress(BufferError):
            self.buffer.release()

    def __enter__(self) -> memoryview:
        return self.buffer

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if kind is None and not self._ended:
                self.commit()
        finally:
            self.cancel()
