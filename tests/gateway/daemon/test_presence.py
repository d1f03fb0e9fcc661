"""When a node is online, under default settings and on a simulated clock."""

from itertools import groupby

import pytest

from firmware_bridge.times import MINUTE, SECOND
from gateway.config.environment import parse_settings
from gateway.config.nodes import open_ports
from gateway.daemon.presence import Presence

URLS = ["serial:///never/opened", "ble://never", "mqtt://127.0.0.1/never"]
HOUR = 3600


class Watch:
    """Times are in seconds."""

    def __init__(self, url=URLS[0], former=None, **more):
        settings = parse_settings(
            {f"AQGATE_NODES__A__{key}": str(value) for key, value in {"URL": url, **more}.items()}
        )
        ports = open_ports(settings, lambda *_: None)
        (self.port,) = ports["a"]
        self.presence = Presence(ports, 0, MINUTE, former or {})
        self.events = []

    def run(self, speaks_at, until, sleeps=False):
        """Returns the times at which its status changed, beginning with the first `online`."""
        online = []
        for second in range(0, until, 2):
            if second in speaks_at:
                self.port.opened()
                self.port.received(b'{"pm25": 5}\n')
                if sleeps:
                    self.port.failed("the connection dropped")
            self.events += self.presence.update(second * SECOND, second * SECOND)
            if second % 60 == 0:
                self.presence.recorded(self.presence.close_window())
            online.append((second, self.presence.online["a"]))
        return [next(run)[0] for _, run in groupby(online, lambda each: each[1])][1:]


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize("minutes", [2, 3, 5, 10, 15])
@pytest.mark.parametrize("burst", [1, 30])
def test_a_slow_node_does_not_flap_though_it_is_late_or_loses_a_message(url, minutes, burst):
    starts = [10 + number * minutes * 60 + number % 2 * 20 for number in range(8) if number != 5]
    watch = Watch(url)
    came, went = watch.run({start + second for start in starts for second in range(burst)}, 3 * HOUR)
    assert came == 60
    assert 2 * minutes * 60 < went - starts[-1] <= max(5.5 * minutes * 60, 940)
    assert [event.cause for event in watch.events] == ["silent"]


def test_a_steady_node_is_offline_after_three_windows_also_after_an_outage():
    changes = Watch().run({*range(2, 1200), *range(1800, 1810)}, HOUR)
    assert changes == [60, 1380, 1800, 1990]


def test_a_node_is_online_only_once_its_window_is_recorded():
    assert Watch().run({*range(2, 100), *range(1210, 1300)}, 1400) == [60, 280, 1260]


def test_a_timeout_that_is_set_holds():
    assert Watch(TIMEOUT_SECONDS=100).run({10, 310, 610}, 900) == [60, 112, 360, 412, 660, 712]


def test_a_node_that_sleeps_with_its_link_off_stays_online():
    assert Watch("ble://never").run(set(range(10, HOUR, 300)), HOUR, sleeps=True) == [360]


def test_the_pace_is_remembered_across_a_restart():
    first = Watch()
    first.run({10, 610}, 700)
    second = Watch(former=first.presence.health())
    assert second.run({590, 1190}, 1300) == [600]
    assert not second.events


def test_a_slow_node_s_longest_timeout_never_moves():
    """Home Assistant's expiry rests on it, and a change of that makes the entities unavailable."""
    slow = Watch()
    at_first = slow.presence.longest_timeout("a")
    slow.run({10, 910, 1810}, 1900)
    assert slow.presence.longest_timeout("a") == at_first >= slow.port.timeout_seconds * SECOND
    steady = Watch()
    steady.run(set(range(200)), 200)
    assert steady.presence.longest_timeout("a") == 3 * MINUTE
