"""Serves the site from threads of its own, so that a visitor never holds up a window."""

import logging
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr

from gateway.web.access import Token, is_local
from gateway.web.site import Reply, Site, static_file

MOST_CONNECTIONS = 16
LONGEST_TOKEN = 4096  # bytes
IP_FREEBIND = 15
SIGN_IN_FILES = ("/sign-in.js", "/style.css")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


def start_serving(site: Site, address: tuple[str, int], secret: SecretStr | None) -> None:
    token = Token(secret.get_secret_value()) if secret else None
    try:
        server = _Server(address, site, token)
    except OSError as error:
        log.error("AQGATE_WEB_ADDRESS: cannot listen there (%s); the readings go on without the page", error.strerror)
        return
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, address: tuple[str, int], site: Site, token: Token | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.site = site
        self.token = token
        self._seats = threading.Semaphore(MOST_CONNECTIONS)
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
        site = self.server.site
        token = self.server.token
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/healthz":
            self._send(site.liveness())
        elif not token and not is_local(self.headers.get("Host", "localhost")):
            self._send(Reply("to serve under a public name, set AQGATE_WEB_TOKEN\n", status=HTTPStatus.FORBIDDEN))
        elif token and token.is_in_query(url.query):
            self._send(site.reply(url.path, query), token.set_cookie)
        elif not token or url.path in SIGN_IN_FILES or self._is_signed_in(token):
            self._send(site.reply(url.path, query))
        elif url.path == "/":
            self._send(static_file("sign-in.html")._replace(status=HTTPStatus.UNAUTHORIZED))
        else:
            self._send(Reply("sign in at /, or send the token as a bearer token\n", status=HTTPStatus.UNAUTHORIZED))

    do_HEAD = do_GET

    def do_POST(self) -> None:
        """Signing in is all that a visitor can post. The body is the token."""
        token = self.server.token
        length = self.headers.get("Content-Length", "")
        if not token or self.path != "/sign-in":
            self._send(Reply("not found\n", status=HTTPStatus.NOT_FOUND))
        elif not length.isdecimal() or int(length) > LONGEST_TOKEN:
            self._send(Reply("that is too long for a token\n", status=HTTPStatus.BAD_REQUEST))
        elif token.is_spelt_by(self.rfile.read(int(length)).decode(errors="replace")):
            self._send(Reply("ok\n"), token.set_cookie)
        else:
            self._send(Reply("that is not the token\n", status=HTTPStatus.UNAUTHORIZED))

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing: a request's line may hold the token."""

    def _is_signed_in(self, token: Token) -> bool:
        return token.is_in_headers(self.headers.get("Authorization", ""), self.headers.get("Cookie", ""))

    def _send(self, reply: Reply, cookie: str = "") -> None:
        body = reply.body.encode()
        self.send_response(reply.status)
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{reply.content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
