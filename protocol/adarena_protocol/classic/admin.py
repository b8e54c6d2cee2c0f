"""The envelope of every TACT message, and the messages that are not about a game."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, Final, NamedTuple, Self

from adarena_protocol.classic.codec import ClassicError, Node
from adarena_protocol.messages import MAX_TEXT

ADMIN: Final = "admin"
COORDINATOR: Final = "coordinator"
PUBLISHER: Final = "publisher"

CLIENT_VERSION: Final = "0.9.6"
SERVER_VERSION: Final = "0.8.19"  # Told 0.9 or more, the Java client never asks to join.

# The titles of the alerts after which a client should not connect again.
GOODBYE: Final = "Goodbye"
DISPLACED: Final = "Multiple Connections"

_PING: Final = 2
PONG: Final = Node("ping", {"flags": 1})


class Envelope(NamedTuple):
    sender: str
    receiver: str
    content: Node

    @classmethod
    def open(cls, node: Node) -> Self:
        if node.name != "message" or len(node.children) != 1:
            raise ClassicError("a frame must hold a message with one content")
        return cls(node.get("sender", str), node.get("receiver", str), node.children[0])

    def seal(self) -> Node:
        return Node("message", {"sender": self.sender, "receiver": self.receiver}, [self.content])


class Request(IntEnum):
    """What an `adminContent` is about. A reply has the type of its request."""

    LOG_IN = 4
    TIME = 5
    NEXT_GAME = 6
    JOIN = 7
    QUIT = 8


class Refusal(IntEnum):
    NOT_SUPPORTED = 1
    NOT_AUTHENTICATED = 2


def request(kind: int, params: Mapping[str, Any] | None = None) -> Node:
    """A request, or the reply that grants it."""
    return Node("adminContent", {"type": int(kind)}, [Node("params", params)] if params else ())


def refusal(kind: int, error: Refusal, reason: str) -> Node:
    return Node("adminContent", {"type": int(kind), "error": int(error), "reason": reason})


def params_of(content: Node) -> Node:
    return content.child("params") or Node("params")


def alert(title: str, text: str) -> Node:
    """Something for the client to write in its log."""
    return Node("alert", {"title": title, "message": text[:MAX_TEXT]})


def is_ping(content: Node) -> bool:
    return content.name == "ping" and content.attrs.get("flags") == _PING
