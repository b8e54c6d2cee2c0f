"""Carries MQTT's bytes in a WebSocket. It does no I/O of its own."""

from collections.abc import Callable

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from adarena_protocol.address import Address


class WebSocket:
    """Starts the handshake at once. What is sent before that ends is kept until it has.

    Args:
        write: Puts bytes on the connection beneath.
    """

    def __init__(self, address: Address, write: Callable[[bytes], None]) -> None:
        uri = parse_uri(f"{address.scheme}://{address.place}{address.path}")
        self._protocol = ClientProtocol(uri, subprotocols=[Subprotocol("mqtt")], max_size=None)
        self._write = write
        self._unsent = b""
        self._protocol.send_request(self._protocol.connect())
        self._flush()

    @property
    def closed(self) -> bool:
        """The other end has closed it, or has broken its rules."""
        return self._protocol.state in (State.CLOSING, State.CLOSED)

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._flush()

    def receive(self, data: bytes) -> bytes:
        """What the other end has sent. Raises ConnectionError if it refuses the handshake."""
        protocol = self._protocol
        protocol.receive_data(data)
        if protocol.handshake_exc:
            raise ConnectionError(str(protocol.handshake_exc))
        self._flush()
        frames = [event for event in protocol.events_received() if isinstance(event, Frame)]
        return b"".join(frame.data for frame in frames if frame.opcode in DATA_OPCODES)

    def _flush(self) -> None:
        if self._unsent and self._protocol.state is State.OPEN:
            self._protocol.send_binary(self._unsent)
            self._unsent = b""
        for data in self._protocol.data_to_send():
            self._write(data)
