"""Tries a broker with the server's own logins, before entrants are trusted to it."""

import asyncio
import contextlib
import dataclasses
from typing import Final

import aiomqtt

from adarena.mqtt import Client
from adarena_protocol.address import Address
from adarena_protocol.errors import UserError
from adarena_protocol.topics import to_server

TIMEOUT: Final = 10.0


async def refusal(address: Address) -> str | None:
    """Why this login fails, or None if it works."""

    async def attempt() -> str | None:
        try:
            async with Client(address):
                return None
        except aiomqtt.MqttError as error:
            return str(error)

    return await asyncio.shield(attempt())  # On Python 3.11, aiomqtt can swallow a cancellation.


async def audit(pulse: Address, probe: Address) -> None:
    """Raises UserError unless the broker keeps one login from another.

    `pulse` may read what it writes. `probe` has the rights of an entrant.
    """
    for name in ("", probe.name):
        if await refusal(dataclasses.replace(probe, name=name, password="")) is None:
            raise _unsafe(pulse, "admits clients without a password", "allow_anonymous")
    try:
        async with Client(pulse, "same") as first, Client(probe, "same") as second:
            await first.subscribe(to_server(pulse.name))
            await second.subscribe("#")
            await second.publish(to_server(pulse.name), b"forged", qos=1)
            await first.publish(to_server(pulse.name), b"genuine", qos=1)
            leaks = await _next(first) != b"genuine"
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    await anext(second.messages)
                    leaks = True
    except aiomqtt.MqttError:
        raise _unsafe(pulse, "lets one client evict another", "use_username_as_clientid") from None
    if leaks:
        raise _unsafe(pulse, "does not keep clients to their own topics", "acl_file")


async def _next(receiver: aiomqtt.Client) -> bytes | None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT):
            return (await anext(receiver.messages)).payload
    return None


def _unsafe(broker: Address, fault: str, setting: str) -> UserError:
    return UserError(
        f"the broker at {broker.place} {fault}; set {setting} as broker/mosquitto.conf does"
    )
