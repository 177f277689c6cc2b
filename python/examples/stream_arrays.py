#!/usr/bin/python3
"""Streams NumPy arrays from one node to another. Start the two sides in any order.

    node2$ stream_arrays.py 7000          # receives, and adds them up
    node1$ stream_arrays.py node2:7000    # sends

An array is two messages: its type and shape as JSON, and then its bytes. These go from the sender's
array into shared memory, and from shared memory into the receiver's array, with no copy in Python.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

import xport

FRAMES = 200
SHAPE = (512, 1024)
END = b"null"


def send_array(ep: xport.Endpoint, to: str, array: npt.NDArray[Any]) -> None:
    ep.send(to, json.dumps({"dtype": array.dtype.str, "shape": array.shape}).encode())
    ep.send(to, np.ascontiguousarray(array))


def receive_arrays(ep: xport.Endpoint) -> Iterator[npt.NDArray[Any]]:
    """Yields arrays as they come, from any number of senders, until one of them sends END."""
    announced: dict[xport.Address, npt.NDArray[Any]] = {}
    while True:
        _, sender = ep.peek()
        if sender in announced:
            ep.recv_into(announced[sender])
            yield announced.pop(sender)
        elif header := json.loads(ep.recv()[0]):
            announced[sender] = np.empty(header["shape"], header["dtype"])
        else:
            return


def send(to: str) -> None:
    frame = np.empty(SHAPE, np.float32)
    with xport.Endpoint() as ep:
        start = time.perf_counter()
        for number in range(FRAMES):
            frame.fill(number)
            send_array(ep, to, frame)
        ep.send(to, END)
        ep.flush(to)
        print(f"sent {FRAMES} arrays at {FRAMES * frame.nbytes / (time.perf_counter() - start) / 1e9:.1f} GB/s")


def receive(port: int) -> None:
    count, total = 0, 0.0
    with xport.Endpoint(port) as ep:
        for array in receive_arrays(ep):
            count += 1
            total += float(array.mean())
    print(f"received {count} arrays, whose means add up to {total:.0f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1].isdigit():
        receive(int(sys.argv[1]))
    else:
        send(sys.argv[1])
