"""The one MQTT client, for the gateway's own broker and for those of nodes and stations."""

from firmware_bridge.transports.mqtt.broker import Broker, BrokerError
from firmware_bridge.transports.mqtt.connecting import connect, listen
from firmware_bridge.transports.mqtt.connection import CONNECT_SECONDS, Connection

__all__ = ["CONNECT_SECONDS", "Broker", "BrokerError", "Connection", "connect", "listen"]
