"""The embedded broker: amqtt on loopback, for processes that this command starts and no others.

amqtt does not keep clients apart (a duplicate client id evicts without a password), so every
login name here is as unguessable as its password.
"""

import logging
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Final

from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from adarena_protocol.address import Address
from adarena_protocol.topics import to_agent, to_server

HOST: Final = "127.0.0.1"


def new_login() -> tuple[str, str]:
    return secrets.token_hex(10), secrets.token_hex(16)


class Passwords(BaseAuthPlugin):
    @dataclass
    class Config:
        logins: dict[str, str] = field(default_factory=dict)

    async def authenticate(self, *, session: Session) -> bool:
        expected = self._get_config_option("logins").get(session.username)
        given = (session.password or "").encode()
        return expected is not None and secrets.compare_digest(given, expected.encode())


class _DirectBroker(Broker):
    """Hands a message straight to its topic's subscribers, as there are no wildcards here.

    amqtt 0.12's own broadcast loses a message when someone subscribes meanwhile, and formats every
    payload for a debug log that is off.
    """

    server_name = ""

    async def _broadcast_message(
        self, session: Session | None, topic: str | None, data: Any, force_qos: int | None = None
    ) -> None:
        if session and await self._topic_filtering(session, topic or "", Action.PUBLISH):
            for subscriber, _ in list(self._subscriptions.get(topic or "", ())):
                if subscriber.transitions.state == "connected" and (
                    handler := self._get_handler(subscriber)
                ):
                    await handler.mqtt_publish(topic or "", data, 0, retain=False)

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        """The server may use any topic, and an agent its own two."""
        name = session.username or ""
        own = to_server(name) if action == Action.PUBLISH else to_agent(name)
        return topic == own or name == self.server_name


@asynccontextmanager
async def embedded_broker(logins: Mapping[str, str]) -> AsyncIterator[Address]:
    """Admit these names and passwords, each to its own topics. Yields the server's own login."""
    for noisy in ("amqtt", "transitions"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    name, password = new_login()
    plugins = {
        f"{__name__}.Passwords": {"logins": {**logins, name: password}},
    }
    listeners = {"default": {"type": "tcp", "bind": f"{HOST}:0"}}
    broker = _DirectBroker({"listeners": listeners, "plugins": plugins})
    broker.server_name = name
    await broker.start()
    try:
        # amqtt has no public way to tell which port the system chose.
        listener: Any = broker._servers["default"].instance
        yield Address("mqtt", HOST, listener.sockets[0].getsockname()[1], name, password)
    finally:
        await broker.shutdown()
