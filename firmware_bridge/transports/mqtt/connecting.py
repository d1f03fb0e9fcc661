"""Finds the version of MQTT that a broker speaks, and keeps a subscription up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from paho.mqtt.client import MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion

from firmware_bridge.transports.mqtt.broker import Broker, BrokerError, HungUpError, ProtocolRefusedError
from firmware_bridge.transports.mqtt.connection import Connection

RESUBSCRIBE_SECONDS = 2.0


@contextlib.asynccontextmanager
async def connect(broker: Broker) -> AsyncIterator[Connection]:
    """Use MQTT 5 if the broker speaks it, because only that tells of a denied publish. Otherwise use 3.1.1."""
    connection = await _negotiated(broker)
    if 0 < connection.demanded_keepalive < broker.keepalive:  # paho cannot change it on an open connection
        connection.close(politely=True)
        connection = await _negotiated(replace(broker, keepalive=connection.demanded_keepalive))
    try:
        yield connection
    finally:
        connection.close(politely=not broker.will)


async def listen(
    broker: Broker,
    topics: list[str],
    on_message: Callable[[MQTTMessage], None],
    changed: Callable[[str], None],
    in_bulk: bool = False,
) -> None:
    """Stay subscribed until cancelled. `changed` is told why the broker is lost, and "" when it is back.

    `in_bulk` is for many small messages. They come at QoS 0, since a broker would wait for the late answers to QoS 1.
    """
    while True:
        try:
            async with connect(broker) as connection:
                connection.on_message = on_message
                for topic in topics:
                    connection.subscribe(topic, qos=0 if in_bulk else 1)
                if in_bulk:
                    connection.read_in_bulk()
                changed("")
                await connection.until_lost()
        except BrokerError as error:
            changed(f"its broker is not available: {error}")
        await asyncio.sleep(RESUBSCRIBE_SECONDS)


async def _negotiated(broker: Broker) -> Connection:
    new = MQTTProtocolVersion.MQTTv5
    old = MQTTProtocolVersion.MQTTv311
    if broker.protocol != "auto":
        return await _opened(broker, new if broker.protocol == "5" else old)
    try:
        return await _opened(broker, new, is_probe=True)
    except ProtocolRefusedError:
        pass
    except HungUpError:
        # Some old brokers hang up on 5 or ignore it, but so does a new one that is restarting: ask again once it is up.
        proof_of_life = await _opened(broker, old)
        proof_of_life.close(politely=True)
        with contextlib.suppress(ProtocolRefusedError, HungUpError):
            return await _opened(broker, new, is_probe=True)
    return await _opened(broker, old)


async def _opened(broker: Broker, protocol: MQTTProtocolVersion, is_probe: bool = False) -> Connection:
    connection = Connection(broker, protocol)
    try:
        await connection.open(is_probe)
    except BaseException:
        connection.close(politely=False)
        raise
    return connection
