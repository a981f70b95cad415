"""One connection to the next hop: a small SMTP and LMTP client that pipelines and changes no byte.

Every reply is matched to its command. Anything out of step closes the connection and raises `NextHopError`,
because a reply that might belong to another command must never be taken for an acceptance.
"""

import asyncio
import os
from collections.abc import Sequence
from typing import Self, cast

from nbmilter.config.mta import Address
from nbmilter.mta.smtp.wire import NextHopError, Reply, ReplyParser, encode_data, is_plain, to_wire

# RFC 2920 3.1: commands sent ahead must fit the socket's buffer, or both sides wait for each other.
PIPELINE_DEPTH = 100
_MOST_UNREAD_REPLIES = 100_000
_CLOSING = 421


class Link(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, timeout: float) -> None:
        self.offers: dict[str, str] = {}  # the keywords of its EHLO reply, with their values
        self.had_error = False  # it refused something, and Postfix slows down clients that make errors
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._parser = ReplyParser()
        self._replies: list[Reply] = []
        self._waiter: asyncio.Future[None] | None = None
        self._failure = ""
        self._paused = False

    @classmethod
    async def open(cls, address: Address, hello: str, timeout: float, preface: bytes = b"") -> Self:
        """Connect, send the preface, and greet with `hello`, an EHLO or LHLO command."""
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(timeout):
                if address.path:
                    _, link = await loop.create_unix_connection(lambda: cls(timeout), address.path)
                else:
                    _, link = await loop.create_connection(lambda: cls(timeout), address.host, address.port)
        except OSError as error:
            known = error.errno and error.errno > 0
            raise NextHopError(
                os.strerror(error.errno or 0) if known else str(error) or "timed out"
            ) from None
        try:
            await link._greet(hello, preface)
        except BaseException:
            link.abort()
            raise
        return link

    @property
    def alive(self) -> bool:
        return not self._failure

    async def ask(self, commands: Sequence[str]) -> list[Reply]:
        """Send commands, ahead of their replies if the server allows that."""
        if not all(map(is_plain, commands)):
            raise self._fail("a command for it holds a control character")
        depth = PIPELINE_DEPTH if "PIPELINING" in self.offers else 1
        replies = []
        for start in range(0, len(commands), depth):
            batch = commands[start : start + depth]
            self._write(to_wire("\r\n".join(batch)))
            for _ in batch:
                replies.append(await self.reply())
        return replies

    async def send_message(self, message: bytes) -> None:
        """Send what follows a 354. The caller reads the replies: one, or in LMTP one for each recipient."""
        for piece, last in encode_data(message):
            self._write(piece)
            if not last:
                await asyncio.sleep(0)
                while self._paused:
                    await self._wait()

    async def reply(self) -> Reply:
        while not self._replies:
            await self._wait()
        reply = self._replies.pop(0)
        if reply.code >= 400:
            self.had_error = True
            if reply.code == _CLOSING:
                raise self._fail(f"it said {reply}")
        return reply

    def quit(self) -> None:
        """Leave politely. Only for use between commands."""
        if self.alive and not self._transport.is_closing():
            self._transport.write(b"QUIT\r\n")
            self._transport.close()
        self._failure = self._failure or "the connection was closed"

    def abort(self) -> None:
        """Leave at once. A message that was not sent to its end is thereby withdrawn."""
        self._fail("the connection was closed")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._replies.extend(self._parser.feed(data))
        except NextHopError as error:
            self._fail(str(error))
        if len(self._replies) > _MOST_UNREAD_REPLIES:
            self._fail("it keeps replying unasked")
        if self._replies:
            self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._failure = self._failure or "it hung up"
        self._wake()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self._wake()

    async def _greet(self, hello: str, preface: bytes) -> None:
        if preface and not self._transport.is_closing():
            self._transport.write(preface)
        greeting = await self.reply()
        if greeting.code != 220:
            raise self._fail(f"it greeted with {greeting}")
        (reply,) = await self.ask([hello])
        # No second try with HELO: a port that did not understand the preface fails just here.
        if reply.code != 250:
            raise self._fail(f"it answered {hello[:4]} with {reply}")
        keywords = (line.upper().partition(" ") for line in reply.text.split("\n")[1:])
        self.offers = {keyword: value for keyword, _, value in keywords}

    def _write(self, data: bytes) -> None:
        if self._replies:
            raise self._fail(f"it said {self._replies[0]} out of turn")
        if self._failure or self._transport.is_closing():
            raise self._fail("it hung up")
        self._transport.write(data)

    async def _wait(self) -> None:
        if self._failure:
            raise NextHopError(self._failure)
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(self._timeout, self._fail, "it did not answer in time")
        try:
            await self._waiter
        finally:
            timer.cancel()
            self._waiter = None

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, reason: str) -> NextHopError:
        self._failure = self._failure or reason
        self._transport.abort()
        self._wake()
        return NextHopError(self._failure)
