"""The configured nodes, each with its ports, and the links that serve them."""

import ssl
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import replace
from functools import partial

from firmware_bridge.errors import InputError
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.mqtt import Broker
from firmware_bridge.transports.port import Port, PortSpec
from firmware_bridge.transports.serial_ports import SerialLinks
from gateway.config.settings import Settings

LEAST_TIMEOUT_SECONDS = 10
PUBLISHER_TIMEOUT_SECONDS = 900  # Tasmota speaks every five minutes


def open_ports(settings: Settings, deliver: Callable[[int, list[Sample]], None]) -> dict[str, list[Port]]:
    """Each node's ports, the main one first. `deliver` gets the node's place in `settings.node_names`."""
    if not settings.nodes:
        raise InputError(
            "no node is set; add a line such as AQGATE_NODES__KITCHEN__URL=serial:///dev/ttyUSB0, or run `aqgate scan`"
        )
    ports = {}
    for index, node in enumerate(settings.node_names):
        main = Port(port_spec(settings, node), partial(deliver, index))
        parts = [name for name, part in settings.nodes.items() if part.part_of == node]
        ports[node] = [main, *(Port(port_spec(settings, name), partial(deliver, index), main) for name in parts)]
    return ports


def port_spec(settings: Settings, name: str) -> PortSpec:
    node = settings.nodes[name]
    if not node.url:
        raise InputError(f"AQGATE_NODES__{name.upper()}__URL is missing")
    usual = {"mqtt": PUBLISHER_TIMEOUT_SECONDS, "http": 3 * node.poll_seconds}.get(node.url.scheme.removesuffix("s"), 0)
    return PortSpec(
        name=name,
        address=node.url,
        format=node.format,
        baud=node.line_speed,
        characteristic=node.characteristic,
        poll_seconds=node.poll_seconds,
        timeout_seconds=node.timeout_seconds or max(usual, 3 * settings.window_seconds, LEAST_TIMEOUT_SECONDS),
        keys=node.fields,
        scale=node.scale,
        offset=node.offset,
    )


def links(settings: Settings, ports: list[Port], serial: SerialLinks) -> Iterator[Coroutine[None, None, None]]:
    """The tasks that feed the ports until they are cancelled. A library is imported only if a node needs it."""

    def using(*schemes: str) -> list[Port]:
        return [port for port in ports if port.spec.address.scheme in schemes]

    yield from map(serial.serve, using("serial"))
    if using("ble"):
        from firmware_bridge.transports.ble import BleLinks

        yield from map(BleLinks().serve, using("ble"))
    if using("mqtt", "mqtts", "http", "https"):
        from firmware_bridge.transports.network import poll, subscribe

        yield from map(poll, using("http", "https"))
        by_broker: dict[Address, list[Port]] = {}
        for port in using("mqtt", "mqtts"):
            by_broker.setdefault(replace(port.spec.address, path=""), []).append(port)
        yield from (subscribe(broker_at(settings, address), group) for address, group in by_broker.items())


def broker_at(settings: Settings, address: Address) -> Broker:
    """The gateway's login and certificates are shown to its own broker alone."""
    own = settings.mqtt_url
    if (address.scheme, address.host, address.port) != (own.scheme, own.host, own.port):
        return Broker(address, keepalive=settings.mqtt_keepalive_seconds)
    password = settings.mqtt_password.get_secret_value() if settings.mqtt_password else own.password
    login = (
        (None, None) if address.user and address.user != own.user else (settings.mqtt_username or own.user, password)
    )
    return Broker(address, "", *login, _tls(settings), settings.mqtt_keepalive_seconds, settings.mqtt_protocol)


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.mqtt_url.scheme != "mqtts":
        return None
    setting = "AQGATE_MQTT_CA_FILE"
    try:
        context = ssl.create_default_context(cafile=settings.mqtt_ca_file)
        setting = "AQGATE_MQTT_CERT_FILE or AQGATE_MQTT_KEY_FILE"
        if settings.mqtt_cert_file:
            context.load_cert_chain(settings.mqtt_cert_file, settings.mqtt_key_file, password="")
    except OSError as error:
        raise InputError(f"{setting} must be a readable PEM file without a passphrase: {error.strerror}") from None
    return context
