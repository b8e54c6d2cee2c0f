"""Finds MQTT's packets in a stream of bytes. Every version of MQTT marks their ends alike."""

from typing import Final

import mqtt5

_LONGEST_HEADER: Final = 5  # A packet's type, then its length: seven bits a byte, low ones first.
_MORE: Final = 0x80


class PacketSplitter:
    """Keeps an unfinished packet until the rest arrives."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def waiting(self) -> int:
        """How many bytes of an unfinished packet it holds."""
        return len(self._buffer)

    def feed(self, data: bytes) -> list[bytearray]:
        """The packets that this data completes. Raises ConnectionError if it cannot be MQTT."""
        buffer, packets = self._buffer, []
        buffer += data
        while buffer and 0 < (size := _size(buffer)) <= len(buffer):
            packets.append(buffer[:size])
            del buffer[:size]
        return packets


def read_packet(data: bytearray) -> "mqtt5.Packet":
    """One whole packet of MQTT 5. Raises ValueError if it is malformed."""
    try:
        return mqtt5.read(memoryview(data))[0]
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported.
            raise
        raise ValueError("a packet holds text that is not UTF-8") from None


def _size(buffer: bytearray) -> int:
    """Of the first packet, or 0 if its header is unfinished."""
    length = 0
    for index, byte in enumerate(buffer[1:_LONGEST_HEADER]):
        length |= (byte & ~_MORE) << 7 * index
        if byte < _MORE:
            return 2 + index + length
    if len(buffer) >= _LONGEST_HEADER:
        raise ConnectionError("the other end does not speak MQTT")
    return 0
