"""A stand-in for a Nucleo's radio. It writes what it would transmit to stderr, as a word and hex bytes a line."""

import sys

from machine import bench

if not bench()["radio"]:
    raise ImportError("no module named 'bluetooth'")

FLAG_NOTIFY = 0x10
HANDLE = 16
CONNECTION = 0  # as the first one often is


def UUID(text):
    return bytes(reversed(bytes.fromhex(text.replace("-", ""))))


def transmit(word, data):
    print(word, data.hex(), file=sys.stderr)


class BLE:
    def active(self, is_active):
        pass

    def irq(self, handler):
        self.handler = handler

    def gatts_register_services(self, services):
        ((service, [(characteristic, flags)]),) = services
        assert flags & FLAG_NOTIFY
        transmit("service", service)
        transmit("characteristic", characteristic)
        return ((HANDLE,),)

    def gap_advertise(self, interval_us, adv_data, resp_data):
        assert max(len(adv_data), len(resp_data)) <= 31
        transmit("advertise", adv_data)
        self.notifications = 0
        self.handler(1, (CONNECTION, 0, b""))

    def gatts_notify(self, connection, handle, data):
        """The first link drops in the middle of a line."""
        assert (connection, handle) == (CONNECTION, HANDLE)
        assert len(data) <= 20
        self.notifications += 1
        if self.notifications == 5 and not hasattr(self, "has_dropped"):
            self.has_dropped = True
            self.handler(2, (CONNECTION, 0, b""))
            raise OSError(107)
        transmit("notify", data)
