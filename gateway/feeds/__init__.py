"""Reference stations' values, from a topic, a file, a web server, AirNow or OpenAQ, all as ReferenceValues in µg/m³.

A feed's module is loaded only if a station needs it.
"""

from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Sequence

from firmware_bridge.reference import ReferenceValue
from gateway.config.nodes import broker_at
from gateway.config.settings import Service, Settings
from gateway.daemon.clock import Clock
from gateway.feeds.feed import Feed


def feeds(
    settings: Settings,
    clock: Clock,
    take: Callable[[list[ReferenceValue]], None],
    changed: Callable[[str, str], None],
) -> Iterator[Coroutine[None, None, None]]:
    """Yield the daemon's tasks. `changed` is told a station and its problem, or "" when that is over."""
    stations = settings.stations.items()
    return follow(settings, [Feed(name, station, clock, take, changed, station.history) for name, station in stations])


def follow(settings: Settings, feeds: Sequence[Feed]) -> Iterator[Coroutine[None, None, None]]:
    def using(*schemes: str) -> list[Feed]:
        return [feed for feed in feeds if feed.settings.url.scheme in schemes]

    def by_service(scheme: str) -> dict[Service, list[Feed]]:
        groups = defaultdict(list)
        for feed in using(scheme):
            groups[settings.service_of(feed.settings)].append(feed)
        return groups

    for feed in using("mqtt", "mqtts"):
        from gateway.feeds.topic import follow_topic

        yield follow_topic(feed, broker_at(settings, feed.settings.url))
    for feed in using("file"):
        from gateway.feeds.file import watch_file

        yield watch_file(feed)
    for feed in using("https", "http"):
        from gateway.feeds.web_file import poll_web_file

        yield poll_web_file(feed)
    for service, group in by_service("airnow").items():
        from gateway.feeds.airnow_feed import AirNowPoller

        yield AirNowPoller(service.url, group, settings.state_dir).poll()
    for service, group in by_service("openaq").items():
        from gateway.feeds.openaq import REQUESTS_A_MINUTE, OpenAQ
        from gateway.feeds.openaq_feed import POLL_SECONDS, poll_openaq

        # A mirror of one's own, which is polled every second, needs no sparing.
        quickest = min(feed.settings.poll_seconds or POLL_SECONDS for feed in group)
        openaq = OpenAQ(service, minute=min(60, REQUESTS_A_MINUTE * quickest))
        yield from (poll_openaq(feed, openaq) for feed in group)
