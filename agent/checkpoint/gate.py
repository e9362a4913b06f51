"""Carries the program's connections to its coordinator, so that a fork at a bad moment does not kill the program.

Each fork opens one, and there are two moments when the coordinator would refuse it. One is after a checkpoint or a
restart, until every process has reported that it runs: the gate makes it wait. The other is when the parent has
just heard of a checkpoint and says so in its greeting: the gate makes that read as it did an instant before.
"""

import asyncio
import contextlib
import math
import re
import socket
import struct
import threading

_CHUNK = 1 << 16
_MAGIC, _KIND_AT = b"DMTCP_CKPT_V0\n", 96
_NEW_AND_SUSPENDING, _NEW_AND_RUNNING = struct.pack("ii", 1, 2), struct.pack("ii", 1, 1)
"""The type and the state of a `DmtcpMessage`."""
_SAYS_RUNNING = re.compile(b"%b.{%d}%b" % (_MAGIC, _KIND_AT + 4 - len(_MAGIC), struct.pack("i", 1)), re.DOTALL)


class Gate:
    def __init__(self, address: tuple[str, int], coordinator: tuple[str, int]) -> None:
        self._listener, self._coordinator = socket.create_server(address, backlog=socket.SOMAXCONN), coordinator
        self._listener.setblocking(False)
        self._loop, self._opened = asyncio.new_event_loop(), asyncio.Event()
        self._places = math.inf
        self.heard_running = threading.Event()
        """Set when a process says so, as each does when it has been restored, just before the program goes on."""
        threading.Thread(target=self._loop.run_until_complete, args=[self._serve()], daemon=True).start()

    def admit(self, connections: float) -> None:
        """So many more, from now on."""
        self._places = connections
        self._loop.call_soon_threadsafe(self._opened.set)

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                process, _ = await self._loop.sock_accept(self._listener)
                while self._places < 1:
                    await self._opened.wait()
                    self._opened.clear()
                self._places -= 1
                tasks.create_task(self._join(process))

    async def _join(self, process: socket.socket) -> None:
        with contextlib.suppress(OSError), process, socket.socket() as coordinator:
            coordinator.setblocking(False)
            await self._loop.sock_connect(coordinator, self._coordinator)
            await self._loop.sock_sendall(coordinator, _amended(await self._loop.sock_recv(process, _CHUNK)))
            await asyncio.gather(self._carry(process, coordinator, True), self._carry(coordinator, process, False))

    async def _carry(self, source: socket.socket, target: socket.socket, listens: bool) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := await self._loop.sock_recv(source, _CHUNK):
                if listens and _SAYS_RUNNING.search(data):
                    self.heard_running.set()
                await self._loop.sock_sendall(target, data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)


def _amended(greeting: bytes) -> bytes:
    if greeting.startswith(_MAGIC) and greeting.startswith(_NEW_AND_SUSPENDING, _KIND_AT):
        return greeting[:_KIND_AT] + _NEW_AND_RUNNING + greeting[_KIND_AT + len(_NEW_AND_RUNNING) :]
    return greeting
