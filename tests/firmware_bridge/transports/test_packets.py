import pytest

from firmware_bridge.transports.mqtt.packets import plain_message


@pytest.mark.parametrize(("packet", "is_mqtt5"), [(b"\x30\x07\0\3a/b{}", False), (b"\x30\x08\0\3a/b\0{}", True)])
def test_a_plain_message(packet, is_mqtt5):
    message = plain_message(packet, is_mqtt5)
    assert (message.topic, message.payload, message.retain) == ("a/b", b"{}", False)


@pytest.mark.parametrize(
    "packet",
    [b"\x31\x08\0\3a/b\0{}", b"\x32\x0a\0\3a/b\0\1\0{}", b"\x30\x0a\0\3a/b\2\1\1{}", b"\x30\x03\0\x09a"],
    ids=["retained", "QoS 1", "with a property", "malformed"],
)
def test_all_else_is_left_to_paho(packet):
    assert plain_message(packet, is_mqtt5=True) is None
