"""One end of a TACT connection that a test drives by hand."""

import asyncio
import gzip
from collections import deque
from pathlib import Path

from adarena_protocol.classic import admin, game
from adarena_protocol.classic.admin import Envelope, Request
from adarena_protocol.classic.codec import GREETING, Decoder, Encoder
from adarena_protocol.messages import Bundle


def capture(direction):
    path = Path(__file__).parents[1] / "protocol" / "tact-capture" / f"{direction}.bin.gz"
    return gzip.decompress(path.read_bytes())


def frames(data):
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield data[:end]
        data = data[end:]


class Peer:
    def __init__(self, reader, writer, *, server=False):
        self.reader, self.writer = reader, writer
        self.heard = []
        self._encoder, self._decoder = Encoder(), Decoder(greeting=server)
        self._unread = deque()

    @classmethod
    async def connect(cls, port, greeting=GREETING):
        peer = cls(*await asyncio.open_connection("127.0.0.1", port))
        peer.writer.write(greeting)
        return peer

    def send(self, content, sender="me", receiver="admin"):
        self.writer.write(self._encoder.encode(Envelope(sender, receiver, content).seal()))

    async def log_in(self, name="aston", password="test", *, join=True):
        self.send(admin.request(Request.LOG_IN, {"name": name, "password": password}))
        reply = await self.until("adminContent")
        if join and "error" not in reply.attrs:
            self.join()
        return reply

    def join(self):
        self.send(admin.request(Request.JOIN))

    def bid(self, amount=None, sender="adv1", **fields):
        bundle = Bundle(bid=[amount] * 16, **fields)
        self.send(game.write_bundle(bundle), sender, "publisher")

    async def next(self):
        """The next message's content, or None once the connection has ended."""
        while not self._unread:
            try:
                data = await asyncio.wait_for(self.reader.read(1 << 16), 60)
            except ConnectionError:
                data = b""
            if not data:
                return None
            self._unread += map(Envelope.open, self._decoder.feed(data))
        self.heard.append(self._unread.popleft())
        return self.heard[-1].content

    async def until(self, name):
        while (content := await self.next()).name != name:
            pass
        return content

    async def day(self):
        return (await self.until(game.STATUS)).attrs["date"]

    async def last_words(self):
        """The attributes of all that arrives until the other end closes, as text."""
        words = []
        while content := await self.next():
            words.append(str(content.attrs))
        self.writer.close()
        return " ".join(words)
