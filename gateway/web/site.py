"""What the web server answers. The present comes from the daemon's memory, and only the past from the store."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from importlib.resources import files
from time import monotonic
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.times import SECOND, Duration
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.mqtt.other_gateways import BrokerGateways
from gateway.overview import GatewayFacts, GatewayView, is_overdue, overview
from gateway.payloads import Health, Reading, encode
from gateway.store import queries
from gateway.web import metrics, series
from gateway.wording import AIR_COLOURS, length_words

CONTENT_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
QUERY_WAIT_SECONDS = 5


class Reply(NamedTuple):
    body: str
    content_type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK


class _Present(NamedTuple):
    health: Health
    latest: Mapping[str, Reading]
    since: float  # on the monotonic clock


def static_file(name: str) -> Reply:
    folder = files("gateway.web") / "static"
    if name not in {each.name for each in folder.iterdir()}:
        return Reply("not found\n", status=HTTPStatus.NOT_FOUND)
    return Reply((folder / name).read_text("utf-8"), CONTENT_TYPES[name.rpartition(".")[2]])


class Site:
    """The daemon's loop calls `update`, and the server's threads call the rest."""

    def __init__(self, settings: Settings, clock: Clock, health: Health) -> None:
        self._settings = settings
        self._clock = clock
        self.others = BrokerGateways() if settings.web_all_gateways else None
        self._one_query = threading.Lock()  # bounds the memory and CPU that visitors can take
        stored: Mapping[str, Reading] = {}
        with suppress(InputError), queries.opened(settings.state_dir) as database:
            stored = queries.latest(database)
        self._present = _Present(health, stored, monotonic())

    def update(self, health: Health, latest: Mapping[str, Reading]) -> None:
        """Call it after each window."""
        self._present = _Present(health, {**self._present.latest, **latest}, monotonic())

    def liveness(self) -> Reply:
        """Well as long as windows close and are kept. A lost broker or node is for /metrics to tell."""
        # Whoever watches this may restart the daemon, so it is more patient than the page.
        if self._since_last_window() > (3 * self._settings.window_seconds + 10) * SECOND:
            return Reply("stalled\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        if self._present.health["store"]["state"] == "memory":
            return Reply("the store cannot be written\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Reply("ok\n")

    def reply(self, path: str, query: dict[str, str]) -> Reply:
        if path == "/metrics":
            return Reply(metrics.exposition(self._present.health, self._own_view()), "text/plain; version=0.0.4")
        if path == "/api/nodes":
            return self._nodes()
        if path == "/api/series":
            return self._series(query)
        return static_file(path.removeprefix("/") or "index.html")

    def _since_last_window(self) -> Duration:
        return round((monotonic() - self._present.since) * SECOND)

    def _own_view(self) -> GatewayView:
        present = self._present
        silence = ""
        waited = self._since_last_window()
        if is_overdue(waited, self._settings.window_seconds * SECOND):
            silence = f"It has made no reading for {length_words(waited)}, so its values are old. Try restarting it."
        latest = {node: present.latest.get(node) for node in self._settings.node_names}
        return overview(GatewayFacts(self._settings.id, present.health, latest, silence), self._clock.now())

    def _nodes(self) -> Reply:
        now = self._clock.now()
        gateways = [self._own_view()]
        others_problem = ""
        if self.others:
            gateways += [overview(facts, now) for facts in self.others.facts(now) if facts.name != self._settings.id]
            others_problem = self.others.problem
            if len(gateways) == 1 and not others_problem:
                others_problem = "the broker shows none; its ACL must let this gateway read aqgate/#"
        content = {"now": now, "gateways": gateways, "others_problem": others_problem, "colours": AIR_COLOURS}
        return Reply(encode(content), "application/json")

    def _series(self, query: dict[str, str]) -> Reply:
        node = query.get("node", "")
        span = series.SPANS.get(query.get("span", ""))
        if node not in self._settings.node_names or not span:
            return Reply("no such node or span\n", status=HTTPStatus.NOT_FOUND)
        end = self._clock.now()
        with suppress(KeyError, ValueError):
            end = min(max(int(query["end"]), span.length), end)
        if not self._one_query.acquire(timeout=QUERY_WAIT_SECONDS):
            return Reply("the store is busy\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            with queries.opened(self._settings.state_dir) as database:
                found = series.of_node(database, node, self._present.latest.get(node), span, end)
            return Reply(encode(found), "application/json")
        except InputError:
            return Reply("the store cannot be read\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        finally:
            self._one_query.release()
