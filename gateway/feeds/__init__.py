"""Reference stations' values, from an MQTT topic, a watched file or OpenAQ, all as ReferenceValues in µg/m³."""

from collections.abc import Callable, Coroutine, Iterator

from firmware_bridge.reference import ReferenceValue
from gateway.config.nodes import broker_at
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.feeds.feed import Feed
from gateway.feeds.file import watch_file
from gateway.feeds.openaq import OpenAQ
from gateway.feeds.topic import follow_topic


def feeds(
    settings: Settings,
    clock: Clock,
    take: Callable[[list[ReferenceValue]], None],
    changed: Callable[[str, str], None],
) -> Iterator[Coroutine[None, None, None]]:
    """Yield one task a station. `changed` is told a station and its problem, or "" when that is over."""
    openaq = OpenAQ()
    for name, station in settings.stations.items():
        feed = Feed(name, station, clock, take, changed)
        if station.url.scheme == "file":
            yield watch_file(feed)
        elif station.url.scheme == "openaq":
            yield openaq.poll(feed)
        else:
            yield follow_topic(feed, broker_at(settings, station.url))
