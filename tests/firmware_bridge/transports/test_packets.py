import pytest

from firmware_bridge.transports.mqtt.packets import acknowledgement, plain_message, publish_packet, publish_size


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


@pytest.mark.parametrize(
    ("retain", "packet_id", "is_mqtt5", "packet"),
    [
        (False, None, False, b"\x30\x07\0\3a/b\xc2\xb5"),
        (True, None, True, b"\x31\x08\0\3a/b\0\xc2\xb5"),
        (False, 0x8001, False, b"\x32\x09\0\3a/b\x80\1\xc2\xb5"),
        (True, 0xFFFF, True, b"\x33\x0a\0\3a/b\xff\xff\0\xc2\xb5"),
    ],
)
def test_a_message_is_written_as_the_standard_lays_it_out(retain, packet_id, is_mqtt5, packet):
    assert publish_packet("a/b", "µ", retain, packet_id, is_mqtt5) == packet


@pytest.mark.parametrize("length", [0, 119, 120, 16_375, 16_376])
def test_the_size_that_is_held_against_a_broker_s_limit_is_the_true_one(length):
    assert publish_size("a/b", "x" * length) == len(publish_packet("a/b", "x" * length, False, 1, is_mqtt5=True))


@pytest.mark.parametrize(
    ("packet", "answer"),
    [
        (b"\x40\2\x80\7", (0x8007, True)),
        (b"\x40\3\0\7\x10", (7, True)),  # taken, though nobody subscribes
        (b"\x40\4\0\7\x87\0", (7, False)),  # not authorised
        (b"\xd0\0", None),
    ],
)
def test_an_acknowledgement_says_whether_the_broker_took_the_message(packet, answer):
    assert acknowledgement(packet) == answer
