"""Serves the page from threads of its own, reading the store read-only, so it never holds up a window."""

import hashlib
import hmac
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from firmware_bridge.errors import InputError
from firmware_bridge.times import SECOND
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.payloads import Health, encode
from gateway.store import queries
from gateway.web import metrics, series

MOST_CONNECTIONS = 16
IP_FREEBIND = 15
STATIC = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/chart.js": ("chart.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
LOCAL_NAMES = (".local", ".lan", ".home.arpa", ".internal")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class Reply(NamedTuple):
    body: str
    content_type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK


def start_serving(settings: Settings, address: tuple[str, int], health: Callable[[], Health], clock: Clock) -> None:
    try:
        server = _Server(address, Site(settings, health, clock))
    except OSError as error:
        log.error("AQGATE_WEB_ADDRESS: cannot listen there (%s); the readings go on without the page", error.strerror)
        return
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()


class Site:
    def __init__(self, settings: Settings, health: Callable[[], Health], clock: Clock) -> None:
        self.token = settings.web_token.get_secret_value() if settings.web_token else ""
        self._settings, self._health, self._clock = settings, health, clock
        self._started = clock.uptime() - health()["uptime_seconds"] * SECOND
        self._one_query = threading.Lock()  # bounds the memory and CPU that visitors can take

    def liveness(self) -> Reply:
        """Well as long as windows close and are kept. A lost broker or node is for /metrics to tell."""
        health = self._health()
        silent_for = (self._clock.uptime() - self._started) / SECOND - health["uptime_seconds"]
        if silent_for > 3 * self._settings.window_seconds + 10:
            return Reply("stalled\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        if health["store"]["state"] == "memory":
            return Reply("the store cannot be written\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Reply("ok\n")

    def reply(self, path: str, query: dict[str, str]) -> Reply:
        if path in STATIC:
            name, content_type = STATIC[path]
            return Reply(files("gateway.web").joinpath("static", name).read_text("utf-8"), content_type)
        if path not in ("/metrics", "/api/nodes", "/api/series"):
            return Reply("not found\n", status=HTTPStatus.NOT_FOUND)
        settings, now = self._settings, self._clock.now()
        try:
            with self._one_query, queries.opened(settings.state_dir) as database:
                stored = queries.latest(database)
                latest = {node: stored.get(node) for node in settings.node_names}
                if path == "/metrics":
                    return Reply(metrics.exposition(self._health(), latest), "text/plain; version=0.0.4")
                if path == "/api/nodes":
                    return Reply(encode({"now": now, "health": self._health(), "nodes": latest}), "application/json")
                if query.get("node") not in latest or query.get("span") not in series.SPANS:
                    return Reply("no such node or span\n", status=HTTPStatus.NOT_FOUND)
                return Reply(encode(series.of_node(database, query["node"], query["span"], now)), "application/json")
        except InputError:
            if path == "/metrics":
                return Reply(metrics.exposition(self._health(), {}), "text/plain; version=0.0.4")
            return Reply("the store cannot be read\n", status=HTTPStatus.SERVICE_UNAVAILABLE)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, address: tuple[str, int], site: Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.site, self._seats = site, threading.Semaphore(MOST_CONNECTIONS)
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)  # at boot, Wi-Fi may not have its address yet
        TCPServer.server_bind(self)  # HTTPServer's looks its own name up, which hangs without a network

    def process_request(self, request: Any, client_address: Any) -> None:
        self._seats.acquire()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._seats.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a web request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        site, url = self.server.site, urlsplit(self.path)
        query, headers = dict(parse_qsl(url.query)), dict(HEADERS)
        if url.path == "/healthz":
            reply = site.liveness()
        elif site.token and not self._has_token(query):
            reply = Reply(
                "open this page as /?token=..., or send it as a bearer token\n", status=HTTPStatus.UNAUTHORIZED
            )
        elif not site.token and not _is_local(self.headers.get("Host", "localhost")):
            reply = Reply("to serve under a public name, set AQGATE_WEB_TOKEN\n", status=HTTPStatus.FORBIDDEN)
        else:
            reply = site.reply(url.path, query)
            if site.token and "token" in query:
                headers["Set-Cookie"] = f"{_cookie(site.token)}; HttpOnly; SameSite=Lax; Max-Age=31536000"
        body = reply.body.encode()
        self.send_response(reply.status)
        headers |= {"Content-Type": f"{reply.content_type}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing: a request's line may hold the token."""

    def _has_token(self, query: dict[str, str]) -> bool:
        token = self.server.site.token
        offers = [(query.get("token", ""), token), (self.headers.get("Authorization", ""), f"Bearer {token}")]
        offers += [(cookie.strip(), _cookie(token)) for cookie in self.headers.get("Cookie", "").split(";")]
        return any(hmac.compare_digest(given.encode(), wanted.encode()) for given, wanted in offers)


def _cookie(token: str) -> str:
    return f"aqgate={hashlib.sha256(token.encode()).hexdigest()}"


def _is_local(host: str) -> bool:
    """Otherwise any web site could point its own name at this address, and read the page through a visitor."""
    name = urlsplit(f"//{host}").hostname or ""
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return "." not in name or name.endswith(LOCAL_NAMES)
