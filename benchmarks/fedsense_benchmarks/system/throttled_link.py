"""A slow link on loopback: a relay to one local port, whose connections share its bandwidth."""

import asyncio
import multiprocessing
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

_PIECE_BYTES = 16 << 10
_PIECES_IN_FLIGHT = 32


@dataclass(frozen=True)
class ThrottledLink:
    url: str
    # Shared with the relay's process: the bytes that went to the port, and that came from it.
    _counts: Any

    @property
    def bytes_in(self) -> int:
        return int(self._counts[0])

    @property
    def bytes_out(self) -> int:
        return int(self._counts[1])


@contextmanager
def throttled_link(port: int, megabits: float, delay: float) -> Iterator[ThrottledLink]:
    """Each way carries `megabits` a second, and takes `delay` seconds more."""
    context = multiprocessing.get_context("spawn")
    counts = context.RawArray("q", 2)
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        arguments = (listener, port, megabits * 125_000, delay, counts)
        relay = context.Process(target=_relay, args=arguments, daemon=True)
        relay.start()
        try:
            yield ThrottledLink(f"http://127.0.0.1:{listener.getsockname()[1]}", counts)
        finally:
            relay.terminate()
            relay.join()


def _relay(listener: socket.socket, port: int, rate: float, delay: float, counts: Any) -> None:
    # When each direction will have sent all that it was given.
    free_at = [0.0, 0.0]

    async def carry(way: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        flying = asyncio.Queue[tuple[float, bytes]](_PIECES_IN_FLIGHT)

        async def send() -> None:
            with suppress(OSError):
                while piece := await reader.read(_PIECE_BYTES):
                    counts[way] += len(piece)
                    sent_at = free_at[way] = max(free_at[way], monotonic()) + len(piece) / rate
                    await flying.put((sent_at + delay, piece))
                    # Connections take turns, with a little in hand so that the link never idles.
                    await asyncio.sleep(sent_at - delay - monotonic())
            await flying.put((0.0, b""))

        sending = asyncio.create_task(send())
        with suppress(OSError):
            while (next_up := await flying.get())[1]:
                await asyncio.sleep(next_up[0] - monotonic())
                writer.write(next_up[1])
                await writer.drain()
        sending.cancel()
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(0, reader, far_writer), carry(1, far_reader, writer))

    async def serve() -> None:
        await asyncio.start_server(connect, sock=listener, backlog=4096)
        parent = multiprocessing.parent_process()
        assert parent is not None
        await asyncio.to_thread(parent.join)

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
