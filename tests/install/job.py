"""A user's first program, run against each kind of installation. Prints where it found the package."""

import asyncio
import importlib.resources

import xport


async def echo(port):
    async with xport.AsyncEndpoint(port) as ep:
        data, sender = await ep.recv(60)
        await ep.send(sender, data.upper())


with xport.Endpoint() as ep:
    ep.send("local:7001", b"hello")
    asyncio.run(echo(7001))
    assert ep.recv(60)[0] == b"HELLO"
assert all(importlib.resources.files(xport).joinpath(name).is_file() for name in ("py.typed", "_core.pyi"))
print(xport.__file__)
