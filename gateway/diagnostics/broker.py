"""Whether the broker takes the gateway's messages, and whether another gateway is using its id."""

import asyncio
from contextlib import suppress
from typing import Any

from firmware_bridge.errors import InputError
from firmware_bridge.transports.mqtt import CONNECT_SECONDS, BrokerError, Connection, connect
from gateway.config.nodes import broker_at
from gateway.config.settings import Settings
from gateway.daemon.instance import instance_of
from gateway.daemon.lock import is_in_use
from gateway.diagnostics.verdict import Verdict
from gateway.mqtt.home_assistant.devices import DeviceKey
from gateway.mqtt.publisher import LAST_RETRY_SECONDS, SAME_ID
from gateway.store import queries

RETAINED_SECONDS = 0.3  # the broker sends them at once
USUAL_LARGEST_PAYLOAD = 2000  # bytes; `health` and Home Assistant's discovery can be larger still
STOCK_HOST_NAME = "raspberrypi"


async def broker(settings: Settings, seconds: float) -> list[Verdict]:
    topic = f"aqgate/{settings.id}/check"
    try:
        async with connect(broker_at(settings, settings.mqtt_url)) as connection:
            if not await _takes(connection, topic):
                return [("FAIL", "broker", f"it denies {topic}; let this user write aqgate/{settings.id}/# in its ACL")]
            found = [_connected(settings, connection), *await _identity(settings, connection, seconds)]
            if settings.home_assistant:
                found.append(await _discovery(settings, connection))
            return found
    except BrokerError as error:
        return [("FAIL", "broker", f"{settings.mqtt_url}: {error}; check AQGATE_MQTT_URL and that the broker runs")]


async def _takes(connection: Connection, topic: str) -> bool:
    answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
    connection.publish(topic, "check", answered=answer.set_result)
    lost = asyncio.create_task(connection.until_lost())
    outcomes: list[asyncio.Future[Any]] = [answer, lost]
    await asyncio.wait(outcomes, timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    ended = lost.exception() if lost.done() else None
    lost.cancel()
    if not answer.done():
        raise ended or BrokerError("it does not acknowledge")
    return answer.result()


async def _discovery(settings: Settings, connection: Connection) -> Verdict:
    """It tries a topic beside the gateway's configuration, to which Home Assistant does not listen."""
    prefix = settings.home_assistant_prefix
    topic = DeviceKey(prefix, settings.id).topic.removesuffix("config") + "check"
    if not await _takes(connection, topic):
        advice = f"let this user write {prefix}/device/# and read {prefix}/status in its ACL"
        return "FAIL", "Home Assistant", f"the broker denies discovery; {advice}"
    if connection.protocol != "5":
        return "note", "Home Assistant", f"make sure that the broker's ACL lets this user write {prefix}/device/#"
    return "ok", "Home Assistant", f"the broker takes discovery under {prefix}/device"


def _connected(settings: Settings, connection: Connection) -> Verdict:
    found = f"{settings.mqtt_url} with MQTT {connection.protocol}"
    if connection.largest_packet and connection.largest_packet < USUAL_LARGEST_PAYLOAD:
        return "note", "broker", f"{found}; it takes no packet over {connection.largest_packet} bytes, so raise that"
    return (
        "ok",
        "broker",
        found if connection.protocol == "5" else f"{found}; that version cannot tell of a denied topic",
    )


async def _identity(settings: Settings, connection: Connection, seconds: float) -> list[Verdict]:
    """The retained topics tell who holds the id now. Two daemons take it in turns, so a troubled one is watched."""
    is_running = is_in_use(settings.state_dir)
    problem = _daemon_s_problem(settings) if is_running else ""
    own = instance_of(settings.state_dir)
    heard: dict[str, bytes] = {}
    connection.on_message = lambda message: heard.update({message.topic.rpartition("/")[2]: bytes(message.payload)})
    for name in ("instance", "status"):
        connection.subscribe(f"aqgate/{settings.id}/{name}", is_needed=False)

    def is_taken() -> bool:
        is_another = heard.get("instance", b"") != own.encode() and ("instance" in heard or not is_running)
        return heard.get("status") == b"online" and is_another

    await asyncio.sleep(RETAINED_SECONDS)
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, LAST_RETRY_SECONDS + 1) if problem else 0):
            while not is_taken():
                await asyncio.sleep(0.05)
    same_id = SAME_ID.format(settings.id)
    if is_taken():
        return [("FAIL", "id", same_id)]
    if same_id in problem:
        return [("FAIL", "id", f"the daemon says of the broker: {problem}")]
    if settings.id == STOCK_HOST_NAME:
        return [("note", "id", f"every new Pi is called {settings.id}; set AQGATE_ID before a second joins the broker")]
    return []


def _daemon_s_problem(settings: Settings) -> str:
    with suppress(InputError), queries.opened(settings.state_dir) as database:
        health = queries.health(database)
        if health:
            return health.get("broker_problem") or ""
    return "it has closed no window yet"
