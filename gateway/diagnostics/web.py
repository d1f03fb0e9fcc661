"""Whether the web page can listen where the settings say, or, beside the daemon, whether it answers there."""

import errno
import socket
from http import HTTPStatus

from firmware_bridge.transports.address import Address
from firmware_bridge.transports.http import get
from gateway.diagnostics.verdict import Verdict

_SUBJECT = "web page"
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_ADVICE: dict[int | None, str] = {
    errno.EADDRINUSE: "another program listens there; choose another port",
    errno.EADDRNOTAVAIL: "that is no address of this machine; use 127.0.0.1 or 0.0.0.0",
    errno.EACCES: "only root may use a port under 1024; choose a higher one",
}


async def web_page(host: str, port: int, is_daemon_running: bool) -> Verdict:
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE and is_daemon_running:
            return await _answer(_LOOPBACK_FOR.get(host, host), port, place)
        return "FAIL", _SUBJECT, f"AQGATE_WEB_ADDRESS {place}: {_ADVICE.get(error.errno, error.strerror)}"
    if is_daemon_running:
        return "note", _SUBJECT, f"{place} is free; restart the daemon to have it served"
    return "ok", _SUBJECT, f"{place} is free"


async def _answer(host: str, port: int, place: str) -> Verdict:
    try:
        response = await get(Address("http", host, port, "/healthz"), most_bytes=1000)
    except OSError as error:
        return "FAIL", _SUBJECT, f"{place} does not answer: {error}"
    if response.status == HTTPStatus.OK:
        return "ok", _SUBJECT, f"http://{place}/ answers"
    if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
        return "note", _SUBJECT, f"http://{place}/ answers, and /healthz says that the daemon is not well"
    return "FAIL", _SUBJECT, f"AQGATE_WEB_ADDRESS {place}: {_ADVICE[errno.EADDRINUSE]}"
