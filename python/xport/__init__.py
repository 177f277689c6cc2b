"""Reliable, ordered messages between processes, on one host or across a cluster.

    with xport.Endpoint(7000) as ep:
        for data, sender in ep:
            ep.send(sender, data)

Each node runs the daemon xportd. xport(7) gives the model and its promises.
"""

from typing import TYPE_CHECKING

from ._core import MESSAGE_MAX, Address, Endpoint, __version__
from ._values import Event, EventPending, EventType, FeedGap, FlowState, Reservation, Subscriber, SubscriptionState

if TYPE_CHECKING:
    from ._async import AsyncEndpoint
else:

    def __getattr__(name):
        # Importing asyncio takes several times as long as all the rest.
        if name != "AsyncEndpoint":
            raise AttributeError(f"module 'xport' has no attribute {name!r}")
        from ._async import AsyncEndpoint

        return AsyncEndpoint


__all__ = [
    "MESSAGE_MAX",
    "Address",
    "AsyncEndpoint",
    "Endpoint",
    "Event",
    "EventPending",
    "EventType",
    "FeedGap",
    "FlowState",
    "Reservation",
    "Subscriber",
    "SubscriptionState",
    "__version__",
]
