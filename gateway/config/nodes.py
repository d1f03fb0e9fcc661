"""The configured nodes, each with its ports, and the links that serve them."""

import ssl
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import replace
from functools import partial

from firmware_bridge.errors import InputError
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.kernel import poll_sensor
from firmware_bridge.transports.mqtt import Broker
from firmware_bridge.transports.port import Port, PortSpec
from firmware_bridge.transports.serial_ports import SerialLinks
from firmware_bridge.transports.tls import trusting
from gateway.config.settings import Settings

MISSES_TO_TIME_OUT = 3  # windows or polls without a sample
LEAST_TIMEOUT_SECONDS = 10
PUBLISHER_TIMEOUT_SECONDS = 900  # many publish only when a value changes, and so have no pace


def open_ports(settings: Settings, deliver: Callable[[int, list[Sample]], None]) -> dict[str, list[Port]]:
    """Make each node's ports, the main one first. `deliver` gets the node's place in `settings.node_names`."""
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
    poll_seconds = node.poll_seconds
    if node.url.scheme == "kernel" and "poll_seconds" not in node.model_fields_set:
        poll_seconds = min(poll_seconds, settings.window_seconds / 2)  # so that every window has its humidity
    usual_timeout: float = max(MISSES_TO_TIME_OUT * settings.window_seconds, LEAST_TIMEOUT_SECONDS)
    if node.url.scheme in ("mqtt", "mqtts"):
        usual_timeout = max(usual_timeout, PUBLISHER_TIMEOUT_SECONDS)
    elif node.url.scheme in ("http", "https", "kernel"):
        usual_timeout = max(usual_timeout, MISSES_TO_TIME_OUT * poll_seconds)
    return PortSpec(
        name=name,
        address=node.url,
        format=node.format,
        baud=node.line_speed,
        characteristic=node.characteristic,
        poll_seconds=poll_seconds,
        timeout_seconds=node.timeout_seconds or usual_timeout,
        is_timeout_fixed=node.timeout_seconds is not None,
        keys=node.fields,
        scale=node.scale,
        offset=node.offset,
    )


def links(settings: Settings, ports: list[Port], serial: SerialLinks) -> Iterator[Coroutine[None, None, None]]:
    """Yield the tasks that feed the ports until they are cancelled. A library is imported only if a node needs it."""

    def using(*schemes: str) -> list[Port]:
        return [port for port in ports if port.spec.address.scheme in schemes]

    yield from map(serial.serve, using("serial"))
    yield from map(poll_sensor, using("kernel"))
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
    broker = Broker(
        address, tls=_tls(settings), keepalive=settings.mqtt_keepalive_seconds, protocol=settings.mqtt_protocol
    )
    if address.user and address.user != own.user:  # the URL has a login of its own
        return broker
    password = settings.mqtt_password.get_secret_value() if settings.mqtt_password else own.password
    return replace(broker, user=settings.mqtt_username or own.user, password=password)


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.mqtt_url.scheme != "mqtts":
        return None
    setting = "AQGATE_MQTT_CA_FILE"
    try:
        context = trusting(settings.mqtt_ca_file)
        setting = "AQGATE_MQTT_CERT_FILE or AQGATE_MQTT_KEY_FILE"
        if settings.mqtt_cert_file:
            context.load_cert_chain(settings.mqtt_cert_file, settings.mqtt_key_file, password="")
    except OSError as error:
        raise InputError(f"{setting} must be a readable PEM file without a passphrase: {error.strerror}") from None
    return context
