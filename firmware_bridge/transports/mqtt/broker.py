"""How to reach a broker, and the ways in which that fails."""

import ssl
from dataclasses import dataclass, field
from typing import Literal

from firmware_bridge.transports.address import Address


@dataclass(frozen=True)
class Broker:
    address: Address
    client_id: str = ""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None  # for mqtts://; None trusts the system's authorities
    keepalive: int = 20
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    will: tuple[str, str] | None = None  # topic and payload, retained


class BrokerError(Exception):
    """The broker cannot be reached, refuses us, or went away."""


class ProtocolRefusedError(BrokerError):
    """The broker says that it does not speak this version of MQTT."""


class HungUpError(BrokerError):
    """The broker hung up or stayed silent, without giving a reason."""


class TakenOverError(BrokerError):
    """Another client has connected with the same id."""
